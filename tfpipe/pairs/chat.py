"""The layouts in which instructions and conversations are saved."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NoReturn

from tfpipe.files.fields import (
    BadRecordError,
    Field,
    Texts,
    UnclearFieldsError,
    plain_name,
    recognised,
    text_of,
)
from tfpipe.files.kept import with_numbers
from tfpipe.pairs.conversation import Conversation, Message, as_list, said
from tfpipe.pairs.fields import TURNS

Values = Mapping[str, Any]

CONVERSATIONS = ("messages", "conversations")
_PROMPTS = ("prompt", "input", "inputs", "instruction", "question", "query")
_REPLIES = ("output", "response", "completion", "assistant")
_ANSWERS = ("output", "response", "completion", "summary", "target", "answer")
_SYSTEMS = ("system", "system_prompt", "system_message")
_SIGNS = ("instruction", "prompt", "chosen", "history", "tools", *CONVERSATIONS, *_SYSTEMS)
_BESIDE = ("input", "context", "functions", "rejected", "label", "kto_tag")


def layout_of(fields: Sequence[Field], values: Values) -> Callable[[], Texts] | None:
    """Returns what reads the record, unless it is just two texts. `TURNS` has each prompt and its answer."""
    if not (prompt_columns(tuple(values)) or "completion" in values or any(field.name for field in fields)):
        return None
    values = _by_plain_name(values)
    source, *targets = fields
    is_instruction = isinstance(values.get("instruction"), str | bytes) and not source.name
    if is_instruction and (sources := source.candidates(values)):
        is_instruction = "input" in map(plain_name, sources)
    if not targets:
        return (lambda: {"article": _alpaca_prompt(values)[1]}) if is_instruction else None
    target = targets[0]
    if target.key != "abstract":
        return None

    prompt = _first(values, source.candidates(values) if source.name else (*CONVERSATIONS, "prompt"))
    answer = _first(values, target.candidates(values) if target.name else ("completion",))
    names_a_chat = source.name and prompt and is_conversation(values[prompt])
    if not target.name and values.keys() >= {"chosen", "rejected"}:
        if not names_a_chat or _awaits_an_answer(values[prompt or ""]):
            return partial(_refuse_preference, "chosen")
    elif not target.name and not names_a_chat and _verdict(values) is not None:
        return partial(_refuse_preference, _first(values, (*_ANSWERS, *CONVERSATIONS)))
    if answer and (is_conversation(values[answer]) or (prompt and _awaits_an_answer(values[prompt]))):
        return partial(_completed, prompt, answer, values)
    if is_instruction and (name := answer if target.name else _first(values, _ANSWERS)):
        return partial(_instruction, name, values) if plain_name(name) in (*_ANSWERS, "chosen") else None
    if not prompt or target.name:
        return None
    if source.name:
        return partial(_whole, prompt, values) if is_conversation(values[prompt]) else None
    is_whole = prompt in CONVERSATIONS and recognised(fields, values) < len(fields)
    return partial(_whole, prompt, values) if is_whole else None


def with_what_is_beside(texts: Texts, names: Mapping[str, str], values: Values) -> Texts:
    """Makes a conversation of a prompt and its answer, if they have a system prompt or the like."""
    if "abstract" not in texts or TURNS in texts:
        return texts
    if plain_name(names["article"]) not in _PROMPTS and plain_name(names["abstract"]) not in _REPLIES:
        return texts
    values = _by_plain_name(values)
    if not _has_context(values):
        return texts
    return texts | _exchange(texts["article"], texts["abstract"], values) | {"article": texts["article"]}


def has_an_answer(values: Values) -> bool:
    """Whether a record has a prompt, and what should be said to it."""
    names = {plain_name(str(name)) for name in values}
    is_pair = names & set(_PROMPTS) and names & {*_ANSWERS, "chosen", "outputs", "targets"}
    return bool(is_pair or names & set(CONVERSATIONS)) and "text" not in names


@lru_cache(maxsize=64)
def prompt_columns(names: tuple[str, ...]) -> dict[str, str]:
    """Those of a record's names that an instruction or a conversation may need, by their plain names."""
    plain = {plain_name(str(name)): name for name in names}
    if plain.keys().isdisjoint(_SIGNS):
        return {}
    return {name: plain[name] for name in (*_SIGNS, *_ANSWERS, *_BESIDE) if name in plain}


def require_no_unread_prompt(source: Field, taken: str, values: Values) -> None:
    """Refuses to guess another field for the article of an instruction or a conversation."""
    columns = prompt_columns(tuple(values))
    unread = [columns[name] for name in ("instruction", *CONVERSATIONS) if name in columns]
    if unread and not source.name and source.rank(taken) != 0:
        cause = f"it is not clear whether {taken!r} or {unread[0]!r} holds the article"
        named = f", as in {source.flag} {unread[0]}" if unread[0] in CONVERSATIONS else ""
        raise UnclearFieldsError(cause, f"Pass {source.flag} NAME{named}")


