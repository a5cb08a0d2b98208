"""A conversation in the one form that templates see, whatever layout it was saved in."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from tfpipe.files.fields import BadRecordError, Texts, text_of
from tfpipe.pairs.fields import CHAT, TURNS

Message = dict[str, Any]

_SPELLINGS_OF_ROLES = {
    "system": "system",
    "developer": "developer",
    "user": "user human prompter",
    "assistant": "assistant gpt chatgpt bing bard model bot ai function_call tool_call",
    "tool": "tool function observation ipython function_response tool_response",
}
_ROLES = {spelling: role for role, all in _SPELLINGS_OF_ROLES.items() for spelling in all.split()}
_SYSTEM_ROLES = ("system", "developer")
_TRAINED_IF = (
    "weight",
    "loss",
    "loss_mask",
    "loss_weight",
    "step_loss_mask",
    "train",
    "train_on_turn",
    "training",
    "trainable",
)
# Each flag that says whether an answer is trained on, and its value if it is.
_LOSS_FLAGS = {"masked": False} | dict.fromkeys(_TRAINED_IF, True)
_TRUTHS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
_ROLE_AT_LINE_START = re.compile(r"(?:^|\n)(system|user|assistant|tool): ")


@dataclass(frozen=True)
class Conversation:
    """Messages, and the tools that they may call.

    Attributes:
        messages: Each has a `role`, and its `content` as text. An assistant's may have `tool_calls`, whose
            arguments are objects, and has `weight` 0 if it is not trained on.
        joint: If it is a bare prompt and its answer, the text between them.
    """

    messages: list[Message]
    tools: list[Any] | None = None
    joint: str | None = None

    @classmethod
    def parse(cls, messages: list[Mapping[str, Any]], tools: object = None) -> Self:
        """From messages in any of the usual spellings."""
        return cls(list(map(_message, messages)), as_list(tools, "tools") or None)

    @classmethod
    def of(cls, record: Texts) -> Self:
        """From any record of a source. A pair of texts is a question and its answer."""
        if CHAT in record:
            return cls.parse(*map(json.loads, record[CHAT]))
        prompt, answer, *_ = turns = record.get(TURNS) or (record["article"], record["abstract"])
        if TURNS in record and prompt.endswith("assistant: "):  # Prepared format 2 has only the lines.
            _, *parts = _ROLE_AT_LINE_START.split("".join(turns))
            return cls([said(role, text) for role, text in zip(parts[::2], parts[1::2], strict=True)])
        joint = "\n\n" if TURNS in record and prompt else ""
        return cls([said("user", prompt.removesuffix(joint)), said("assistant", answer)], joint=joint)

    def as_record(self) -> Texts:
        """The last answer is the abstract, and all before it the article."""
        turns = self.turns() or [self.messages[0]["content"], ""]
        chat = [text_of(_as_json(part), "messages") for part in (self.messages, self.tools)]
        return {"article": "".join(turns[:-1]), "abstract": turns[-1], TURNS: turns, CHAT: chat}

    @property
    def answers(self) -> list[int]:
        """The numbers of the messages that are trained on."""
        return [
            number
            for number, message in enumerate(self.messages)
            if message["role"] == "assistant" and message.get("weight") != 0
        ]

    @property
    def exchanges(self) -> list[int]:
        """The numbers of the messages with which the user takes the floor, up to the last answer."""
        roles = [None, *(message["role"] for message in self.messages[: self.answers[-1]])]
        return [at for at, role in enumerate(roles[1:]) if role == "user" and roles[at] != "user"]

    def turns(self) -> list[str]:
        """A prompt and its answer in turn, as they are written where there is no template."""
        if self.joint is not None:
            return [self.messages[0]["content"] + self.joint, self.messages[1]["content"]]
        turns, answers = list[str](), set(self.answers)
        prompt = f"tools: {_as_json(self.tools)}\n" if self.tools else ""
        for number, message in enumerate(self.messages):
            text = message["content"] + (_as_json(message["tool_calls"]) if "tool_calls" in message else "")
            prompt += f"{message['role']}: "
            if number in answers:
                turns += [prompt, text]
            prompt = "\n" if number in answers else f"{prompt}{text}\n"
        return turns

    def with_message(self, number: int, message: Message) -> Self:
        return replace(self, messages=[*self.messages[:number], message, *self.messages[number + 1 :]])

    def starting_at(self, number: int) -> Self:
        """Without the messages before that one, apart from the system's."""
        system = [message for message in self.messages[:number] if message["role"] in _SYSTEM_ROLES]
        return replace(self, messages=system + self.messages[number:])


