"""Conversations and instructions, as pairs of a prompt and an answer."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tfpipe.fields import CHAT, TURNS, BadRecordError, Field, Texts, recognised, text_of
from tfpipe.formats.kept import Number

CONVERSATIONS = ("messages", "conversations")

_ROLE_AT_LINE_START = re.compile(r"(?:^|\n)(system|user|assistant|tool): ")
_ROLES = {"human": "user", "gpt": "assistant"}  # ShareGPT's.


class InputAlone(Field):
    """An article without Alpaca's instruction, as the fingerprints of earlier runs have it."""


def is_prompted(fields: Sequence[Field], values: Mapping[str, Any]) -> bool:
    return _layout(fields, values) is not None


def prompted_texts(fields: Sequence[Field], values: Mapping[str, Any]) -> Texts | None:
    """`TURNS` has each prompt and its answer. None for a record of another kind, or if fields are named."""
    if (name := _layout(fields, values)) is None:
        return None
    if name != "instruction":
        return _conversation(name, values[name], values.get("tools"))
    if isinstance(fields[0], InputAlone) and "input" in values:
        return _instruction(values) | {"article": text_of(values["input"] or "", "input")}
    return (
        _instruction(values)
        if len(fields) > 1
        else {"article": _instruction({**values, "output": ""})["article"]}
    )


def chat_of(record: Texts) -> dict[str, Any]:
    """The messages of any record. A pair of texts is a question and its answer."""
    if CHAT in record:
        return dict(zip(("messages", "tools"), map(json.loads, record[CHAT]), strict=True))
    prompt, answer, *_ = turns = record.get(TURNS) or (record["article"], record["abstract"])
    if TURNS in record and prompt.endswith("assistant: "):  # Earlier prepared folders have only the lines.
        _, *parts = _ROLE_AT_LINE_START.split("".join(turns))
    else:
        parts = ["user", prompt.removesuffix("\n\n") if TURNS in record else prompt, "assistant", answer]
    return {
        "messages": [
            {"role": role, "content": text} for role, text in zip(parts[::2], parts[1::2], strict=True)
        ]
    }


def _layout(fields: Sequence[Field], values: Mapping[str, Any]) -> str | None:
    """The field that shows an instruction or a conversation."""
    if any(field.name for field in fields):
        return None
    if isinstance(values.get("instruction"), str) and (
        len(fields) == 1 or values.keys() & {"output", "response"}
    ):
        sources = fields[0].candidates(values)
        return "instruction" if not sources or "input" in sources else None
    name = next(filter(values.__contains__, CONVERSATIONS), None)
    return name if name and len(fields) > 1 and recognised(fields, values) < len(fields) else None


def _instruction(values: Mapping[str, Any]) -> Texts:
    """Alpaca's layout, and Dolly's. The article is the instruction, and then the input."""
    given = {name: text_of(values.get(name) or "", name) for name in ("instruction", "input", "context")}
    name = "output" if "output" in values else "response"
    prompt, answer = "".join(f"{text}\n\n" for text in given.values() if text), text_of(values[name], name)
    article = prompt.removesuffix("\n\n") if "input" in values else prompt
    return {"article": article, "abstract": answer, TURNS: [prompt, answer]}


def _conversation(name: str, given: object, tools: object) -> Texts:
    """The last answer is the abstract, and all before it the article."""
    if not isinstance(given, list) or not all(isinstance(message, dict) for message in given):
        fix = 'Give each message a "role" and a "content"'
        raise BadRecordError(f"its field {name!r} is not a list of objects", fix)
    messages, turns, prompt = list(map(_message, given)), list[str](), ""
    for message in messages:
        calls = message.get("tool_calls")
        text = message["content"] + (json.dumps(calls, ensure_ascii=False, default=str) if calls else "")
        prompt += f"{message['role']}: "
        if message["role"] == "assistant" and message.get("weight") != 0:
            turns, prompt = [*turns, prompt, text], "\n"
        else:
            prompt += f"{text}\n"
    if not turns:
        raise BadRecordError('it has no message with the role "assistant"', "Add the answer")
    chat = _with_numbers([messages, tools if isinstance(tools, list) and tools else None])
    stored = [text_of(json.dumps(part, ensure_ascii=False, default=str), name) for part in chat]
    return {"article": "".join(turns[:-1]), "abstract": turns[-1], TURNS: turns, CHAT: stored}


def _message(given: Mapping[str, Any]) -> dict[str, Any]:
    """With a plain role, and its content as one text."""
    role = text_of(given.get("role", given.get("from")), "role").strip().lower()
    content, calls = given.get("content", given.get("value")), given.get("tool_calls")
    parts = content if isinstance(content, list) else [] if calls and content is None else [content]
    texts = [text_of(part.get("text") if isinstance(part, dict) else part, "content") for part in parts]
    message = {
        name: value for name, value in given.items() if name not in ("from", "value") and value is not None
    }
    message |= {"role": _ROLES.get(role, role), "content": "".join(texts)}
    return message | ({"weight": 0} if given.get("weight") in (0, "0", "0.0") else {})


def _with_numbers(value: Any) -> Any:
    """JSON's numbers are read as their spelling, but a template must see those of a tool call as numbers."""
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    return json.loads(value) if isinstance(value, Number) else value