def is_conversation(value: object) -> bool:
    """Whether it is a message, or a list of them."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and not first.keys().isdisjoint(("role", "from", "value"))


def _by_plain_name(values: Values) -> Values:
    """Letter case does not count in the names of a layout."""
    renamed = {plain: values[name] for plain, name in prompt_columns(tuple(values)).items() if name != plain}
    return {**values, **renamed} if renamed else values


def _first(values: Values, names: Sequence[str]) -> str | None:
    return next(filter(values.__contains__, names), None)


def _awaits_an_answer(value: Any) -> bool:
    if not (isinstance(value, list) and is_conversation(value) and isinstance(value[-1], dict)):
        return False
    return Conversation.parse(value[-1:]).messages[0]["role"] != "assistant"


def _verdict(values: Values) -> bool | None:
    """KTO's data says whether an answer is a good one. A number may well be a class."""
    label = str(values.get("kto_tag", values.get("label"))).lower()
    has_layout = values.keys() >= {"prompt", "completion"} or _first(values, ("instruction", *CONVERSATIONS))
    return {"true": True, "false": False}.get(label) if has_layout else None


def _refuse_preference(good: str | None) -> NoReturn:
    raise UnclearFieldsError(
        "it is preference data, which has bad answers as well as good ones",
        f"To train on the good ones, pass --target-field {good}",
    )


def _alpaca_prompt(values: Values) -> tuple[str, str]:
    """Returns the instruction and then the input, as a prompt and as an article."""
    given = {name: values.get(name) for name in ("instruction", "input", "context")}
    # pandas has NaN for an empty cell.
    parts = (
        text_of(it, name)
        for name, it in given.items()
        if it and not (isinstance(it, float) and math.isnan(it))
    )
    prompt = "".join(f"{part}\n\n" for part in parts)
    return prompt, prompt.removesuffix("\n\n")


def _instruction(name: str, values: Values) -> Texts:
    """Alpaca's layout, and Dolly's."""
    (prompt, article), answer = _alpaca_prompt(values), text_of(values[name], name)
    if _has_context(values):
        return _exchange(article, answer, values)
    return {"article": article, "abstract": answer, TURNS: [prompt, answer]}


def _has_context(values: Values) -> bool:
    has_lists = any(_is_filled_list(values.get(name)) for name in ("history", "tools", "functions"))
    return has_lists or bool(_system(values)) or _verdict(values) is False


def _is_filled_list(value: object) -> bool:
    """Of lists or objects, or the JSON of one. A column of prose may have the same name."""
    if isinstance(value, str):
        return bool(re.match(r"\s*\[\s*[\[{]", value))
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | tuple | dict)


def _exchange(prompt: str, answer: str, values: Values) -> Texts:
    """`history` has the earlier turns, as messages or as pairs."""
    history = as_list(values["history"], "history") if _is_filled_list(values.get("history")) else []
    messages = []
    for item in (*history, (prompt, answer)):
        if isinstance(item, dict):
            messages.append(with_numbers(item))
        elif isinstance(item, list | tuple) and len(item) == 2:
            messages += [said("user", item[0]), said("assistant", item[1])]
        else:
            raise BadRecordError(
                "its field 'history' is not a list of pairs", "Give [prompt, answer] for each"
            )
    return _record(messages, values)


def _whole(name: str, values: Values) -> Texts:
    if not isinstance(values[name], list) and not _is_filled_list(values[name]):
        raise _not_messages(name)
    values = {**values, name: as_list(values[name], name)}
    return _record(_messages(name, "user", values), values)


def _completed(prompt: str | None, answer: str, values: Values) -> Texts:
    """The loss is on the completion alone. One that starts with the user's turn has its prompt in it."""
    completion = Conversation.parse(_messages(answer, "assistant", values)).messages
    if prompt is None or completion[0]["role"] != "assistant":
        return _record(completion, values)
    asked = Conversation.parse(_messages(prompt, "user", values)).messages
    return _record([message | {"weight": 0} for message in asked] + completion, values)


def _messages(name: str, role: str, values: Values) -> list[Any]:
    """A bare text is one message of that role."""
    given = values[name]
    if not isinstance(given, list | dict):
        return [said(role, text_of(given, name))]
    messages = given if isinstance(given, list) else [given]
    if not all(isinstance(message, dict) for message in messages):
        raise _not_messages(name)
    return [
        {key: it if isinstance(it, str) else with_numbers(it) for key, it in each.items()}
        for each in messages
    ]


def _not_messages(name: str) -> BadRecordError:
    fix = 'Give each message a "role" and a "content"'
    return BadRecordError(f"its field {name!r} is not a list of objects", fix)


def _system(values: Values) -> Any:
    """Its text or its parts, or None."""
    return next((it for it in map(values.get, _SYSTEMS) if isinstance(it, str | bytes | list) and it), None)


def _record(messages: list[Any], values: Values) -> Texts:
    conversation = Conversation.parse(messages, with_numbers(values.get("tools") or values.get("functions")))
    turns: list[Message] = conversation.messages
    if all(message["role"] != "assistant" for message in turns):
        raise BadRecordError('it has no message with the role "assistant"', "Add the answer")
    own = turns[:1] if turns[0]["role"] == "system" else []
    if (system := _system(values)) and not any(message["content"] for message in own):
        turns = Conversation.parse([said("system", system)]).messages + turns[len(own) :]
    if _verdict(values) is False:
        turns = [message | {"weight": 0} for message in turns]
    tools = conversation.tools
    if tools and not values.get("tools"):
        tools = [{"type": "function", "function": function} for function in tools]
    return Conversation(turns, tools).as_record()
