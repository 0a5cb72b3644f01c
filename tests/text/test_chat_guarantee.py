"""Each assistant's turn is trained once, after the prompt that transformers would serve."""

import json
import re
import subprocess
from functools import cache

import jinja2
import pytest

from support.chat_cases import chat_tokenizer
from support.chats import CHATS, trl_templates
from support.programs import BUILD

TEMPLATES = trl_templates()
ORIGINALS = [name for name in TEMPLATES if not name.endswith("_training")]
TWINS = [name for name in ORIGINALS if f"{name}_training" in TEMPLATES]
PLAIN = ["one_turn", "several_turns", "system", "scripts"]
# With default settings, their generation prompt opens a think block that a plain answer lacks.
# docs/chats.md names them.
EXCEPTIONS = re.compile(r"deepseek_r1_distill|deepseekv3$")


@pytest.fixture(scope="module")
def tokenizer():
    return chat_tokenizer(TEMPLATES.values())


@pytest.fixture(scope="module")
def encoded(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer.save_pretrained(folder)

    @cache
    def encode(name):
        request = {"tokenizer": str(folder), "templates": [TEMPLATES[name]]}
        request["chats"] = [json.dumps(chat) for chat in CHATS.values()]
        probe = subprocess.run(
            [BUILD / "chat_probe"], input=json.dumps(request), text=True, capture_output=True
        )
        assert probe.returncode == 0, probe.stderr
        answer = json.loads(probe.stdout)
        return answer["ends"], dict(zip(CHATS, answer["chats"], strict=True))

    return encode


def render(tokenizer, name, chat, count=None, **options):
    options = {"tokenize": False, "tools": chat.get("tools"), **chat.get("kwargs", {}), **options}
    return tokenizer.apply_chat_template(
        chat["messages"][:count], chat_template=TEMPLATES[name], **options
    )


def assistant_turns(chat):
    return [i for i, message in enumerate(chat["messages"]) if message["role"] == "assistant"]


def trained_turns(result):
    return [
        (sequence["ids"][:begin], sequence["ids"][begin:end])
        for sequence in result["sequences"]
        for begin, end in sequence["spans"]
    ]


@pytest.mark.parametrize("name", ORIGINALS)
def test_each_turn_is_trained_once_after_its_served_prompt(name, tokenizer, encoded):
    ends, results = encoded(name)
    compared = 0
    for title, chat in CHATS.items():
        try:
            served = [
                (
                    render(tokenizer, name, chat, i, add_generation_prompt=True),
                    render(tokenizer, name, chat, i + 1),
                    chat["messages"][i]["content"],
                )
                for i in assistant_turns(chat)
            ]
        except (jinja2.TemplateError, TypeError):
            assert "error" in results[title], title
            continue
        turns = trained_turns(results[title])
        assert len(turns) == len(served), title
        for (context, target), (prompt, answered, content) in zip(turns, served, strict=True):
            compared += 1
            assert context == tokenizer.encode(prompt, add_special_tokens=False), title
            answer = tokenizer.decode(target)
            end = next(end for end in ends if answer.endswith(end))
            if title in PLAIN and not results[title]["doubts"]:
                assert answer.count(content) == 1, title
                assert answer.count(end) == 1, title
            if answered.startswith(prompt):
                rest = answered.removeprefix(prompt)
                assert (
                    rest.startswith(answer) or answer == rest.rstrip() + end or answer == rest + end
                ), title
    assert compared > 0


def test_only_the_named_templates_cannot_keep_it_for_plain_answers(encoded):
    def has_doubts(name):
        doubts = [doubt for title in PLAIN for doubt in encoded(name)[1][title].get("doubts", [])]
        return any("generation prompt" in doubt for doubt in doubts)

    assert len(ORIGINALS) >= 100
    assert list(filter(has_doubts, ORIGINALS)) == list(filter(EXCEPTIONS.match, ORIGINALS))


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("llama3_1", ["<|eot_id|>"] * 2),
        ("qwen3", ["<|im_end|>"] * 2),
        ("gemma3", ["<end_of_turn>"] * 2),
        ("phi3", ["<|end|>"] * 2),
        ("mistral", ["</s>"] * 2),
        ("cohere2", ["<|END_OF_TURN_TOKEN|>"] * 2),
        ("gptoss", ["<|return|>", "<|call|>"]),
        ("glm4moe", ["<|user|>", "<|observation|>"]),
    ],
)
def test_turns_end_with_the_tokens_that_these_models_stop_at(name, ends, encoded):
    assert encoded(name)[0] == ends


@pytest.mark.parametrize(
    ("name", "count"), [("llama3", 1), ("phi3", 1), ("glm4moe", 1), ("qwen3", 3)]
)
def test_a_chat_is_one_sequence_unless_earlier_turns_are_rewritten(name, count, encoded):
    assert len(encoded(name)[1]["several_turns"]["sequences"]) == count


def test_reasoning_that_the_prompt_opens_is_trained(tokenizer, encoded):
    (end, _), results = encoded("deepseek_r1_distill")
    answers = [tokenizer.decode(target) for _, target in trained_turns(results["think_blocks"])]
    assert answers == [f"7 times 13.\n</think>\n\nNo.{end}", f"No factor.\n</think>\n\nYes.{end}"]
    assert not results["think_blocks"]["doubts"]


@pytest.mark.parametrize("name", TWINS)
def test_masks_agree_with_trls_tagged_twin(name, tokenizer, encoded):
    """The twins may also train whitespace after the end token, and text of the generation prompt."""
    compared = 0
    for title, chat in CHATS.items():
        result = encoded(name)[1][title]
        if len(result.get("sequences", [])) != 1:
            continue
        ids, spans = result["sequences"][0].values()
        try:
            options = {"tokenize": True, "return_dict": True, "return_assistant_tokens_mask": True}
            twin = render(tokenizer, f"{name}_training", chat, **options)
        except (jinja2.TemplateError, TypeError):
            continue
        if twin["input_ids"][: len(ids)] != ids:
            continue
        compared += 1
        ours = {i for begin, end in spans for i in range(begin, end)}
        theirs = {i for i, mask in enumerate(twin["assistant_masks"][: len(ids)]) if mask}
        assert tokenizer.decode([ids[i] for i in sorted(ours - theirs)]) == "", title
        assert tokenizer.decode([ids[i] for i in sorted(theirs - ours)]).strip() == "", title
    if compared == 0:
        pytest.skip("the twin renders another text")
