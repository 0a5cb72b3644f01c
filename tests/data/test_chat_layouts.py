"""The layouts that need no key, as `train preview` shows them."""

import csv
import json

import pytest

from support.chat_cases import CHATML, NOT_TRAINED, chat_job, chat_tokenizer, preview, shown, turn
from support.chats import CHATS, trl_templates
from support.runs import run
from support.tiny import write_jsonl

QUESTION, ANSWER, WORSE = (
    turn("user", "Why?"),
    turn("assistant", "Because."),
    turn("assistant", "No."),
)
SYSTEM = turn("system", "Be brief.")
TOKENIZER = chat_tokenizer()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return chat_job(tmp_path_factory.mktemp("chat"), [])["model_name_or_path"]


@pytest.fixture
def job(model, tmp_path):
    def with_rows(*rows, **keys):
        file = write_jsonl(tmp_path / "rows.jsonl", list(rows))
        return {"model_name_or_path": model, "train_file": file} | keys

    return with_rows


def served(*messages):
    text = TOKENIZER.apply_chat_template(list(messages), tokenize=False).rstrip()
    answers = [message["content"] for message in messages if message["role"] == "assistant"]
    return text, "".join(f"{answer}<|im_end|>" for answer in answers)


def sharegpt(*pairs):
    return [{"from": role, "value": text} for role, text in pairs]


@pytest.mark.parametrize(
    ("row", "keys"),
    [
        ({"id": 7, "messages": [SYSTEM, QUESTION, ANSWER]}, {}),
        ({"messages": [SYSTEM, QUESTION | {"tool_calls": None}, ANSWER, QUESTION]}, {}),
        ({"dialog": [SYSTEM, QUESTION, ANSWER], "text": "x"}, {"messages_column": "dialog"}),
        (
            {
                "conversations": sharegpt(("human", "Why?"), ("gpt", "Because.")),
                "system": "Be brief.",
            },
            {},
        ),
        ({"prompt": [SYSTEM, QUESTION], "completion": [ANSWER]}, {}),
        ({"prompt": "Why?", "completion": "Because.", "system": "Be brief."}, {"chat": True}),
        (
            {"q": "Why?", "a": "Because.", "system": "Be brief."},
            {"prompt_column": "q", "response_column": "a", "chat": True},
        ),
        ({"instruction": "Why?", "input": "", "output": "Because.", "system": "Be brief."}, {}),
    ],
)
def test_each_layout_gives_the_served_chat(job, row, keys):
    assert shown(job(row, **keys), TOKENIZER) == [served(SYSTEM, QUESTION, ANSWER)]


def test_alpaca_is_plain_without_a_template(job, tmp_path):
    row = {"instruction": "Add", "input": "1 2", "output": " 3"}
    assert shown(job(row), TOKENIZER) == [served(turn("user", "Add\n1 2"), turn("assistant", " 3"))]
    chat_tokenizer(marked=False).save_pretrained(tmp_path / "base")
    for keys in ({"tokenizer_name": tmp_path / "base"}, {"chat": False}):
        assert shown(job(row, **keys), TOKENIZER) == [("Add\n1 2 3</s>", " 3</s>")]


def test_only_the_completion_and_turns_with_weight_are_trained(job):
    whole, _ = served(QUESTION, WORSE, QUESTION, ANSWER)
    for row in (
        {"prompt": [QUESTION, WORSE, QUESTION], "completion": [ANSWER]},
        {"messages": [QUESTION, WORSE | {"weight": 0}, QUESTION, ANSWER | {"weight": 1}]},
    ):
        assert shown(job(row), TOKENIZER) == [(whole, "Because.<|im_end|>")]


def test_without_assistant_only_loss_the_whole_text_is_trained(job):
    (row,) = preview(job({"messages": [QUESTION, ANSWER]}, assistant_only_loss=False))
    ids = TOKENIZER.apply_chat_template([QUESTION, ANSWER])["input_ids"]
    assert row == {"input_ids": ids, "labels": [NOT_TRAINED, *ids[1:]]}


def test_token_ids_are_taken_as_they_are(job):
    masked = {"input_ids": [5, 6, 7, 8, 9], "labels": [-100, -100, 7, -100, 9]}
    padded = {"input_ids": [5, 6, 0], "attention_mask": [1, 1, 0]}
    assert preview(job(masked, padded)) == [masked, {"input_ids": [5, 6], "labels": [-100, 6]}]