def said(role: str, content: object) -> Message:
    return {"role": role, "content": content}


def as_list(given: object, name: str) -> list[Any]:
    """Many files hold a list as JSON text."""
    value = _parsed(given) or []
    if not isinstance(value, list | tuple):
        raise BadRecordError(f"its field {name!r} is not a list", "Make it a list, or the JSON of one")
    return list(value)


def _truth_of(value: object) -> bool | None:
    """None unless it is a usual spelling of yes or no."""
    return _TRUTHS.get(str(value).strip().lower())


def _message(given: Mapping[str, Any]) -> Message:
    rest = {name: value for name, value in given.items() if value is not None}
    spelling = text_of(rest.pop("role", rest.pop("from", None)), "role").strip().lower()
    if spelling not in _ROLES:
        fix = "Make it system, user, assistant or tool"
        raise BadRecordError(f"a message has the unknown role {spelling!r:.40}", fix)
    role, content = _ROLES[spelling], rest.pop("content", rest.pop("value", None))
    calls = as_list(rest.pop("tool_calls", None), "tool_calls")
    if spelling.endswith("_call"):
        rest["function_call"], content = content, None
    if called := _parsed(rest.pop("function_call", None)):
        calls += [
            {"type": "function", "function": it} for it in (called if type(called) is list else [called])
        ]
    is_trained = role != "assistant" or _is_trained(rest)
    message = {name: value for name, value in rest.items() if name not in _LOSS_FLAGS}
    message = said(role, "" if calls and content is None else _text(content, role)) | message
    if calls:
        message["tool_calls"] = list(map(_call, calls))
    return message if is_trained else message | {"weight": 0}


def _is_trained(message: Message) -> bool:
    if _truth_of(message.get("mask")) is not None:
        raise BadRecordError(
            "it is not clear whether an answer's 'mask' hides it", "Call it masked, or loss_mask"
        )
    flags = {name: _truth_of(message[name]) for name in _LOSS_FLAGS if name in message}
    for name, flag in flags.items():
        if flag is None:
            fix = "Give 1 to train on it, or 0 to leave it out"
            raise BadRecordError(f"an answer's {name!r} is {message[name]!r:.40}", fix)
    return all(flag == _LOSS_FLAGS[name] for name, flag in flags.items())


def _text(content: object, role: str) -> str:
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not all(isinstance(part, str) or _is_text_part(part) for part in parts):
        return _as_json(content)
    return "".join(map(_text_of_part, parts))


def _is_text_part(part: object) -> bool:
    if not isinstance(part, dict) or part.get("type", "text") not in ("text", "input_text", "output_text"):
        return False
    return "text" in part or ("type" in part and not part.keys().isdisjoint(("value", "content")))


def _text_of_part(part: Any) -> str:
    if _is_text_part(part):
        part = part.get("text", part.get("value", part.get("content")))
    elif isinstance(part, dict):
        what = f"of type {part['type']!r:.40}" if "type" in part else f"with the keys {list(part)!r:.60}"
        raise BadRecordError(f"a message has a part {what}, which is not text", "Remove that part")
    return text_of(part, "content")


def _call(call: Any) -> Any:
    """Its arguments become an object: a template would encode their text again."""
    if not isinstance(call, dict) or not isinstance(call.get("function", call), dict):
        raise BadRecordError(f"the tool call {call!r:.60} is not an object", "Give its name and arguments")
    if "function" in call:
        return call | {"function": _call(call["function"])}
    arguments = _parsed(call.get("arguments", call.get("parameters"))) or {}
    if isinstance(arguments, str) or not isinstance(call.get("name"), str):
        raise BadRecordError(f"the tool call {call!r:.80} lacks a name, or JSON arguments", "Mend it")
    return {name: value for name, value in call.items() if name != "parameters"} | {"arguments": arguments}


def _parsed(value: object) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
