"""Version 1 of the data rules gives the fingerprints that release 0.1.0 put in its checkpoints."""

import pytest

from data.corpus_probe import load

FILES = {
    "pairs/1.csv": 'passage,question,label\n" d1 ",q1,1\n',
    "pairs/2.csv": "question,passage,label\nq2,d2 ,0\n",
    "json/1.json": '{"text": "story", "comments": [{"text": "one"}, {"text": "two"}]}',
    "md/a.md": "top",
    "md/x/b.md": "middle",
    "md/x/y/c.md": "bottom",
    "lone.tsv": 'text\n"one\ntwo"\n',
}
RECORDED = {
    "pairs/*.csv": "6797f0d4e44138afb29cc3745b02c542",
    "json/*.json": "3125f703995161ab4b2e0720af9c7102",
    "md/**/*.md": "bbe445a2567358890703d43dac5baf37",
    "lone.tsv": "3e7f6d0fe4c4cdc89b0b78ca03b495ca",
}


@pytest.mark.parametrize("pattern", RECORDED)
def test_a_run_of_the_release_finds_its_data_again(write, tmp_path, pattern):
    for name, content in FILES.items():
        write(name, content)
    task = "cross_encoder" if pattern.startswith("pairs") else "causal_lm"
    keys = {"task": task, "cache_dir": tmp_path / "cache"}
    recorded = {"train_file": RECORDED[pattern]}
    assert load(tmp_path / pattern, **keys)["fingerprints"] != recorded
    assert load(tmp_path / pattern, rules=1, **keys)["fingerprints"] == recorded