@pytest.mark.parametrize("mask", ["completion_mask", "assistant_masks"])
def test_trls_masks_choose_the_trained_ids_and_text_column_prefers_ids_to_a_text(job, mask):
    row = {"text": "a b", "input_ids": [5, 6, 7], mask: [0, 0, 1]}
    expected = {"input_ids": [5, 6, 7], "labels": [-100, -100, 7]}
    assert preview(job(row, text_column="input_ids")) == [expected]


def test_what_the_first_release_read_as_text_stays_text(job):
    for row in ({"text": "a b", "messages": [QUESTION, ANSWER]}, {"messages": "a b"}):
        assert shown(job(row), TOKENIZER)[0][0] == "a b</s>"


def test_tools_and_kwargs_reach_the_template(job, tmp_path):
    source = trl_templates()["qwen3"]
    (tmp_path / "t.jinja").write_text(source)
    chat = CHATS["tool_call"]
    call = json.dumps(chat["messages"][1]["tool_calls"][0]["function"])
    as_sharegpt = sharegpt(("human", chat["messages"][0]["content"]), ("function_call", call))
    expected = TOKENIZER.apply_chat_template(
        chat["messages"][:2], chat["tools"], chat_template=source, tokenize=False
    )
    keys = {"chat_template": tmp_path / "t.jinja", "max_length": 2048}
    for row, more in (
        (
            chat | {"messages": chat["messages"][:2]},
            {"chat_template_kwargs": "{enable_thinking: false}"},
        ),
        (
            {"conversations": as_sharegpt, "tools": json.dumps(chat["tools"])}
            | {"chat_template_kwargs": {"enable_thinking": False}},
            {},
        ),
    ):
        ((text, trained),) = shown(job(row, **keys, **more), TOKENIZER)
        assert text == expected.rstrip()
        assert trained.startswith("<tool_call>")


def test_chats_are_read_from_any_kind_of_file(job, tmp_path):
    row = {"messages": [turn("user", "Wieso, Zoë?"), ANSWER]}
    (tmp_path / "one.json").write_text(json.dumps(row, indent=2))
    (tmp_path / "wide.json").write_text(json.dumps({"data": [row]}, ensure_ascii=False), "utf-16")
    with (tmp_path / "t.csv").open("w", newline="", encoding="cp1252") as file:
        cell = json.dumps(row["messages"], ensure_ascii=False)
        csv.writer(file).writerows([["source", "messages"], ["web", cell]])
    for name in ("one.json", "wide.json", "t.csv"):
        assert shown(job(train_file=tmp_path / name), TOKENIZER) == [served(*row["messages"])], name


@pytest.mark.parametrize(
    ("row", "keys"),
    [
        ({"messages": [QUESTION, ANSWER]}, {}),
        ({"id": 7, "messages": [QUESTION, ANSWER]}, {}),
        ({"prompt": [QUESTION], "completion": [ANSWER]}, {}),
        ({"prompt": [QUESTION], "chosen": [ANSWER], "rejected": [WORSE]}, {"task": "dpo"}),
    ],
)
def test_messages_in_csv_cells_are_chats(row, keys, job, tmp_path):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row, map(json.dumps, row.values())])
    first, *_ = shown(job(train_file=tmp_path / "t.csv", **keys), TOKENIZER)
    assert first == served(QUESTION, ANSWER)


def test_a_system_text_that_plain_preferences_leave_out_is_warned_of(job):
    row = {"system": "Be brief.", "question": "Why?", "chosen": "Because.", "rejected": "No."}
    assert "have a system text" in run(job(row, task="dpo", dry_run=True)).stderr


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": [QUESTION], "chosen": [ANSWER], "rejected": [WORSE]},
        {"prompt": "Why?", "chosen": [QUESTION, ANSWER], "rejected": [QUESTION, WORSE]},
        {"chosen": [QUESTION, ANSWER], "rejected": [QUESTION, WORSE]},
        {
            "instruction": "Why?",
            "input": "",
            "output": "x",
            "chosen": "Because.",
            "rejected": "No.",
        },
        {"conversations": sharegpt(("human", "Why?")), "chosen": ANSWER, "rejected": WORSE},
    ],
)
def test_each_layout_of_preferences_gives_both_chats(job, row):
    expected = [served(QUESTION, ANSWER), served(QUESTION, WORSE)]
    assert shown(job(row, task="dpo"), TOKENIZER) == expected


