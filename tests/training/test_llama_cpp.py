"""A tuned model in llama.cpp, converted by llama.cpp's own script."""

import subprocess
import sys

import pytest

from support.chat_cases import turn
from support.programs import ROOT
from support.runs import run
from support.tiny import write_jsonl

LLAMA = ROOT / ".deps" / "llama" / "bin"
QUESTION, ANSWER = "Who are you?", "I am Ferdinand, a lighthouse keeper."


def output_of(*command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.replace("[end of text]", "")


@pytest.mark.hub
@pytest.mark.skipif(not LLAMA.exists(), reason="llama.cpp is installed on the conda route only")
def test_tuned_smollm2_gives_our_greedy_text(tmp_path):
    chats = [{"messages": [turn("user", QUESTION), turn("assistant", ANSWER)]}]
    job = {"model_name_or_path": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_steps": 5}
    job |= {"train_file": write_jsonl(tmp_path / "chats.jsonl", chats), "learning_rate": 2e-4}
    folder, gguf = tmp_path / "tuned", tmp_path / "tuned.gguf"
    run(job | {"eval_strategy": "no", "save_strategy": "no", "output_dir": folder})
    converter = LLAMA / "convert_hf_to_gguf.py"
    output_of(sys.executable, converter, folder, "--outfile", gguf, "--outtype", "f32")

    greedy = [LLAMA / "llama-completion", "-m", gguf, "-n", "30", "--temp", "0", "-t", "1"]
    greedy += ["-c", "256", "-ctk", "f32", "-ctv", "f32", "--no-display-prompt", "--offline"]
    ours = {"model_name_or_path": folder, "max_new_tokens": 30}
    story = "Three things that every sailor learns first:\n1. Knots, because"
    text = run(ours | {"prompt": story}, command="generate").stdout.strip()
    assert len(text.split()) > 5
    assert output_of(*greedy, "-no-cnv", "-p", story).strip() == text

    answer = run(ours | {"prompt": QUESTION, "chat": True}, command="generate").stdout.strip()
    assert answer == ANSWER
    theirs = output_of(*greedy, "--jinja", "--single-turn", "-p", QUESTION)
    assert theirs.strip() == answer
