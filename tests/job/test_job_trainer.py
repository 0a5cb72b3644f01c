"""The keys against Trainer's own list of arguments, and the saved job against PyYAML."""

import dataclasses
import subprocess

import yaml

from support.programs import BUILD

REQUIRED = ["--model_name_or_path", "m", "--train_file", "t", "--output_dir", "o"]


def saved_job(*arguments):
    result = subprocess.run(
        [BUILD / "job_probe", *arguments, *REQUIRED], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)


def test_every_trainer_argument_is_accepted_at_its_default(tmp_path):
    from transformers import TrainingArguments

    defaults = {
        field.name: [] if field.default is dataclasses.MISSING else field.default
        for field in dataclasses.fields(TrainingArguments)
        if field.init
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(defaults | {"do_train": True}))
    job = saved_job(tmp_path / "job.yaml")

    ours = saved_job()
    different = {key for key in ours if job[key] != ours[key]}
    assert different == {
        "auto_find_batch_size",
        "ddp_timeout",
        "eval_strategy",
        "load_best_model_at_end",
        "logging_steps",
        "report_to",
        "save_strategy",
    }


def test_other_yaml_readers_see_the_same_values():
    texts = ["no", "On", "null", "007", "1e3", "2024-01-01", "a: b", "[PAD]", "ü\n#", "y", "<<"]
    job = saved_job("--eval_strategy", "no", "--sample_prompts", *texts)
    assert job["sample_prompts"] == texts
    assert job["eval_strategy"] == "no"
    assert job["learning_rate"] == 5e-5
    assert job["shuffle"] is True
