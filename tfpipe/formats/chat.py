"""Conversations and instructions, as pairs of a prompt and an answer."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tfpipe.fields import TURNS, BadRecordError, Field, Texts, recognised, text_of

CONVERSATIONS = ("messages", "conversations")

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
        return _conversation(name, values[name])
    if isinstance(fields[0], InputAlone) and "input" in values:
        return _instruction(values) | {"article": text_of(values["input"] or "", "input")}
    return (
        _instruction(values)
        if len(fields) > 1
        else {"article": _instruction({**values, "output": ""})["article"]}
    )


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


def _conversation(name: str, messages: object) -> Texts:
    """The last answer is the abstract, and all before it the article."""
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        fix = 'Give each message a "role" and a "content"'
        raise BadRecordError(f"its field {name!r} is not a list of objects", fix)
    turns, prompt = list[str](), ""
    for message in messages:
        role = text_of(message.get("role", message.get("from")), "role").strip().lower()
        prompt += f"{(role := _ROLES.get(role, role))}: "
        if role == "assistant" and message.get("weight") not in (0, "0", "0.0"):
            turns, prompt = [*turns, prompt, _content(message)], "\n"
        else:
            prompt += f"{_content(message)}\n"
    if not turns:
        raise BadRecordError('it has no message with the role "assistant"', "Add the answer")
    return {"article": "".join(turns[:-1]), "abstract": turns[-1], TURNS: turns}


def _content(message: Mapping[str, Any]) -> str:
    content, calls = message.get("content", message.get("value")), message.get("tool_calls")
    parts = content if isinstance(content, list) else [] if calls and content is None else [content]
    texts = [text_of(part.get("text") if isinstance(part, dict) else part, "content") for part in parts]
    return "".join(texts) + (json.dumps(calls, ensure_ascii=False, default=str) if calls else "")
