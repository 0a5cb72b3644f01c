"""`mpirun -np 3 train configs/records.yaml`, on the Netflix descriptions and GPT-Neo's shape."""

import csv
import json
import math
import shutil

import yaml

from bench.gpu_step_jobs import StepJob, write_weights
from null_gpu.harness import SLOW, launch, needs_null_gpu
from support.outcomes import assert_whole_checkpoints
from support.programs import ROOT
from support.runs import Output, flags

pytestmark = needs_null_gpu

JOB = ROOT / "configs" / "records.yaml"
# A checkpoint takes 1.5 GB.
SHORTENED = {"max_steps": 30, "max_eval_samples": 64, "save_strategy": "no", "save_steps": ""}


def test_the_main_job_from_end_to_end(shared_data, tmp_path):
    keys = yaml.safe_load(JOB.read_text())
    data = shared_data / "netflix" / "netflix_titles.csv"
    (tmp_path / keys["train_file"]).symlink_to(data)
    model = tmp_path / keys["model_name_or_path"]
    model.mkdir(parents=True)
    for file in (shared_data / "gpt-neo-125m").iterdir():
        shutil.copyfile(file, model / file.name)
    config = json.loads((model / "config.json").read_text())
    shape = StepJob("GPT-Neo-125M", config, 4, keys["max_length"], bf16=True)
    write_weights(shape, model / "model.safetensors", zeros=True)

    more_keys = {"cache_dir": "cache", "threads": 1, "strict_ops": True}
    run = launch([JOB, *flags(more_keys | ({} if SLOW else SHORTENED))], tmp_path, ranks=3)

    with data.open(newline="", encoding="utf-8") as file:
        rows = sum(1 for _ in csv.DictReader(file))
    batch, examples = 3 * keys["per_device_train_batch_size"], rows - math.ceil(rows / 10)
    epochs = keys["num_train_epochs"]
    steps = epochs * math.ceil(examples / batch) if SLOW else SHORTENED["max_steps"]
    output = Output(tmp_path / keys["output_dir"])
    assert output.summary()["examples_seen"] == (epochs * examples if SLOW else steps * batch)
    assert output.rows("eval_loss")[-1]["step"] == steps
    assert (output.folder / "model.safetensors").stat().st_size > 4 * 125e6
    assert output.checkpoints() == ([keys["save_steps"], steps] if SLOW else [])
    assert_whole_checkpoints(output)
    for trace in run.traces:
        assert len(trace.steps()) == steps
        blocking = {index for index, step in enumerate(trace.steps()) if step.blocking_calls()}
        assert blocking <= {0, keys["eval_steps"]}
        assert "bf16" in trace.steps()[1].counts("product")
    shutil.rmtree(output.folder)
