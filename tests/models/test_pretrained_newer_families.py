"""Real Pythia and ModernBERT, by their Hub names, against transformers."""

import csv
import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from support import reference
from support.agreement import SLOW, assert_close
from support.runs import run, train
from support.scoring import predicted_scores, scores
from support.tiny import write_jsonl

pytestmark = pytest.mark.hub

PYTHIA = "EleutherAI/pythia-70m"
MODERNBERT = "answerdotai/ModernBERT-base"


def test_pythia_has_the_same_loss_and_greedy_text(tmp_path, shared_data):
    text = (shared_data / "wikitext-2-raw/wiki.valid.raw").read_text()[: 40_000 if SLOW else 2500]
    (tmp_path / "wiki.txt").write_text(text)
    model = AutoModelForCausalLM.from_pretrained(PYTHIA, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(PYTHIA)
    keys = {"model_name_or_path": PYTHIA, "cache_dir": tmp_path}

    scored = run(keys | {"validation_file": tmp_path / "wiki.txt"}, command="eval")
    blocks = reference.block_examples(tokenizer, text, 1024)
    expected = reference.language_model_loss(model, blocks)
    assert_close("eval_loss", json.loads(scored.stdout)["eval_loss"], expected)

    prompt = "def main():\n    print("
    written = run(keys | {"prompt": prompt, "max_new_tokens": 20}, command="generate")
    assert written.stdout == reference.greedy_text(model, tokenizer, prompt, 20) + "\n"


def test_modernbert_gets_a_head_and_then_scores_as_cross_encoder_does(tmp_path, shared_data):
    with (shared_data / "trecqa/dev.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    pairs = [{"query": row["qtext"], "passage": row["atext"]} for row in rows[:200:50]]
    # Longer than the local window.
    pairs.append(pairs[0] | {"passage": " ".join(row["atext"] for row in rows[:7])})
    file = write_jsonl(tmp_path / "pairs.jsonl", [pair | {"label": 1} for pair in pairs[:2]])
    keys = {"task": "cross_encoder", "model_name_or_path": MODERNBERT, "train_file": file}
    keys |= {"max_steps": 1, "validation_split_percentage": 0, "save_strategy": "no"}
    output = train(keys | {"optim": "adafactor", "learning_rate": 0}, tmp_path / "out")

    saved = reference.load_strictly(AutoModelForSequenceClassification, output.folder)
    base = AutoModelForSequenceClassification.from_pretrained(MODERNBERT).state_dict()
    new = [name for name, x in saved.state_dict().items() if not torch.equal(x, base[name])]
    assert new == ["classifier.weight", "classifier.bias"]
    texts = [(pair["query"], pair["passage"]) for pair in pairs]
    expected = predicted_scores(output.folder, texts)
    assert_close("scores", scores(output.folder, texts, tmp_path), expected)
