"""A PEFT adapter folder as the model, against PEFT."""

import json
import shutil

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from hub.mock_hub import MODEL, MockHub
from support.agreement import STEPS, assert_close
from support.faults import train_and_stop
from support.lora import assert_peft_gives_the_merged_logits, assert_peft_trains_alike
from support.outcomes import assert_identical_runs, the_error, without_touching
from support.reference import greedy_text, language_model_loss, record_example
from support.runs import run, train
from support.scoring import evaluate, predicted_scores, scores
from support.small_cases import small_case
from support.small_models import DECODERS, randomize

TRAINING = STEPS | {"max_grad_norm": 1e-3}


def base_of(case):
    return type(case.model).from_pretrained(case.keys["model_name_or_path"])


def save_adapter(case, folder, **options):
    """Returns the model, with every tensor of its adapter random."""
    torch.manual_seed(0)
    task = "CAUSAL_LM" if case.model.config.model_type in DECODERS else "SEQ_CLS"
    settings = {"r": 3, "lora_alpha": 6, "init_lora_weights": False, "task_type": task}
    transposed = case.model.config.model_type == "gpt2"
    model = peft.get_peft_model(
        base_of(case), peft.LoraConfig(fan_in_fan_out=transposed, **settings | options)
    )
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter) / 20)
    model.save_pretrained(folder)
    return model.eval()


def evaluation(case, model):
    return {
        "model_name_or_path": model,
        "validation_file": case.keys["train_file"],
        "cache_dir": case.keys["cache_dir"],
    }


def loss_of(case, model, **options):
    return json.loads(run(evaluation(case, model), command="eval", **options).stdout)["eval_loss"]


