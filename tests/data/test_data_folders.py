"""A folder as train_file: a plain one, or one from `save_to_disk`."""

import json

import datasets
import pytest

from data.corpus_probe import examples, load, refusal


def record(text):
    return json.dumps({"text": text}) + "\n"


def test_a_folders_data_files_are_read_in_order_and_the_rest_is_named(write, tmp_path):
    folder = tmp_path / "my [data]"
    for name, content in {
        "b.jsonl": record("b"),
        "a/c.csv": "text\na\n",
        "README.md": "# About",
        ".cache/d.jsonl": record("hidden"),
        "__MACOSX/e.jsonl": record("hidden"),
        "licence.txt": "MIT",
        "logo.png": "\0",
    }.items():
        write(f"my [data]/{name}", content)
    for path in (folder, f"{folder}/"):
        found = load(path)
        assert found["examples"] == ["a", "b"]
        [warning] = found["warnings"]
        assert "2 other file(s) are not read: 'licence.txt', 'logo.png'" in warning


def test_notes_whose_names_sound_like_splits_are_all_read(write, tmp_path):
    names = ["a.md", "b.txt", "c.md", "test day.md", "training plan.md"]
    for name in names:
        write(f"notes/{name}", name)
    write("notes/index.json", "[]")
    assert examples(tmp_path / "notes", line_by_line=True) == names


@pytest.mark.parametrize("pattern", ["{}.jsonl", "{}/0.jsonl", "data/{}-00000-of-00001.jsonl"])
def test_each_key_reads_its_own_split(pattern, write, tmp_path):
    for split in ("train", "validation", "test"):
        write("set/" + pattern.format(split), record(split))
    found = load(tmp_path / "set", validation_file=tmp_path / "set")
    assert (found["examples"], found["validation"]) == (["train"], ["validation"])
    assert "only 'train' is read" in found["warnings"][0]
    assert load(tmp_path / "set", prompts=True) == ["test"]


def test_a_folder_that_lacks_the_split_or_any_data_is_refused(write, tmp_path):
    for split in ("train", "test"):
        write(f"set/{split}.jsonl", record(split))
    said = refusal(tmp_path / "set", validation_file=tmp_path / "set")
    assert "validation_file: " in said and "'test', 'train', but none is called validation" in said
    write("code/a/b.py", "x = 1")
    glob = refusal(tmp_path / "code").split("'")[1]
    assert examples(glob, line_by_line=True) == ["x = 1"]


@pytest.fixture
def dataset():
    return datasets.Dataset.from_dict({"text": list("abcdefghijkl")}).shuffle(seed=0)


def test_a_saved_dataset_is_what_load_from_disk_gives(dataset, tmp_path):
    dataset.save_to_disk(tmp_path / "saved", num_shards=3)
    # `map` leaves its cache among the shards.
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"text": "mapped"})
    assert list((tmp_path / "saved").glob("cache-*.arrow"))
    found = load(tmp_path / "saved")
    assert found["examples"] == list(datasets.load_from_disk(tmp_path / "saved")["text"])
    assert found["warnings"] == []
    assert "name the folder itself" in refusal(tmp_path / "saved" / "*")


def test_a_saved_dict_gives_each_key_its_split(dataset, tmp_path):
    splits = dataset.train_test_split(2, seed=0)
    splits.save_to_disk(tmp_path)
    found = load(tmp_path, validation_file=tmp_path / "test")
    assert found["examples"] == list(splits["train"]["text"])
    assert found["validation"] == list(splits["test"]["text"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data-00001-of-00002.arrow", None, "data-00001-of-00002.arrow"),
        ("state.json", "{", "state.json is damaged"),
        ("state.json", '{"_data_files": [{"filename": "../a.arrow"}]}', "not in its folder"),
    ],
)
def test_a_damaged_saved_dataset_is_named(dataset, name, content, message, tmp_path):
    dataset.save_to_disk(tmp_path, num_shards=2)
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_text(content)
    assert message in refusal(tmp_path)


@pytest.mark.parametrize(
    "names",
    [["train/a", "validation", "test"], ["data", "test"], ["Train", "Test"], ["a", "dev/b"]],
)
def test_no_held_out_file_is_trained_on(names, write, tmp_path):
    for name in names:
        write(f"{name}.jsonl", record(name))
    write("LICENSE.txt", "Long. " * 99)
    write("_delta_log/0.json", "{}")
    assert examples(tmp_path) == names[:1]


def test_a_folder_does_not_serve_as_its_own_validation_data(dataset, write, tmp_path):
    write("plain/a.jsonl", record("a"))
    other = write("plain/b.jsonl", record("b"))
    assert "in both train_file and validation_file" in refusal(other.parent, validation_file=other)
    datasets.DatasetDict(train=dataset).save_to_disk(tmp_path / "dict")
    assert "none is called validation" in refusal(other, validation_file=tmp_path / "dict")


def test_the_configs_of_a_cloned_data_set_are_not_merged(write, tmp_path):
    write("README.md", "---\nconfigs: [{config_name: a}, {config_name: b}]\n---\n")
    write("a/train.jsonl", record("a"))
    assert "give it as dataset_name" in refusal(tmp_path)
