"""Public data sets give what Python's readers and `tokenizers` give."""

import csv
import json

import pytest
from tokenizers import Tokenizer

from data.corpus_probe import examples, load, refusal


def table(path, **options):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


def test_csv_spectrum(shared_data):
    folder = shared_data / "csv-spectrum"
    paths = sorted(folder.glob("csvs/*.csv"))
    assert len(paths) == 12
    for path in paths:
        rows = json.loads((folder / "json" / f"{path.stem}.json").read_text(encoding="utf-8"))
        if path.stem == "location_coordinates":  # Its published answer is of another file.
            rows = table(path)
        for column in rows[0]:
            expected = [row[column].replace("\r\n", "\n") for row in rows if row[column]]
            assert examples(path, text_column=column) == expected, path


@pytest.mark.parametrize("column", ["description", "title", "director"])
def test_netflix(shared_data, column):
    path = shared_data / "netflix/netflix_titles.csv"
    texts = [row[column] for row in table(path)]
    corpus = load(path, text_column=column, threads=2)
    assert corpus["examples"] == [text for text in texts if text]
    assert corpus["skipped"] == texts.count("")


def test_gsm8k_prompts_and_responses_are_tokenized_apart(shared_data):
    path, model = shared_data / "gsm8k/test.jsonl", shared_data / "gpt2"
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    expected = [
        [*tokenizer.encode(row["question"]).ids, *tokenizer.encode(row["answer"]).ids, 50256]
        for row in map(json.loads, path.read_bytes().splitlines())
    ]
    keys = {"prompt_column": "question", "response_column": "answer"}
    assert examples(path, model_name_or_path=model, **keys) == expected


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("german/effi-briest.latin1.txt", "latin-1"),
        ("german/professor-unrat.utf8.txt", "utf-8-sig"),
        ("wikitext-2-raw/wiki.valid.raw", "utf-8"),
    ],
)
def test_a_stream_tokenized_in_parallel_has_the_ids_of_one_pass(shared_data, name, encoding):
    path, model = shared_data / name, shared_data / "gpt2"
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    corpus = load(path, model_name_or_path=model, threads=3, block_size=2**20)
    assert corpus["examples"] == [tokenizer.encode(path.read_text(encoding=encoding)).ids]
    assert len(corpus["warnings"]) == (encoding == "latin-1")


def assert_pairs(found, rows, first, second, labels):
    assert [pair[:2] for pair in found] == [[row[first], row[second]] for row in rows]
    assert [pair[2] for pair in found] == pytest.approx(labels)


def test_stsb_has_no_header(shared_data):
    path = shared_data / "stsb/stsb-en-train.csv"
    assert "column_names" in refusal(path, task="cross_encoder")
    rows = table(path, fieldnames=["a", "b", "score"])
    found = examples(path, task="cross_encoder", column_names="a,b,score", label_range="0,5")
    assert_pairs(found, rows, "a", "b", [float(row["score"]) / 5 for row in rows])


def test_sick_is_a_table_in_a_text_file(shared_data):
    path = shared_data / "sick/SICK_test_annotated.txt"
    rows = table(path, delimiter="\t", quoting=csv.QUOTE_NONE)
    corpus = load(path, task="cross_encoder", label_column="entailment_judgment", num_labels=3)
    names = ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]
    assert corpus["label_names"] == names
    labels = [names.index(row["entailment_judgment"]) for row in rows]
    assert_pairs(corpus["examples"], rows, "sentence_A", "sentence_B", labels)


def test_trecqa_has_its_label_in_the_middle(shared_data):
    path = shared_data / "trecqa/train.csv"
    rows = table(path)
    found = examples(path, task="cross_encoder", group_column="qtext")
    assert_pairs(found, rows, "qtext", "atext", [float(row["label"]) for row in rows])
