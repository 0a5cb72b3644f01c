"""A saved folder gives in transformers the loss or the scores that training saw."""

import json

import pytest
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.agreement import assert_close
from support.outcomes import log_of, the_error
from support.reference import IGNORED, language_model_loss, logits_and_loss, pair_example
from support.runs import run, train
from support.scoring import predicted_scores, scores
from support.small_cases import pairs_case, records_case, sentences
from support.small_models import END, save_small_model
from support.tiny import pair_rows, write_jsonl
from text.styles import sentencepiece_style

ONE_STEP = {"max_steps": 1, "learning_rate": 1e-3, "dropout": 0}


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """A folder whose tokenizer adds BOS, and a space before every text."""
    folder = tmp_path_factory.mktemp("llama")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=sentencepiece_style(), bos_token="<s>", eos_token="</s>"
    )
    save_small_model(folder, "llama", tokenizer=tokenizer)
    return folder


def assert_served_loss(model, file, examples_of, tmp_path, **keys):
    job = {"model_name_or_path": model, "train_file": file, "validation_file": file}
    output = train(job | ONE_STEP | keys, tmp_path / "out")
    examples = examples_of(AutoTokenizer.from_pretrained(output.folder))
    expected = language_model_loss(AutoModelForCausalLM.from_pretrained(output.folder), examples)
    assert_close("loss", output.summary()["eval_loss"], expected)
    return output


def whole(ids):
    return {"input_ids": ids, "labels": ids}


def test_a_response_is_tokenized_with_its_prompt(llama, tmp_path):
    rows = [{"q": f"{text}:\n", "a": text} for text in sentences(4, most_words=4)]

    def examples_of(tokenizer):
        for row in rows:
            given = len(tokenizer(row["q"])["input_ids"])
            ids = [*tokenizer(row["q"] + row["a"])["input_ids"], tokenizer.eos_token_id]
            yield {"input_ids": ids, "labels": [IGNORED] * given + ids[given:]}

    file = write_jsonl(tmp_path / "qa.jsonl", rows)
    output = assert_served_loss(
        llama, file, examples_of, tmp_path, prompt_column="q", response_column="a"
    )
    assert 'from 1 file, columns "q", "a"' in log_of(output)


def test_a_text_with_its_own_bos_and_eos_gets_no_more(llama, tmp_path):
    texts = [f"<s>{text}</s>" for text in sentences(4)]
    for index, text in enumerate(texts):
        folder = tmp_path.joinpath("texts", *["deeper"] * index)
        folder.mkdir()
        (folder / "one.json").write_text(
            json.dumps({"text": text, "score": float("nan"), "comments": [{"text": "no"}]})
        )

    def examples_of(tokenizer):
        return [whole(ids) for ids in tokenizer(texts, add_special_tokens=False)["input_ids"]]

    output = assert_served_loss(llama, tmp_path / "texts/**/*.json", examples_of, tmp_path)
    assert 'from 4 files, column "text"' in log_of(output)


def test_each_block_of_running_text_starts_with_bos(llama, tmp_path):
    text = "\n".join(sentences(12))
    (tmp_path / "story.txt").write_text(text)

    def examples_of(tokenizer):
        bos, *ids = tokenizer(text)["input_ids"]
        return [whole([bos, *ids[first : first + 15]]) for first in range(0, len(ids), 15)]

    assert_served_loss(llama, tmp_path / "story.txt", examples_of, tmp_path, block_size=16)


def test_the_saved_tokenizer_adds_the_jobs_bos_token(tmp_path):
    case = records_case(tmp_path, "gpt2")

    def examples_of(tokenizer):
        encoded = tokenizer(sentences())["input_ids"]
        assert {ids[0] for ids in encoded} == {tokenizer.convert_tokens_to_ids("<go>")}
        return [whole([*ids, tokenizer.eos_token_id]) for ids in encoded]

    assert_served_loss(
        tmp_path / "model", case.keys["train_file"], examples_of, tmp_path, bos_token="<go>"
    )


