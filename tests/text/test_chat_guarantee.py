"""Each assistant's turn is trained once, after the prompt that transformers would serve."""

import json
import re
import subprocess
from functools import cache

import jinja2
import pytest
import tokenizers
import transformers
from transformers.utils.chat_template_utils import render_jinja_template

from support.chat_cases import chat_tokenizer
from support.chats import CHATS, SPECIAL_TOKENS, trl_templates
from support.programs import BUILD

TEMPLATES = trl_templates()
ORIGINALS = [name for name in TEMPLATES if not name.endswith("_training")]
TWINS = [name for name in ORIGINALS if f"{name}_training" in TEMPLATES]
PLAIN = ["one_turn", "several_turns", "system", "scripts"]
# With default settings, their generation prompt opens a think block that a plain answer lacks.
# docs/chats.md names them.
EXCEPTIONS = re.compile(r"(deepseek_r1_distill|deepseekv3|glm4_7|glm5|lfm2_2_5_v3|olmo3_think.*)$")


@pytest.fixture(scope="module")
def tokenizer():
    return chat_tokenizer(TEMPLATES.values())


@pytest.fixture(scope="module")
def encoded(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer.save_pretrained(folder)

    return cache(lambda name: encode_chats(folder, TEMPLATES[name]))


def encode_chats(folder, source):
    request = {"tokenizer": str(folder), "templates": [source]}
    request["chats"] = [json.dumps(chat) for chat in CHATS.values()]
    probe = subprocess.run(
        [BUILD / "chat_probe"], input=json.dumps(request), text=True, capture_output=True
    )
    assert probe.returncode == 0, probe.stderr
    answer = json.loads(probe.stdout)
    return answer["ends"], dict(zip(CHATS, answer["chats"], strict=True))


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
        ("inkling", ["<|content_model_end_sampling|>"] * 2),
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


def test_a_sentencepiece_answer_gets_no_space_that_the_template_lacks(tmp_path):
    """The prompt ends in a space, which would merge with the answer's first word."""
    core = tokenizers.SentencePieceBPETokenizer()
    core.train_from_iterator([str(CHATS), "[INST] [/INST]\n"] * 5, 400, show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **SPECIAL_TOKENS)
    tokenizer.chat_template = (
        "{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }} [/INST] "
        "{% else %}{{ m.content + eos_token }}{% endif %}{% endfor %}"
    )
    tokenizer.save_pretrained(tmp_path)
    messages = CHATS["several_turns"]["messages"]
    turns = trained_turns(encode_chats(tmp_path, tokenizer.chat_template)[1]["several_turns"])
    assert len(turns) == 3
    for i, (context, target) in zip((1, 3, 5), turns, strict=True):
        assert context == tokenizer.apply_chat_template(messages[:i], return_dict=False)
        written = "".join(tokenizer.convert_ids_to_tokens(target)).replace("▁", " ")
        assert written == messages[i]["content"] + tokenizer.eos_token


@pytest.mark.parametrize("name", TWINS)
def test_masks_agree_with_trls_tagged_twin(name, tokenizer, encoded):
    """By characters. The twins' tags take in or leave out whitespace at the edges of an answer."""
    compared = 0
    for title, chat in CHATS.items():
        result = encoded(name)[1][title]
        if len(result.get("sequences", [])) != 1:
            continue
        try:
            (twin,), (tagged,) = render_jinja_template(
                [chat["messages"]],
                chat.get("tools"),
                chat_template=TEMPLATES[f"{name}_training"],
                return_assistant_tokens_mask=True,
                **SPECIAL_TOKENS | chat.get("kwargs", {}),
            )
        except (jinja2.TemplateError, TypeError):
            continue
        text = tokenizer.decode(result["sequences"][0]["ids"])
        if not twin.startswith(text):
            continue
        compared += 1
        ours = [
            (len(tokenizer.decode(context)), len(tokenizer.decode(context + target)))
            for context, target in trained_turns(result)
        ]
        ours, theirs = inked(text, ours), inked(text, tagged)
        assert theirs <= ours, title
        # After a tool's result this template serves no turn marker, so the model has to write it.
        unserved = "<|turn>model" if (name, title) == ("diffusion_gemma", "tool_call") else ""
        assert "".join(text[i] for i in sorted(ours - theirs)) == unserved, title
    if compared == 0:
        pytest.skip("the twin renders another text")


def inked(text, spans):
    places = (i for begin, end in spans for i in range(begin, min(end, len(text))))
    return {i for i in places if not text[i].isspace()}
