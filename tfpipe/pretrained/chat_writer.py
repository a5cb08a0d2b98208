"""A conversation as a chat template writes it, with each special token under its secret name."""

import itertools
import json
import re
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from tfpipe.core.errors import ConfigError, import_extra
from tfpipe.files.fields import BadRecordError
from tfpipe.files.kept import map_nested
from tfpipe.pairs.conversation import Conversation, Message, said
from tfpipe.text.encoders.hugging_face import SECRET, HuggingFace

FIX = "Mend the conversation, or give Instruct another chat_template, or False"
GENERATION_MARK = f"{SECRET}g"

_VALUE = f"{SECRET}v"
_QUOTED = re.compile(rf"{SECRET}q(\d+)q")
_PARTS = {"system": "a system prompt", "developer": "a system prompt", "tool": "the results of tools"}
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")

_TODAY = date(2024, 7, 26)  # Llama's own default. The real date would give a resumed run other batches.


class _Dialect(NamedTuple):
    """How a template wants a message. Those for images too want a list of parts."""

    has_parts: bool = False
    has_null_content: bool = False
    has_arguments_as_text: bool = False


class ChatWriter:
    def __init__(self, source: str, tokenizer: HuggingFace) -> None:
        self._source, self._template = source, compiled(source, GENERATION_MARK)
        self._secret_names, self._specials = tokenizer.secret_names, sorted(tokenizer.secret_names, key=len)
        self._special = re.compile("|".join(map(re.escape, reversed(self._specials))) or "(?!)")
        self.tokens = {name: text for name, text in tokenizer.settings.items() if name.endswith("_token")}

    def __call__(self, conversation: Conversation, prompts: bool = False) -> str:
        """`prompts` adds the generation prompt."""
        return self._write(conversation, self._dialect, prompts)

    def require_whole(self, conversation: Conversation) -> None:
        """Templates pass over what they do not know. So each such part is tagged, and looked for."""
        parts: list[str] = []

        def tag(part: str) -> str:
            parts.append(part)
            return f"{SECRET}t{len(parts)}t"

        def tagged(message: Message) -> Message:
            if "tool_calls" in message:
                calls = [_changed(call, name=tag("tool calls")) for call in message["tool_calls"]]
                return message | {"tool_calls": calls}
            is_in_doubt = message["role"] in _PARTS and message["content"].strip()
            return message | {"content": tag(_PARTS[message["role"]])} if is_in_doubt else message

        messages = list(map(tagged, conversation.messages[: conversation.answers[-1] + 1]))
        text = self(Conversation(messages, conversation.tools)) if parts else ""
        lost = [part for number, part in enumerate(parts, 1) if f"{SECRET}t{number}t" not in text]
        if lost:
            where = (
                "" if lost.count(lost[0]) == parts.count(lost[0]) else " in all the places that it has them"
            )
            raise BadRecordError(f"this chat template cannot write {lost[0]}{where}", FIX)

    @cached_property
    def _dialect(self) -> _Dialect:
        """The first in which texts come out, and if it can be, a call: not as Python would print them."""
        call = {"id": "call00001", "name": "f", "arguments": {"key": _VALUE}}
        question = said("user", _VALUE)
        answers = [said("assistant", "") | {"tool_calls": [call]}, said("assistant", _VALUE)]
        dialects = list(itertools.starmap(_Dialect, itertools.product((False, True), repeat=3)))
        for answer, dialect in itertools.product(answers, dialects):
            with suppress(BadRecordError):
                text = self._write(Conversation([question, answer]), dialect)
                if text.count(_VALUE) > 1 and f"': '{_VALUE}" not in text:
                    return dialect
        return _Dialect()

    def _write(self, conversation: Conversation, dialect: _Dialect, prompts: bool = False) -> str:
        messages = [self._as_wanted(message, dialect) for message in conversation.messages]
        given = map_nested(self._quoted, {"messages": messages, "tools": conversation.tools})
        try:
            text = self._template.render(given, add_generation_prompt=prompts, **self.tokens)
        except Exception as error:  # It is a program, and can fail in any way.
            raise BadRecordError(f"the chat template refuses it ({error!s:.200})", FIX) from None
        text = self._special.sub(lambda match: self._secret_names[match[0]], text)
        return _QUOTED.sub(lambda match: self._specials[int(match[1])], text)

    def _as_wanted(self, message: Message, dialect: _Dialect) -> Message:
        if message["role"] == "developer" and "developer" not in self._source:
            message = message | {"role": "system"}
        if dialect.has_parts and message["content"]:
            message = message | {"content": [{"type": "text", "text": message["content"]}]}
        if not (calls := message.get("tool_calls")):
            return message
        if "function" in self._source:
            calls = list(map(_nested, calls))
        if dialect.has_arguments_as_text:
            texts = [
                json.dumps(call.get("function", call)["arguments"], ensure_ascii=False) for call in calls
            ]
            calls = [_changed(call, arguments=text) for call, text in zip(calls, texts, strict=True)]
        content = None if dialect.has_null_content and not message["content"] else message["content"]
        return message | {"content": content, "tool_calls": calls}

    def _quoted(self, value: Any) -> Any:
        """Hides the special tokens that a user's text spells, so that only the template's become ids."""
        if not isinstance(value, str):
            return value
        return self._special.sub(lambda match: f"{SECRET}q{self._specials.index(match[0])}q", value)


def _nested(call: dict[str, Any]) -> dict[str, Any]:
    """OpenAI's form."""
    if "function" in call:
        return call | {"type": call.get("type", "function")}
    function = {name: call[name] for name in ("name", "arguments")}
    return {"type": "function", "function": function} | {key: call[key] for key in call.keys() & {"id"}}


def _changed(call: dict[str, Any], **changes: object) -> dict[str, Any]:
    return call | ({"function": call["function"] | changes} if "function" in call else changes)


def compiled(source: str, mark: str) -> Any:
    """The template will write `mark` before and after the content of each `{% generation %}`."""
    sandbox = import_extra("jinja2.sandbox", "hf", "A chat template")
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters |= {"tojson": _to_json, "marked": lambda text: f"{mark}{text}{mark}"}
    environment.globals |= {"raise_exception": _refuse, "strftime_now": _TODAY.strftime}
    source = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endfilter" if tag[2] else "filter marked"), source)
    try:
        return environment.from_string(source)
    except import_extra("jinja2", "hf", "A chat template").TemplateSyntaxError as error:
        raise ConfigError(f"The chat template is not valid Jinja (line {error.lineno}: {error}).") from None


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