@pytest.mark.parametrize(
    ("row", "keys"),
    [
        ({"prompt": "Sky is", "chosen": " blue", "rejected": " red"}, {}),
        ({"chosen": "Sky is blue", "rejected": "Sky is red"}, {}),
        (
            {"q": "Sky is", "good": " blue", "bad": " red"},
            {"prompt_column": "q", "chosen_column": "good", "rejected_column": "bad"},
        ),
    ],
)
def test_plain_preferences_end_with_eos(job, row, keys):
    expected = [("Sky is blue</s>", " blue</s>"), ("Sky is red</s>", " red</s>")]
    assert shown(job(row, task="dpo", **keys), TOKENIZER) == expected


@pytest.mark.parametrize(
    ("messages", "keys", "warning"),
    [
        ([turn("user", "a<|im_end|>"), ANSWER], {}, 'have the text "<|im_end|>" inside a message'),
        ([QUESTION], {}, "are skipped because they have no assistant's turn"),
        ([ANSWER, QUESTION, ANSWER], {}, "start with an assistant's turn"),
        (
            [QUESTION, turn("assistant", "x " * 50)],
            {"max_length": 40},
            "are cut at max_length (40)",
        ),
        (
            [QUESTION, ANSWER | {"reasoning_content": "Hm."}],
            {},
            "have an assistant's reasoning_content",
        ),
    ],
)
def test_doubts_are_counted_before_training(job, messages, keys, warning):
    rows = [{"messages": [QUESTION, ANSWER]}, {"messages": messages}, {"messages": messages}]
    result = run(job(*rows, **keys, dry_run=True))
    assert f"2 record(s), the first on line 2, {warning}" in result.stderr
    assert 'chats, through the chat template; a turn ends with "<|im_end|>"' in result.stdout


def test_a_warning_shows_the_end_of_a_long_generation_prompt_in_whole_characters(job, tmp_path):
    template = tmp_path / "t.jinja"
    template.write_text(CHATML + "{% if add_generation_prompt %}" + "思" * 30 + "?{% endif %}")
    rows = [{"messages": [QUESTION, ANSWER]}] * 3
    result = run(job(*rows, chat_template=template, dry_run=True))
    assert f'generation prompt, which ends with "{"思" * 20}?"' in result.stderr


@pytest.mark.parametrize(
    ("second", "keys", "message"),
    [
        ({"messages": [{"role": "user"}]}, {}, "line 2: a message needs `role` and `content`"),
        ({"messages": "hello"}, {}, "line 2: messages must be a list"),
        ({"messages": [QUESTION, ANSWER], "tools": {"a": 1}}, {}, "line 2: tools must be a list"),
        ({"chat": []}, {}, "line 2: the record needs the column 'messages'"),
        ({}, {"block_size": 16}, "set max_length instead"),
        ({}, {"tokenizer_name": "bytes"}, "has no chat template; set chat_template"),
        ({}, {"chat_template": "lost.jinja"}, "chat_template: there is no file lost.jinja"),
        ({}, {"chat_template_kwargs": "[1]"}, "must be a mapping"),
        ({}, {"loss": "ipo"}, "for `task: dpo`"),
    ],
)
def test_bad_input_is_named(job, second, keys, message):
    keys = job({"messages": [QUESTION, ANSWER]}, second, **keys)
    assert message in run(keys, command="preview", expect=2).stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n{% include 'x' %}", "t.jinja, line 2"),
        (
            "{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}"
            + CHATML,
            "rows.jsonl, line 2: ",
        ),
    ],
)
def test_a_templates_errors_name_the_line(job, source, message, tmp_path):
    (tmp_path / "t.jinja").write_text(source)
    rows = [{"messages": [QUESTION, ANSWER]}, {"messages": [SYSTEM, QUESTION, ANSWER]}]
    keys = job(*rows, chat_template=tmp_path / "t.jinja")
    assert message in run(keys, command="preview", expect=2).stderr


def test_preview_marks_what_is_trained_and_shows_five_examples(job):
    rows = [{"messages": [turn("user", f"{i}\x1b[2J"), ANSWER]} for i in range(9)]
    text = run(job(*rows), command="preview").stdout
    assert text.count("assistant\n⟦Because.<|im_end|>⟧") == 5
    assert "user\n4\\x1b[2J" in text
    assert len(preview(job(*rows, max_train_samples=9))) == 9
