"""A conversation as its model's chat template writes it, cut where the assistant starts and stops."""

import hashlib
import json
import re
import warnings
from collections.abc import Callable
from datetime import date
from typing import Any, NoReturn

import numpy as np

from tfpipe.errors import ConfigError, import_extra
from tfpipe.fields import BadRecordError
from tfpipe.text.encoders.encoder import Ids
from tfpipe.text.encoders.hugging_face import SECRET, HuggingFace

Chat = dict[str, Any]  # "messages", and maybe "tools"

_FIX = "Mend the conversation, or give Instruct another chat_template, or False"
_TODAY = date(2024, 7, 26)  # Llama's own default. The real date would give a resumed run other batches.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")
_QUOTED = re.compile(rf"{SECRET}q(\d+)q")
_END_OF_TURN = re.compile(rf"\s*{SECRET}x\d+x")


class ChatTemplate:
    """`source` is Jinja, which runs in a sandbox, with the names that `transformers` gives it."""

    def __init__(self, source: str, tokenizer: HuggingFace) -> None:
        self._tokenizer, self._specials = tokenizer, sorted(tokenizer.secret_names, key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, self._specials)) or "(?!)")
        self._secret_ids = np.concatenate([[], *tokenizer([*tokenizer.secret_names.values()])])
        self._tokens = {name: text for name, text in tokenizer.settings.items() if name.endswith("_token")}
        self._template, self._writes_calls = _compiled(source), "tool_calls" in source
        self.digest = hashlib.sha256(repr((source, sorted(self._tokens.items()))).encode()).hexdigest()[:16]

    def turns(self, chat: Chat) -> list[Ids]:
        """The ids of the whole conversation, as a prompt and its answer in turn, and then what follows.

        An answer is a message of the assistant, with the special token that ends it.
        """
        chat = _each_text(self._quoted, chat)
        text, cuts = self._render(chat), [0]
        for number, message in enumerate(chat["messages"]):
            if message["role"] == "assistant" and message.get("weight") != 0:
                if message.get("tool_calls") and not (self._writes_calls or message["content"]):
                    warning = "The chat template does not write tool_calls, so some answers are empty."
                    warnings.warn(warning, stacklevel=1)
                cuts += [max(cut, cuts[-1]) for cut in self._span(chat, number, text)]
        if cuts[-1] == cuts[-2]:
            raise BadRecordError("the chat template leaves out its last answer", _FIX)
        (ids,) = self._tokenizer([text])
        return np.split(ids, [self._tokens_before(cut, text, ids) for cut in cuts[1:]])

    def _span(self, chat: Chat, number: int, text: str) -> tuple[int, int]:
        """Templates may trim, move or rewrite a message. So its place is what changes when it is replaced."""
        messages = [*chat["messages"]]
        messages[number] = {"role": "assistant", "content": "\uffff"}
        ours, other = map(_characters, (text, self._render(chat | {"messages": messages})))
        start = _shared(ours, other)
        end = len(text) - _shared(ours[start:][::-1], other[start:][::-1])
        closing = _END_OF_TURN.match(text, end)
        return start, closing.end() if closing else end

    def _tokens_before(self, cut: int, text: str, ids: Ids) -> int:
        """Tokenising begins afresh at each special token, so only the text since the last one is needed."""
        start = max(text.rfind(SECRET, 0, cut), 0)
        earlier = text.count(SECRET, 0, start)
        first = np.flatnonzero(np.isin(ids, self._secret_ids))[earlier] if start else 0
        return int(first) + _shared(self._tokenizer([text[start:cut]])[0], ids[first:])

    def _quoted(self, text: str) -> str:
        """Hides the special tokens that a user's text spells, so that only the template's become ids."""
        return self._special.sub(lambda match: f"{SECRET}q{self._specials.index(match[0])}q", text)

    def _render(self, chat: Chat) -> str:
        try:
            text = self._template.render({"tools": None} | chat, add_generation_prompt=False, **self._tokens)
        except Exception as error:  # It is a program, and can fail in any way.
            raise BadRecordError(f"the chat template refuses it ({error!s:.200})", _FIX) from None
        text = self._special.sub(lambda match: self._tokenizer.secret_names[match[0]], text)
        return _QUOTED.sub(lambda match: self._specials[int(match[1])], text)


def _compiled(source: str) -> Any:
    sandbox = import_extra("jinja2.sandbox", "hf", "A chat template")
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    environment.globals |= {"raise_exception": _refuse, "strftime_now": _TODAY.strftime}
    # `{% generation %}` marks the answers for `transformers`. They are found without it.
    source = _GENERATION_TAG.sub(lambda match: match[1] + ("endif" if match[2] else "if true"), source)
    try:
        return environment.from_string(source)
    except import_extra("jinja2", "hf", "A chat template").TemplateSyntaxError as error:
        raise ConfigError(f"The chat template is not valid Jinja (line {error.lineno}: {error}).") from None


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _each_text(function: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {function(key): _each_text(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(function, item) for item in value]
    return function(value) if isinstance(value, str) else value


def _characters(text: str) -> Ids:
    return np.frombuffer(text.encode("utf-32-le"), "<i4")


def _shared(first: Ids, second: Ids) -> int:
    """The length of their common start."""
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())