KINDS = {
    "default": ("llama", {}),
    "transposed": ("gpt2", {"target_modules": "all-linear"}),
    "rslora by pattern": ("llama", {"target_modules": r".*\.1\..*(k|up)_proj", "use_rslora": True}),
    "copies of tied weights": ("qwen3", {"modules_to_save": ["embed_tokens", "lm_head"]}),
    "a copy of one of them": ("qwen3", {"modules_to_save": ["embed_tokens"]}),
    "one tied copy": ("qwen3", {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "tied tokens": ("qwen3", {"trainable_token_indices": [4, 0]}),
    "a frozen pooler": ("bert", {}),
    "an adapted pooler": ("bert", {"target_modules": "all-linear"}),
    "a dense head": ("roberta", {}),
}


@pytest.mark.filterwarnings("ignore:Model has `tie_word_embeddings")
@pytest.mark.parametrize("kind", KINDS)
def test_a_continued_adapter_agrees_with_peft(kind, tmp_path):
    family, options = KINDS[kind]
    case = small_case(tmp_path, family)
    save_adapter(case, tmp_path / "adapter", **options)
    keys = case.keys | TRAINING | {"model_name_or_path": tmp_path / "adapter"}
    output = train(keys, tmp_path / "out")
    assert_peft_gives_the_merged_logits(case, base_of(case), output)
    assert_peft_trains_alike(case, tmp_path / "adapter", keys, output)
    config = peft.LoraConfig.from_pretrained(output.folder / "adapter")
    assert config.base_model_name_or_path == str(tmp_path / "model")


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """A case, an adapter's folder, and PEFT's model."""
    folder = tmp_path_factory.mktemp("llama")
    case = small_case(folder, "llama")
    return case, folder / "adapter", save_adapter(case, folder / "adapter")


def test_eval_generate_and_tokenize_follow_the_adapter_to_its_base(llama, tmp_path):
    case, folder, model = llama
    expected = language_model_loss(model, case.examples)
    assert abs(expected - language_model_loss(case.model, case.examples)) > 0.01
    assert_close("loss", evaluate(evaluation(case, folder), 2)["eval_loss"], expected)
    tokenizer = AutoTokenizer.from_pretrained(case.keys["model_name_or_path"])
    keys = {"model_name_or_path": folder, "prompt": "the red", "max_new_tokens": 12}
    assert (
        run(keys, command="generate").stdout == greedy_text(model, tokenizer, "the red", 12) + "\n"
    )
    (tmp_path / "texts.jsonl").write_text('"fox"')
    printed = run(
        {"model_name_or_path": folder, "input_file": tmp_path / "texts.jsonl"}, command="tokenize"
    )
    assert json.loads(printed.stdout) == tokenizer("fox")["input_ids"]


def test_an_adapter_beside_its_base_is_applied_as_in_transformers(llama, tmp_path):
    case, folder, _ = llama
    both = shutil.copytree(folder, tmp_path / "both")
    other = base_of(case)
    randomize(other, 0.2)
    other.save_pretrained(both)
    AutoTokenizer.from_pretrained(case.keys["model_name_or_path"]).save_pretrained(both)
    expected = language_model_loss(AutoModelForCausalLM.from_pretrained(both), case.examples)
    assert_close("loss", loss_of(case, both), expected)


def test_an_adapter_in_the_older_format_downloads_from_the_hub(llama, tmp_path):
    case, _, model = llama
    model.save_pretrained(tmp_path / "bin", safe_serialization=False)
    hub = MockHub()
    try:
        hub.push({file.name: file.read_bytes() for file in (tmp_path / "bin").iterdir()})
        loss = loss_of(
            case,
            MODEL,
            env={
                "HF_ENDPOINT": hub.front.url,
                "HF_HOME": str(tmp_path / "home"),
                "HF_HUB_CACHE": str(tmp_path / "hub"),
            },
        )
    finally:
        hub.close()
    assert_close("loss", loss, language_model_loss(model, case.examples))


@pytest.mark.parametrize("saved", [["input_layernorm"], ["embed_tokens", "lm_head"]])
def test_an_adapter_with_its_own_tokens_and_modules_is_applied_whole(llama, saved, tmp_path):
    case = llama[0]
    tokenizer = AutoTokenizer.from_pretrained(case.keys["model_name_or_path"])
    tokenizer.add_tokens(["stone"])
    base = base_of(case)
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = peft.get_peft_model(
        base, peft.LoraConfig(init_lora_weights=False, modules_to_save=saved)
    )
    for module in model.modules():
        if isinstance(module, peft.utils.ModulesToSaveWrapper):
            randomize(module.modules_to_save, 0.3)
    model.save_pretrained(tmp_path, save_embedding_layers=True)
    tokenizer.save_pretrained(tmp_path)
    texts = [json.loads(line)["text"] for line in case.keys["train_file"].read_text().splitlines()]
    examples = [record_example(tokenizer, text) for text in texts]
    assert_close("loss", loss_of(case, tmp_path), language_model_loss(model.eval(), examples))
    keys = case.keys | {"model_name_or_path": tmp_path, "dry_run": True}
    if "lm_head" in saved:
        assert "the given adapter goes on" in run(keys).stdout
    else:
        assert "modules_to_save holds" in the_error(run(keys, expect=2).stderr)
    (tmp_path / "tokenizer.json").unlink()
    assert (
        "give that tokenizer as tokenizer_name"
        in run(evaluation(case, tmp_path), command="eval").stderr
    )


def test_a_runs_own_adapter_scores_as_its_merged_model_does(tmp_path):
    case = small_case(tmp_path, "bert")
    output = train(case.keys | STEPS | {"lora_rank": 2, "loss": "mse"}, tmp_path / "out")
    pairs = [("the red fox", "a blue ship"), ("old stone", "the old river")]
    assert_close(
        "scores",
        scores(output.folder / "adapter", pairs, tmp_path),
        predicted_scores(output.folder, pairs),
    )


def test_a_continued_adapter_resumes_and_is_never_overwritten(llama, tmp_path):
    case, folder, _ = llama
    keys = case.keys | STEPS | {"model_name_or_path": folder, "max_steps": 6}
    train_and_stop(keys, tmp_path / "out", rows=3)
    output = train(keys, tmp_path / "out")
    assert_identical_runs(output, train(keys, tmp_path / "unbroken"))
    assert "already finished" in run({}, command=str(output.folder / "job.yaml")).stderr
    own = {"model_name_or_path": output.folder / "adapter", "overwrite_output_dir": True}
    for place in (output.folder, case.keys["model_name_or_path"]):
        stderr = without_touching(place, keys | own, 2)
        assert "holds the model that this job starts from" in the_error(stderr)


@pytest.mark.parametrize(
    "keys", [{"lora_rank": 4}, {"lora_alpha": 8}, {"lora_target_modules": "k_proj"}]
)
def test_a_key_that_contradicts_the_adapter_is_refused(llama, keys):
    case, folder, _ = llama
    job = case.keys | {"model_name_or_path": folder, "dry_run": True} | keys
    assert the_error(run(job, expect=2).stderr).startswith(f"{next(iter(keys))} differs")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"alpha_pattern": {"q_proj": 1}}, "alpha_pattern"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights"),
        ({"target_modules": ["q_proj", "lm_head"]}, "lm_head.lora_A.weight has no place"),
        ({"target_modules": ["q_proj", "embed_tokens"]}, "lora_embedding_A has no place"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_an_adapter_that_would_give_another_model_is_refused(llama, options, named, tmp_path):
    save_adapter(llama[0], tmp_path, **options)
    assert named in the_error(run(evaluation(llama[0], tmp_path), command="eval", expect=2).stderr)


def test_a_base_that_is_not_there_is_named(llama, tmp_path):
    folder = shutil.copytree(llama[1], tmp_path / "adapter")
    config = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(
        json.dumps(config | {"base_model_name_or_path": "/gone"})
    )
    message = the_error(run(evaluation(llama[0], folder), command="eval", expect=2).stderr)
    assert "adapter_config.json: base_model_name_or_path" in message and "/gone" in message


@pytest.mark.parametrize(("given", "used"), [(None, 0.3), (0, 0), (0.1, 0.1)])
def test_lora_dropout_is_the_adapters_unless_the_job_sets_it(llama, given, used, tmp_path):
    save_adapter(llama[0], tmp_path / "adapter", lora_dropout=0.3)
    keys = {"model_name_or_path": tmp_path / "adapter", "lora_dropout": given, "max_steps": 1}
    output = train(llama[0].keys | keys, tmp_path / "out")
    assert peft.LoraConfig.from_pretrained(output.folder / "adapter").lora_dropout == used
