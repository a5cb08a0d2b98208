"""Conversations and instructions, as pairs of a prompt and an answer."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tfpipe.fields import CHAT, TURNS, BadRecordError, Field, Texts, plain_name, recognised, text_of
from tfpipe.formats.kept import Number

CONVERSATIONS = ("messages", "conversations")
_ANSWERS = ("output", "response", "completion", "summary", "target", "answer")
_BESIDE = ("input", "context", "system", "history", "tools")

_ROLE_AT_LINE_START = re.compile(r"(?:^|\n)(system|user|assistant|tool): ")
_ROLES = {"human": "user"} | dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model"), "assistant")


def is_prompted(fields: Sequence[Field], values: Mapping[str, Any]) -> bool:
    return _layout(fields, _by_plain_name(values)) is not None


@lru_cache(maxsize=64)
def prompt_columns(names: tuple[str, ...]) -> dict[str, str]:
    """Those of a record's names that an instruction or a conversation may need, by their plain names."""
    plain = {plain_name(str(name)): name for name in names}
    if plain.keys().isdisjoint(("instruction", *CONVERSATIONS)):
        return {}
    return {
        name: plain[name] for name in ("instruction", *CONVERSATIONS, *_ANSWERS, *_BESIDE) if name in plain
    }


def prompted_texts(
    fields: Sequence[Field], values: Mapping[str, Any], announce: Callable[[str], None]
) -> Texts | None:
    """`TURNS` has each prompt and its answer. None for a record of another kind, or if fields are named."""
    if (name := _layout(fields, values := _by_plain_name(values))) is None:
        return None
    if name != "instruction":
        return _conversation(name, values)
    for other in filter(values.get, ("system", "history")):
        announce(f"{other!r} is not read beside an instruction. To train on it, save the records as messages")
    return (
        _instruction(values)
        if len(fields) > 1
        else {"article": _instruction({**values, "output": ""})["article"]}
    )


def unread_prompt(source: Field, taken: str, values: Mapping[str, Any]) -> str | None:
    """A warning if another field was `taken` for the article of an instruction or a conversation."""
    columns = prompt_columns(tuple(values))
    unread = [columns[name] for name in ("instruction", *CONVERSATIONS) if name in columns]
    if source.name or not unread or source.rank(taken) == 0:
        return None
    return f"{taken!r} is taken as the article, and {unread[0]!r} is not read. To choose, pass {source.flag}"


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


def _by_plain_name(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Letter case does not count in the names of a layout."""
    renamed = {name: plain for plain, name in prompt_columns(tuple(values)).items() if name != plain}
    return {renamed.get(name, name): value for name, value in values.items()} if renamed else values


def _layout(fields: Sequence[Field], values: Mapping[str, Any]) -> str | None:
    """The field that shows an instruction or a conversation."""
    source, *targets = fields
    if source.name in CONVERSATIONS and source.name in values and targets and not targets[0].name:
        given = values[source.name]
        return source.name if isinstance(given, list) and given and isinstance(given[0], dict) else None
    if any(field.name for field in fields):
        return None
    if isinstance(values.get("instruction"), str | bytes) and (not targets or values.keys() & _ANSWERS):
        sources = source.candidates(values)
        return "instruction" if not sources or "input" in sources else None
    name = next(filter(values.__contains__, CONVERSATIONS), None)
    return name if name and targets and recognised(fields, values) < len(fields) else None


def _instruction(values: Mapping[str, Any]) -> Texts:
    """Alpaca's layout, and Dolly's. The article is the instruction, and then the input."""
    given = {name: text_of(values.get(name) or "", name) for name in ("instruction", "input", "context")}
    name = next(filter(values.__contains__, _ANSWERS))
    prompt, answer = "".join(f"{text}\n\n" for text in given.values() if text), text_of(values[name], name)
    article = prompt.removesuffix("\n\n") if "input" in values else prompt
    return {"article": article, "abstract": answer, TURNS: [prompt, answer]}


def _conversation(name: str, values: Mapping[str, Any]) -> Texts:
    """The last answer is the abstract, and all before it the article."""
    given = values[name]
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
    if values.get("system") and messages[0]["role"] != "system":  # ShareGPT keeps it beside the messages.
        messages.insert(0, {"role": "system", "content": text_of(values["system"], "system")})
    chat = _with_numbers([messages, _tools(values.get("tools"))])
    stored = [text_of(json.dumps(part, ensure_ascii=False, default=str), name) for part in chat]
    return {"article": "".join(turns[:-1]), "abstract": turns[-1], TURNS: turns, CHAT: stored}


def _tools(given: object) -> list[Any] | None:
    """Many files hold the list as JSON text."""
    if isinstance(given, str) and given:
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if given and not isinstance(given, list):
        raise BadRecordError("its field 'tools' is not a list", "Make it a list, or the JSON of one")
    return given if isinstance(given, list) and given else None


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