@pytest.mark.parametrize("tokenizer_class", ["BertTokenizer", "PreTrainedTokenizerFast"])
def test_pairs_get_the_segment_ids_that_the_saved_folder_gives(tokenizer_class, tmp_path):
    case = pairs_case(tmp_path, "bert")
    edit_json(tmp_path / "model" / "tokenizer_config.json", tokenizer_class=tokenizer_class)
    rows = pair_rows(8, 1)
    held_out = [{"passage": row["b"], "label": row["label"], "question": row["a"]} for row in rows]
    keys = {"train_file": write_jsonl(tmp_path / "pairs.jsonl", held_out), "pair_columns": None}
    keys["validation_file"] = write_jsonl(
        tmp_path / "other.jsonl", [dict(reversed(row.items())) for row in held_out]
    )
    output = train(case.keys | ONE_STEP | keys | {"do_eval": True}, tmp_path / "out")

    tokenizer = AutoTokenizer.from_pretrained(output.folder)
    examples = [pair_example(tokenizer, *row.values()) for row in rows]
    assert ("token_type_ids" in examples[0]) == (tokenizer_class == "BertTokenizer")
    _, loss = logits_and_loss(type(case.model).from_pretrained(output.folder), examples, "bce")
    assert_close("loss", output.summary()["eval_loss"], loss.item())


def test_scoring_keeps_outer_whitespace(tmp_path):
    save_small_model(tmp_path / "model", "roberta")
    pairs = [(" the fox", "a dog \n"), ("the fox", "a dog")]
    expected = predicted_scores(tmp_path / "model", pairs)
    assert abs(expected[0] - expected[1]) > 1e-3
    assert_close("scores", scores(tmp_path / "model", pairs, tmp_path), expected)


@pytest.mark.parametrize(
    ("family", "field", "value"),
    [("llama", "is_causal", False), ("gpt2", "num_attention_heads", 2)],
)
def test_a_config_field_that_changes_the_model_in_transformers_is_refused(
    family, field, value, tmp_path
):
    case = records_case(tmp_path, family)
    edit_json(tmp_path / "model" / "config.json", **{field: value})
    changed = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    assert language_model_loss(changed, case.examples) != pytest.approx(
        language_model_loss(case.model, case.examples)
    )
    message = the_error(run(case.keys | {"dry_run": True}, expect=2).stderr)
    assert f"config.json: {field} is" in message


def test_the_saved_folder_names_no_code_that_it_lacks(tmp_path):
    case = records_case(tmp_path, "llama")
    edit_json(tmp_path / "model" / "config.json", auto_map={"AutoModelForCausalLM": "own.Model"})
    edit_json(
        tmp_path / "model" / "tokenizer_config.json",
        auto_map={"AutoTokenizer": ["own.Tokenizer", None]},
    )
    output = train(case.keys | ONE_STEP, tmp_path / "out")
    assert "auto_map is dropped" in log_of(output)
    assert type(
        AutoModelForCausalLM.from_pretrained(output.folder, trust_remote_code=True)
    ) is type(case.model)
    assert AutoTokenizer.from_pretrained(output.folder, trust_remote_code=True).eos_token == END
    trusting = case.keys | {"trust_remote_code": True, "dry_run": True}
    assert "auto_map names Python code" in the_error(run(trusting, expect=2).stderr)


def test_a_new_end_token_joins_the_old_and_the_sentencepiece_model_is_copied(tmp_path):
    case = records_case(tmp_path, "llama")
    (tmp_path / "model" / "tokenizer.model").write_bytes(b"\n\x0e\xff")
    keys = case.keys | ONE_STEP | {"eos_token": "<end>", "overwrite_output_dir": True}
    for _ in range(2):
        output = train(keys, tmp_path / "out")
    ends = AutoTokenizer.from_pretrained(output.folder).convert_tokens_to_ids([END, "<end>"])
    assert transformers.GenerationConfig.from_pretrained(output.folder).eos_token_id == ends
    assert (output.folder / "tokenizer.model").read_bytes() == b"\n\x0e\xff"
    assert not (output.folder / "replaced").exists()
