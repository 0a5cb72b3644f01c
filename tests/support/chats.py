"""Chats that reach the branches of real chat templates, and those templates."""

import importlib.util
from pathlib import Path
from typing import Any

SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}


def trl_templates() -> dict[str, str]:
    """The source of each template in the trl wheel, by name. trl itself is slow to import."""
    spec = importlib.util.find_spec("trl")
    assert spec and spec.origin, "trl is not installed"
    files = sorted((Path(spec.origin).parent / "chat_templates").glob("*.jinja"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


def _turn(role: str, content: Any, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **more}


def _dialogue(*contents: Any) -> list[dict[str, Any]]:
    return [_turn(("user", "assistant")[i % 2], content) for i, content in enumerate(contents)]


def _parts(*texts: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text} for text in texts]


def _tool(name: str, description: str, **properties: Any) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def _call(number: int, name: str, arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def _result(number: int, name: str, content: str) -> dict[str, Any]:
    return _turn("tool", content, name=name, tool_call_id=f"call0000{number}")


def _weather_chat(arguments: Any, **more: Any) -> list[dict[str, Any]]:
    return [
        _turn("user", "Is it raining in Zürich?"),
        _turn("assistant", "", tool_calls=[_call(1, "weather", arguments)], **more),
        _result(1, "weather", '{"rain": true, "celsius": 7.0}'),
        _turn("assistant", "Yes, and it is 7 °C."),
    ]


_WEATHER = _tool(
    "weather",
    'The weather in a city, such as "Zürich" <now> & later.',
    city={"type": "string", "description": "The city's name."},
    unit={"type": "string", "description": "Unit.", "enum": ["C", "F"], "default": "C"},
)
_BOOK = _tool(
    "book",
    "Books a trip.\nIt can't be undone.",
    stops={"type": "array", "description": "Cities.", "items": {"type": "string"}},
    budget={"type": "number", "description": "In euros.", "minimum": 0.5, "nullable": True},
    flexible={"type": "boolean", "description": "Any date?"},
    traveller={
        "type": "object",
        "description": "Who goes.",
        "properties": {"Name": {"type": "string"}, "age": {"type": "integer"}},
        "required": ["Name"],
    },
)
_TRIP = {
    "stops": ["東京", "O'Hare"],
    "budget": 1200.0,
    "flexible": False,
    "traveller": {"Name": "Zoë", "age": 41, "card": None},
}
_SYSTEM = _turn("system", "Answer briefly.")
_TURNS = _dialogue("What is 2 + 2?", "4.", "And doubled?", "8.", "Thanks!", "You're welcome.")
_REASONING = [
    _turn("user", "Is 91 prime?"),
    _turn("assistant", "No.", reasoning_content="7 times 13.", thinking="7 times 13."),
    _turn("user", "And 97?"),
    _turn("assistant", "Yes.", reasoning_content="\nNo factor.\n", thinking="No factor."),
]

CHATS: dict[str, dict[str, Any]] = {
    "question": {"messages": _dialogue("Hello?")},
    "one_turn": {"messages": _TURNS[:2]},
    "several_turns": {"messages": _TURNS},
    "system": {"messages": [_SYSTEM, *_TURNS[:4]]},
    "late_system": {"messages": [*_TURNS[:2], _SYSTEM, *_TURNS[2:4]]},
    "repeated_role": {"messages": [_TURNS[0], *_TURNS[2:4]]},
    "whitespace": {"messages": _dialogue("  a\r\n\tb \n", "\n\n c\u00a0\u3000", "", " d ")},
    "scripts": {
        "messages": [
            _turn("system", "Отвечай кратко."),
            *_dialogue("你好，世界 🌍", "مرحبا 👩‍👩‍👧", "नमस्ते ΟΔΟΣ straße", "こんにちは e\u0301"),
        ]
    },
    "think_blocks": {
        "messages": _dialogue(
            "Is 91 prime?",
            "<think>\n7 times 13.\n</think>\n\nNo.",
            "And 97?",
            "<think>\nNo factor.\n</think>\n\nYes.",
        )
    },
    "reasoning_content": {"messages": _REASONING},
    "parts": {
        "messages": [
            _turn("system", _parts("Answer briefly.")),
            *_dialogue(_parts("Two parts: ", "été."), _parts("Summer."), _parts("Ok"), _parts("!")),
        ]
    },
    "image": {"messages": _dialogue([{"type": "image"}, *_parts("What is it?")], _parts("A cat."))},
    "tools_unused": {"messages": [_SYSTEM, *_TURNS[:2]], "tools": [_WEATHER, _BOOK]},
    "tool_call": {"messages": _weather_chat({"city": "Zürich"}), "tools": [_WEATHER]},
    "tool_call_as_text": {"messages": _weather_chat('{"city": "Zürich"}'), "tools": [_WEATHER]},
    "tool_call_with_reasoning": {
        "messages": [*_weather_chat({"city": "Bern"}, reasoning_content="Ask."), *_TURNS[4:]],
        "tools": [_WEATHER],
    },
    "parallel_tool_calls": {
        "messages": [
            _SYSTEM,
            _turn("user", "Book it if it is dry."),
            _turn(
                "assistant",
                "One moment.",
                tool_calls=[_call(1, "weather", {"city": "東京"}), _call(2, "book", _TRIP)],
            ),
            _result(1, "weather", "dry"),
            _result(2, "book", "booked"),
            _turn("assistant", "Done."),
        ],
        "tools": [_WEATHER, _BOOK],
    },
    "thinking_off": {"messages": _TURNS[:4], "kwargs": {"enable_thinking": False}},
    "thinking_kept": {
        "messages": _REASONING,
        "kwargs": {
            "enable_thinking": True,
            "preserve_thinking": True,
            "clear_thinking": False,
            "reasoning_effort": "high",
        },
    },
}
