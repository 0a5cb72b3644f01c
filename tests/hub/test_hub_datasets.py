"""dataset_name against a mock Hub, beside `datasets` and huggingface_hub on the same one."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from huggingface_hub import scan_cache_dir, snapshot_download

from hub.mock_hub import MockHub
from support.hub_files import download_files
from support.outcomes import assert_identical_runs, log_of, the_error
from support.programs import BUILD
from support.runs import Output, flags, run, train
from support.tiny import text_rows, tiny_job

NAME = "Salesforce/wikitext"
SPLITS = ("train", "validation", "test")


def table(*texts):
    out = io.BytesIO()
    pd.DataFrame({"text": texts}).to_parquet(out)
    return out.getvalue()


def repository(*names, configs=None):
    """Each data file has one row, which is its name."""
    files = {".gitattributes": b"*.parquet filter=lfs"}
    for name in names:
        row = json.dumps({"text": name}) if ".json" in name else f"text\n{name}\n"
        files[name] = table(name) if name.endswith(".parquet") else row.encode()
    if configs:
        files["README.md"] = f"---\n{yaml.safe_dump({'configs': configs})}---\n# Card\n".encode()
    return files


def wikitext():
    names = ("wikitext-103-raw-v1", "wikitext-2-raw-v1")
    files = [f"{name}/{split}-00000-of-00001.parquet" for name in names for split in SPLITS]
    configs = [
        {"config_name": n, "data_files": [{"split": s, "path": f"{n}/{s}-*"} for s in SPLITS]}
        for n in names
    ]
    return repository(*files, configs=configs)


SHARDS = [f"data/train-0000{i}-of-00003.parquet" for i in range(3)]
LAYOUTS = {
    "wikitext": (wikitext(), "wikitext-2-raw-v1"),
    "shards": (repository(*SHARDS, "data/test_sft-00000-of-00001-ab.parquet", "train.csv"), None),
    "folders": (repository("a/training/1.csv", "a/training/2.csv", "dev_2/test.csv"), None),
    "names": (repository("my-train1.jsonl", "val.jsonl", "eval_x.jsonl", "retrain.jsonl"), None),
    "no splits": (repository("b é#.csv", "a/a.csv", "c.jsonl", "__x/d.csv", ".e.csv"), None),
    "two kinds of JSON": (repository("a.jsonl", "b.jsonl", "c.json"), None),
    "default": (
        repository(
            *("a.csv", "x/b.csv", "x/y/c.csv", "x/d.tsv"),
            configs=[
                {"config_name": "one", "data_files": "a.csv"},
                {"config_name": "two", "data_files": ["x/**/*.csv", "a.csv"], "default": True},
            ],
        ),
        None,
    ),
    "data_dir": (
        repository(
            *("en/train.csv", "en/test.csv", "de/train.csv"),
            configs=[{"config_name": name, "data_dir": name} for name in ("de", "en")],
        ),
        "en",
    ),
}
# The Parquet export is on another host than the mock.
LOAD = """import datasets, json, sys
datasets.config.USE_PARQUET_EXPORT = False
found = []
for revision, config in json.loads(sys.argv[2]):
    splits = datasets.load_dataset(sys.argv[1], config, revision=revision)
    found.append({name: list(split["text"]) for name, split in splits.items()})
