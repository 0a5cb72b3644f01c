"""The settings and files beside `tokenizer.json`, against `AutoTokenizer`."""

import json

import pytest
from transformers import AutoTokenizer

from text import styles
from text.cases import assert_auto_tokenizer_agrees, probe, random_texts, run_probe, write_json

pytestmark = pytest.mark.filterwarnings("ignore:Deprecated in 0.9.0")  # From inside transformers.

WITH_TYPE_IDS = ["input_ids", "token_type_ids", "attention_mask"]
CLASSES = [
    *["BertTokenizerFast", "ConvBertTokenizer", "DistilBertTokenizer", "ElectraTokenizer"],
    *["MobileBertTokenizer", "MPNetTokenizer", "PreTrainedTokenizerFast", "TokenizersBackend"],
]
# config.json and tokenizer_config.json.
NAMINGS = [
    ({}, {}),
    *(({"model_type": name}, {}) for name in ("bert", "electra", "ernie", "llama", "mobilebert")),
    *(({"model_type": "bert"}, {"tokenizer_class": name}) for name in CLASSES),
    ({"model_type": "roberta", "tokenizer_class": "BertTokenizer"}, {}),
    ({"model_type": "bert", "tokenizer_class": "PreTrainedTokenizerFast"}, {}),
    ({"model_type": "bert"}, {"model_input_names": ["input_ids", "attention_mask"]}),
    ({}, {"tokenizer_class": "TokenizersBackend", "model_input_names": WITH_TYPE_IDS}),
]


@pytest.fixture(scope="module")
def bert():
    return styles.bert()


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "saved").mkdir()
    return tmp_path / "saved"


def passes_type_ids(folder):
    return "token_type_ids" in AutoTokenizer.from_pretrained(folder)("a", "b")


@pytest.mark.parametrize(("config", "tokenizer_config"), NAMINGS, ids=str)
def test_type_ids_are_passed_as_in_transformers(config, tokenizer_config, bert, tmp_path, saved):
    bert.save(str(tmp_path / "tokenizer.json"))
    write_json(tmp_path, config=config, tokenizer_config=tokenizer_config)
    write_json(saved, config=config)
    ours = probe(tmp_path, save=saved)["passes_type_ids"]
    assert ours == passes_type_ids(tmp_path) == passes_type_ids(saved)


@pytest.mark.parametrize("passes", [False, True])
def test_a_choice_of_type_ids_is_saved_and_keeps_the_fingerprint(passes, bert, tmp_path, saved):
    bert.save(str(tmp_path / "tokenizer.json"))
    name = "PreTrainedTokenizerFast" if passes else "BertTokenizer"
    write_json(tmp_path, tokenizer_config={"tokenizer_class": name})
    write_json(saved, config={"model_type": "bert"})
    reply = probe(tmp_path, type_ids=passes, save=saved)
    assert passes_type_ids(saved) == passes != passes_type_ids(tmp_path)
    assert reply["fingerprint"] == probe(tmp_path)["fingerprint"]


@pytest.mark.parametrize("name", ["tokenizer.model", "sentencepiece.bpe.model", "spiece.model"])
def test_a_sentencepiece_model_is_copied_and_changes_no_id(name, tmp_path, saved):
    styles.sentencepiece_style("first").save(str(tmp_path / "tokenizer.json"))
    write_json(tmp_path, tokenizer_config={"tokenizer_class": "LlamaTokenizer"})
    write_json(saved, config={"model_type": "llama"})
    request = {"texts": [*random_texts(50), "a<new> <|pad|>b"], "pairs": [("a", "<new>", None)]}
    changes = {"special": "<new>", "pad": "<|pad|>"}
    without = probe(tmp_path, **changes, **request)
    (tmp_path / name).write_bytes(bytes(range(256)))
    reply = probe(tmp_path, save=saved, **changes, **request)
    assert (saved / name).read_bytes() == bytes(range(256))
    assert reply == without == probe(saved, **request)
    auto = assert_auto_tokenizer_agrees(saved, reply=reply, **request)

    # What llama.cpp's converter reads beside that model.
    config = json.loads((saved / "tokenizer_config.json").read_text())
    listed = {token["content"]: int(id) for id, token in config["added_tokens_decoder"].items()}
    assert listed == auto.get_added_vocab() and "<new>" in listed
    assert (config["add_bos_token"], config["add_eos_token"]) == (True, False)


def test_a_pointer_in_place_of_a_sentencepiece_model_is_not_copied(bert, tmp_path, saved):
    bert.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer.model").write_text("version https://git-lfs.github.com/spec/v1\n")
    done = run_probe(tmp_path, {"save": saved})
    assert done.returncode == 0 and b"Git LFS pointer" in done.stdout + done.stderr
    assert not (saved / "tokenizer.model").exists()


@pytest.mark.parametrize(
    ("key", "value"),
    [("split_special_tokens", True), ("truncation_side", "left"), ("do_lower_case", False)],
)
def test_a_setting_that_is_not_used_is_reported_and_not_saved(key, value, bert, tmp_path, saved):
    bert.save(str(tmp_path / "tokenizer.json"))
    write_json(tmp_path, tokenizer_config={"tokenizer_class": "BertTokenizer", key: value})
    write_json(saved, config={"model_type": "bert"})
    pair = ("The [MASK] text of the first", "The second")
    done = run_probe(tmp_path, {"save": saved, "pairs": [(*pair, 9)]})
    assert key.encode() in done.stdout + done.stderr

    def ids_in(folder):
        return AutoTokenizer.from_pretrained(folder)(*pair, truncation=True, max_length=9).input_ids

    ours = json.loads(done.stdout.splitlines()[-1])["pairs"][0][0]
    assert ours == ids_in(saved) != ids_in(tmp_path)
