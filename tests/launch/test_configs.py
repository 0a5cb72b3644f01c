"""Every job in configs/ is accepted, given small substitutes for its model and files."""

import csv
import json
import re
import shlex
import subprocess

import pytest

from support.chat_cases import CHATML, chat_rows, preference_rows
from support.programs import BUILD, ROOT
from support.runs import train
from support.tiny import pair_rows, text_rows, tiny_job, write_jsonl

CONFIGS = ROOT / "configs"
PLANS = {
    "quickstart": r"gpt2 from scratch",
    "records": r"training +36 examples.*validation +4 examples.*global batch 4 examples",
    "blocks": r"truncated to 512 tokens.*global batch 1 example",
    "answers": r"training +38 examples.*global batch 4 examples",
    "chat": r"layout +chats, through the chat template.*training +41 examples",
    "dpo": r"layout +preferences, through the chat template.*learning rate 5e-06",
    "ranking": r"loss +lambda.*training +6 examples.*global batch 2 examples.*highest map",
    "pairs": r"test +40 examples.*steps +12 .*highest spearman",
}


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """A folder in which the jobs' relative paths and Hub names resolve to small models and data."""
    folder = tmp_path_factory.mktemp("configs")
    language_model = {"config_overrides": "n_layer=1,n_embd=16,n_head=2,n_positions=512"}
    train(tiny_job("causal_lm", folder) | language_model | {"max_steps": 1}, folder / "gpt")
    encoder = tiny_job("cross_encoder", folder)
    encoder["config_overrides"] += ",max_position_embeddings=128"
    train(encoder | {"max_steps": 1}, folder / "bert")
    for name, model in [
        ("EleutherAI/gpt-neo-125m", "gpt"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "gpt"),
        ("dbmdz/german-gpt2", "gpt"),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "bert"),
        ("sentence-transformers/all-MiniLM-L6-v2", "bert"),
    ]:
        (folder / name).parent.mkdir()
        (folder / name).symlink_to(folder / model)

    (folder / "gpt" / "chat_template.jinja").write_text(CHATML)
    (folder / "runs").mkdir()
    (folder / "runs" / "chat").symlink_to(folder / "gpt")
    (folder / "sharegpt-identity.json").write_text(json.dumps(chat_rows()))
    rows = [{"instruction": row.pop("prompt"), **row} for row in preference_rows()]
    (folder / "alpaca-preferences.json").write_text(json.dumps(rows))

    texts = [row["text"] for row in text_rows(200, 1)]
    write_csv(folder / "descriptions.csv", [("title", "description"), *enumerate(texts[:40])])
    (folder / "chatlog.txt").write_text("\n".join(texts))
    write_jsonl(folder / "questions.jsonl", [{"question": t, "answer": t} for t in texts[:40]])
    pairs = [(row["a"], row["b"], 5 * row["label"]) for row in pair_rows(40, 1)]
    for split in ("train", "dev", "test"):
        write_csv(folder / f"stsb-en-{split}.csv", pairs)
    (folder / "trecqa").mkdir()
    candidates = [(texts[i % 6], i // 6 % 2, texts[i]) for i in range(6, 60)]
    for split in ("train", "dev", "test"):
        write_csv(folder / "trecqa" / f"{split}.csv", [("qtext", "label", "atext"), *candidates])
    (folder / "configs").symlink_to(CONFIGS)
    return folder


def plan(folder, *arguments):
    command = [BUILD / "train", *arguments, "--dry_run", "--devices=cpu"]
    if "chat.yaml" in str(arguments[0]):  # Its own output_dir holds the next job's model here.
        command.append("--output_dir=runs/new")
    return subprocess.check_output(command, cwd=folder, text=True, timeout=120)


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("*.yaml")))
def test_a_shipped_job_passes_a_dry_run(name, workplace):
    assert re.search(PLANS[name], plan(workplace, CONFIGS / f"{name}.yaml"), re.DOTALL)


def test_the_run_clm_command_line_is_the_same_job_as_its_file(workplace):
    comment = re.findall(
        r"^# +(?:\./train )?(--.*?)\\?$", (CONFIGS / "blocks.yaml").read_text(), re.M
    )
    plans = [
        plan(workplace, *shlex.split(" ".join(comment))),
        plan(workplace, CONFIGS / "blocks.yaml"),
    ]
    # Free memory and disk space change while other programs run.
    of_the_machine = re.compile(r"\n +memory .*|, and \S+ \w+ are free")
    from_flags, from_file = (of_the_machine.sub("", text) for text in plans)
    assert from_flags == from_file