print(json.dumps(found))"""


class Client:
    def __init__(self, hub, home):
        self.hub, self.cache = hub, home / "hub"
        self.variables = {"HF_HOME": str(home), "HF_ENDPOINT": hub.front.url}

    def attempt(self, keys, variables):
        keys = {"dataset_name": NAME, "model_name_or_path": "bytes", "output_dir": "out"} | keys
        command = [BUILD / "corpus_probe", "--found", *flags(keys)]
        env = self.variables | variables
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    def files(self, variables=None, **keys):
        """By their names in the repository."""
        result = self.attempt(keys, variables or {})
        assert result.returncode == 0, result.stderr
        self.log, self.paths = result.stderr, json.loads(result.stdout)
        return {
            split: [path.split("/snapshots/")[-1].split("/", 1)[1] for path in paths]
            for split, paths in self.paths.items()
        }

    def error(self, variables=None, **keys):
        result = self.attempt(keys, variables or {})
        assert result.returncode == 2, result.stderr
        return result.stderr.splitlines()[-1]

    def load_dataset(self, requests):
        command = [sys.executable, "-c", LOAD, NAME, json.dumps(requests)]
        env = self.variables | {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
        return json.loads(subprocess.check_output(command, env=env))


@pytest.fixture
def hub():
    mock = MockHub(repo=f"datasets/{NAME}", old_name="datasets/wikitext")
    yield mock
    mock.close()


@pytest.fixture
def client(hub, tmp_path):
    return Client(hub, tmp_path / "home")


OFFLINE = {"HF_HUB_OFFLINE": "1"}


def test_the_splits_have_the_files_that_datasets_loads_and_its_cache_serves_offline(hub, tmp_path):
    requests = [(f"b{i}", config) for i, (_, config) in enumerate(LAYOUTS.values())]
    for (branch, _), (files, _) in zip(requests, LAYOUTS.values(), strict=True):
        hub.push(files, branch)
    ours, theirs = Client(hub, tmp_path / "ours"), Client(hub, tmp_path / "theirs")
    loaded = theirs.load_dataset(requests)
    for layout, (branch, config), expected in zip(LAYOUTS, requests, loaded, strict=True):
        keys = {"dataset_revision": branch, "dataset_config_name": config}
        for split, texts in expected.items():
            assert ours.files(**keys, dataset_train_split=split)["train"] == texts, layout
        assert ours.files(**keys)["validation"] == expected.get("validation", []), layout
        if "README.md" in hub.commits[hub.refs[branch]]:  # Otherwise datasets keeps no ref.
            assert theirs.files(OFFLINE, **keys) == ours.files(**keys), layout


def test_only_the_used_splits_are_fetched_once_and_then_work_offline(hub, client):
    hub.push(wikitext())
    keys = {"dataset_name": "wikitext", "dataset_config_name": "wikitext-2-raw-v1"}
    found = client.files({"HF_TOKEN": "secret"}, **keys)
    fetched = ["README.md", *found["train"], *found["validation"]]
    assert [
        request.file for request in hub.transfers() if f"{NAME}/resolve" in request.target
    ] == fetched
    assert sum("cursor=" in request.target for request in hub.requests) >= 3
    for request in hub.requests:
        assert ("Authorization" in request.headers) == (request.server == "hub")

    hub.requests.clear()
    assert client.files(**keys) == found
    assert {(request.method, request.file) for request in hub.requests} == {("HEAD", "README.md")}
    hub.requests.clear()
    for variable in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"):
        assert client.files({variable: "1"}, **keys) == found
    said = client.error(OFFLINE, **keys, dataset_test_split="test")
    assert "cache lacks its wikitext-2-raw-v1/test-00000-of-00001.parquet" in said
    assert hub.requests == []
    hub.errors = [(503, "")]
    assert client.files(**keys) == found
    assert "may be out of date" in client.log


def test_huggingface_hub_and_lockstep_share_a_cache(hub, client, tmp_path):
    files = repository(*SHARDS)
    hub.push(files)
    client.files()
    [repo] = scan_cache_dir(client.cache).repos
    assert (repo.repo_type, repo.repo_id, repo.nb_files) == ("dataset", NAME, 3)
    options = {"repo_type": "dataset", "endpoint": hub.front.url}
    hub.requests.clear()
    folder = Path(snapshot_download(NAME, cache_dir=client.cache, **options))
    assert {name: (folder / name).read_bytes() for name in files} == files
    assert not any("/tree/" in r.target or r.file in SHARDS for r in hub.requests)

    other = Client(hub, tmp_path / "other")
    snapshot_download(NAME, cache_dir=other.cache, **options)
    assert other.files(OFFLINE)["train"] == SHARDS
    assert "no list of its files" not in other.log


def test_offline_a_part_of_a_split_is_not_taken_for_the_whole(hub, client):
    hub.push(repository(*SHARDS))
    client.files()
    Path(client.paths["train"][1]).unlink()
    assert f"cache lacks its {SHARDS[1]}" in client.error(OFFLINE)
    [listing] = client.cache.glob("*/trees/*")
    listing.write_text("{")
    assert "only 2 of its 3 shards" in client.error(OFFLINE)
    assert client.files()["train"] == SHARDS


def test_a_push_is_seen_unless_the_revision_is_pinned(hub, client):
    first = hub.push(repository("a.csv"))
    assert client.files()["train"] == ["a.csv"] and first in client.log
    hub.push(repository("b.parquet"))
    hub.faults["b.parquet"] = ["403"]
    assert "HTTP 403" in client.error()
    assert client.files(OFFLINE)["train"] == ["a.csv"]
    assert client.files()["train"] == ["b.parquet"]
    assert client.files(dataset_revision=first)["train"] == ["a.csv"]


CARD = {"config_name": "a", "data_files": ["a.csv", "b.csv"]}


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        (wikitext(), {}, "no default config; set dataset_config_name to one of 'wikitext-103"),
        (wikitext(), {"dataset_config_name": "en"}, "no config 'en'"),
        (repository("a.csv"), {"dataset_config_name": "en"}, "remove dataset_config_name"),
        (repository("test.csv"), {}, "no split 'train'; set dataset_train_split to one of 'test'"),
        (repository("a.csv"), {"dataset_name": "acme/none"}, "check the spelling"),
        (repository("a.csv"), {"dataset_revision": "v2"}, "check dataset_revision"),
        (repository("a.csv"), {"train_file": "a.csv"}, "either dataset_name or train_file"),
        (repository("a.csv"), {"dataset_name": "./missing"}, "not a folder here"),
        (repository("wikitext.py"), {}, "a Python script loads it"),
        (repository("a.zip"), {}, "no Parquet, Arrow, JSON, CSV or text files"),
        (repository("a.csv", configs=[CARD]), {}, "names 'b.csv', which is not among its files"),
        (repository("../a.csv"), {}, "invalid entry"),
        ({"README.md": b"---\nconfigs: [{a\n---\n"}, {}, "YAML of its card is not valid"),
        ({"README.md": b"---\n" + b"#" * 2**22 + b"\n---"}, {}, "limit of 2 MiB"),
    ],
)
def test_a_refusal_names_the_cause(hub, client, files, keys, message):
    hub.push(files)
    assert message in client.error(**keys)


def test_a_cloned_repository_is_read_as_on_the_hub(client, tmp_path):
    for name, content in wikitext().items():
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clone" / name).write_bytes(content)
    client.files(dataset_name=tmp_path / "clone", dataset_config_name="wikitext-2-raw-v1")
    expected = tmp_path / "clone/wikitext-2-raw-v1/validation-00000-of-00001.parquet"
    assert client.paths["validation"] == [str(expected)]


def with_texts(train_rows):
    files = wikitext()
    for split, count in (("train", train_rows), ("validation", 4), ("test", 4)):
        texts = [f" {row['text']} \n" for row in text_rows(count, len(split))]
        files[f"wikitext-2-raw-v1/{split}-00000-of-00001.parquet"] = table("", *texts)
    return files


def test_a_job_trains_as_on_the_files_and_its_saved_job_names_the_data_set(hub, client, tmp_path):
    files = with_texts(24)
    hub.push(files)
    job = tiny_job("causal_lm", tmp_path) | {"train_file": None, "validation_file": None}
    named = job | {"dataset_name": NAME, "dataset_config_name": "wikitext-2-raw-v1"}
    named["dataset_test_split"] = "test"
    output = train(named, tmp_path / "named", ranks=2, env=client.variables)
    assert len(hub.transfers("wikitext-2-raw-v1/train-00000-of-00001.parquet")) == 1
    for split in SPLITS:
        job[f"{split}_file"] = tmp_path / f"{split}.parquet"
        job[f"{split}_file"].write_bytes(files[f"wikitext-2-raw-v1/{split}-00000-of-00001.parquet"])
    direct = train(job, tmp_path / "direct", ranks=2)
    assert_identical_runs(output, direct)
    assert output.summary()["test_loss"] == direct.summary()["test_loss"]

    saved = output.folder / "job.yaml"
    assert "train_file" not in yaml.safe_load(saved.read_text())
    assert "already finished" in run({}, command=str(saved), env=client.variables | OFFLINE).stderr
    assert f'datasets: ["{NAME}"]' in (output.folder / "README.md").read_text()
    scored = run(named | {"model_name_or_path": output.folder}, 1, "eval", env=client.variables)
    assert json.loads(scored.stdout)["eval_loss"] == pytest.approx(output.summary()["eval_loss"])

    hub.push(with_texts(25))
    said = the_error(run({}, command=str(saved), env=client.variables, expect=2).stderr)
    assert "has changed" in said and "dataset_revision" in said


def test_a_validation_split_is_used_even_if_nothing_may_be_held_out(hub, client):
    hub.push(repository("train.csv", "dev.csv"))
    assert client.files(validation_split_percentage=0)["validation"] == ["dev.csv"]


def test_a_preview_downloads_one_file(hub, client):
    hub.push(repository(*SHARDS))
    job = {"model_type": "gpt2", "tokenizer_name": "bytes", "dataset_name": NAME}
    assert SHARDS[0][1:] in run(job, command="preview", env=client.variables).stdout
    assert [request.file for request in hub.transfers() if request.file] == SHARDS[:1]


def test_the_plan_downloads_no_large_data(hub, client, tmp_path):
    hub.push({"train.parquet": bytes(40 * 2**20)})
    job = tiny_job("causal_lm", tmp_path) | {"train_file": None, "dataset_name": NAME}
    plan = run(job | {"gpus": "1xH100"}, command="plan", env=client.variables).stdout
    assert "by the files' size" in plan
    assert hub.transfers("train.parquet") == []


@pytest.mark.hub
def test_the_first_example_of_run_clm_runs(hub, tmp_path):
    """Its command line as it is, with the real GPT-2 and a few rows in place of WikiText's."""
    hub.push(with_texts(8))
    (tmp_path / "openai-community").mkdir()
    model = download_files("openai-community/gpt2", ["config.json", "tokenizer*", "model.safe*"])
    (tmp_path / "openai-community/gpt2").symlink_to(model)
    arguments = """--model_name_or_path openai-community/gpt2 --dataset_name wikitext
        --dataset_config_name wikitext-2-raw-v1 --per_device_train_batch_size 8
        --per_device_eval_batch_size 8 --do_train --do_eval --output_dir test-clm"""
    env = os.environ | {"HF_ENDPOINT": hub.front.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
    env["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run([BUILD / "train", *arguments.split()], cwd=tmp_path, env=env, check=True)
    output = Output(tmp_path / "test-clm")
    assert "validation   4 examples" in log_of(output)
    assert output.series("eval_loss")[-1] < output.series("eval_loss")[0]
