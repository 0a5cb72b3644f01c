"""Every chat template in the trl wheel, against transformers."""

from unittest import mock

import jinja2
from transformers.utils import chat_template_utils

from support.chats import CHATS, SPECIAL_TOKENS, trl_templates
from text.templates import NOW, probe


def variables_of(chat, prompt):
    given = {"messages": chat["messages"], "tools": chat.get("tools"), "documents": None}
    return given | {"add_generation_prompt": prompt} | SPECIAL_TOKENS | chat.get("kwargs", {})


def in_transformers(source, variables):
    keywords = dict(variables)
    try:
        texts, _ = chat_template_utils.render_jinja_template(
            [keywords.pop("messages")], chat_template=source, **keywords
        )
    except Exception as error:
        return error
    return texts[0]


@mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: NOW))
def test_the_same_text_or_an_error_on_both_sides():
    templates = trl_templates()
    cases = {(n, p): variables_of(chat, p) for n, chat in CHATS.items() for p in (False, True)}
    results = probe([{"template": s, "variables": [*cases.values()]} for s in templates.values()])
    rendered = set()
    for (name, source), result in zip(templates.items(), results, strict=True):
        assert "outcomes" in result, (name, result)
        for (case, variables), ours in zip(cases.items(), result["outcomes"], strict=True):
            theirs = in_transformers(source, variables)
            if isinstance(theirs, str):
                assert ours == {"text": theirs}, (name, case)
                rendered.add(name)
            else:
                raised = type(theirs) is jinja2.TemplateError
                assert ours.get("raised") == raised, (name, case, ours, theirs)
                assert not raised or ours["error"].endswith(f": {theirs}"), (name, case)
    assert len(rendered) >= 100


def test_long_and_large_chats_are_within_the_limits():
    """The tagged twins do the same work, and are left out for time."""
    templates = {n: s for n, s in trl_templates().items() if not n.endswith("_training")}
    turns = CHATS["one_turn"]["messages"]
    chats = [turns * 500, [turn | {"content": "Grüße, world. " * 150_000} for turn in turns]]
    job = {"variables": [variables_of({"messages": chat}, True) for chat in chats]}
    (errors,) = probe([job | {"templates": list(templates.values())}])
    assert len(errors) < len(templates) / 10  # A few take content only as a list of parts.
    assert [error for error in errors if "limit" in error] == []


def test_threads_share_a_template_and_its_variables():
    variables = [variables_of(chat, True) for chat in CHATS.values()] * 20
    (result,) = probe(
        [{"template": trl_templates()["qwen3"], "variables": variables, "threads": 4}]
    )
    assert any("text" in outcome for outcome in result["outcomes"])
