"""The README.md beside a trained model."""

import re
import subprocess

import pytest
import yaml
from huggingface_hub import ModelCard

from support.chat_cases import chat_job, chat_rows
from support.outcomes import log_of
from support.programs import BUILD
from support.rankings import list_rows, ranking_job
from support.runs import Output, run, train
from support.tiny import text_rows, tiny_job, write_jsonl


def chat_model(folder):
    return chat_job(folder, chat_rows())


def adapter(folder):
    return chat_model(folder) | {"lora_rank": 2, "merge_lora": "never"}


def reranker(folder):
    return ranking_job(folder, list_rows(20, grades=(0, 1)))


def classifier(folder):
    rows = [row | {"label": "ab"[i % 2]} for i, row in enumerate(text_rows(20, 1))]
    return ranking_job(folder, rows) | {"task": "text_classification"}


def block(card, language):
    return re.search(f"```{language}\n(.*?)\n```", card, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("make_job", "tag"),
    [
        (chat_model, "text-generation"),
        (adapter, "text-generation"),
        (reranker, "text-ranking"),
        (classifier, "text-classification"),
    ],
)
def test_it_loads_the_model_and_tells_no_secret(make_job, tag, tmp_path):
    private = tmp_path / "private-place"
    private.mkdir()
    job = make_job(private) | {"max_steps": 2, "eval_strategy": "epoch", "token": "hf_secret"}
    job |= {"validation_split_percentage": 20, "learning_rate": 0.0003}
    train(job, private / "out{model}", env={"HF_TOKEN": "hf_other"})
    output = Output(next(private.glob("out*")))
    text = (output.folder / "README.md").read_text()
    assert not re.search("private-place|pytest-|hf_secret|hf_other", text)

    card = ModelCard(text)
    assert (card.data.pipeline_tag, card.data.base_model) == (tag, None)
    assert f"| `eval_loss` | {output.summary()['eval_loss']:.5g} |" in text
    settings = yaml.safe_load(block(text, "yaml"))
    assert settings.items() >= {"learning_rate": 3e-4, "train_file": ["train.jsonl"]}.items()
    assert settings["global_batch_size"] == output.summary()["global_batch_size"]
    names = {"folder": str(output.folder)}
    exec(block(text, "python"), names)
    assert "model" in names

    rows = [{"text": "a"}] if make_job is classifier else [{"query": "a", "passage": "b"}]
    places = {"FOLDER": output.folder, "FILE": write_jsonl(tmp_path / "in.jsonl", rows)}
    words = [places.get(word, word) for word in block(text, "sh").split()]
    subprocess.run([BUILD / words[0], *words[1:], "--cache_dir", tmp_path], check=True)


@pytest.mark.hub
def test_a_hub_model_is_named_as_the_base(tmp_path):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    job = reranker(tmp_path) | {"model_name_or_path": name, "max_steps": 1, "save_strategy": "no"}
    run(job | {"output_dir": tmp_path / "out", "cache_dir": None})
    assert ModelCard.load(tmp_path / "out" / "README.md").data.base_model == name


def test_the_base_of_a_continued_adapter_is_the_base(tmp_path):
    job = adapter(tmp_path) | {"max_steps": 1}
    first = train(job, tmp_path / "first").folder / "adapter"
    text = (
        train(job | {"model_name_or_path": first}, tmp_path / "next").folder / "README.md"
    ).read_text()
    assert (
        "from the local folder `model` with LoRA" in text
        and "in the local folder `adapter`" in text
    )


def test_names_stay_text(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 1, "run_name": "../home/me/<b>`a`\n# b"}
    job["train_file"] = job["train_file"].rename(tmp_path / "![x](y)```.jsonl")
    text = (train(job, tmp_path / "out").folder / "README.md").read_text()
    assert "\n# `` <b>`a` # b ``\n" in text
    assert "```` ![x](y)```.jsonl ````" in text


def test_only_an_unedited_card_is_replaced(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"resume_from_checkpoint": True}
    card = tmp_path / "out" / "README.md"
    for steps in (2, 3):
        train(job | {"max_steps": steps}, card.parent)
        assert f"for {steps} steps" in card.read_text()
    edited = card.read_text().replace("## Data", "Mine.\n\n## Data")
    card.write_text(edited)
    output = train(job | {"max_steps": 4}, card.parent)
    assert card.read_text() == edited and "has been edited" in log_of(output)
    assert "for 4 steps" in card.with_name("README.lockstep.md").read_text()
