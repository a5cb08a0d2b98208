"""A conversation in the ids of its model's chat template, cut where the assistant starts and stops."""

import hashlib
import itertools
import re
from contextlib import suppress
from functools import cached_property

import numpy as np

from tfpipe.files.fields import BadRecordError
from tfpipe.pairs.conversation import Conversation, said
from tfpipe.pretrained.chat_writer import FIX, GENERATION_MARK, ChatWriter
from tfpipe.text.encoders.encoder import Ids
from tfpipe.text.encoders.hugging_face import SECRET, HuggingFace

Span = tuple[int, int]

# In the place of an answer: no text starts as it does, and its digits outlast any escaping.
_DIGITS = str(int(SECRET, 16))
_STAND_IN = f"\uffff{_DIGITS}"
_LONGEST_MARKER = 48
_SPECIAL = re.compile(rf"{SECRET}x\d+x")
_MARKER = re.compile(rf"{_SPECIAL.pattern}|<[^<>\s]+>")
_PIECE = re.compile(rf"\s*({_MARKER.pattern}|\S)")


class ChatTemplate:
    """`source` is Jinja."""

    def __init__(self, source: str, tokenizer: HuggingFace) -> None:
        self._tokenizer, self._writer = tokenizer, ChatWriter(source, tokenizer)
        self._secret_ids = np.concatenate([[], *tokenizer([*tokenizer.secret_names.values()])])
        tokens = sorted(self._writer.tokens.items())
        self.digest = hashlib.sha256(repr((source, tokens)).encode()).hexdigest()[:16]

    def turns(self, conversation: Conversation) -> list[Ids]:
        """The ids of the whole conversation, as a prompt and its answer in turn, and then what follows."""
        parts = self._writer(conversation).split(GENERATION_MARK)
        text = "".join(parts)
        spans = self._marked(conversation, parts) if parts[1:] else self._found(conversation, text)
        if not spans or spans[-1][0] == spans[-1][1]:
            raise BadRecordError("the chat template leaves out its last answer", FIX)
        self._writer.require_whole(conversation)

        last = text[slice(*spans[-1])].rstrip()
        can_stop = SECRET in last[-_LONGEST_MARKER:] or any(map(_SPECIAL.fullmatch, self._ending))
        text = text if can_stop else text[: spans[-1][1]]
        (ids,) = self._tokenizer([text])
        cuts = itertools.accumulate((cut for span in spans for cut in span), max)
        turns = np.split(ids, [self._tokens_before(cut, text, ids) for cut in cuts])
        turns[-2] = turns[-2] if can_stop else np.append(turns[-2], self._tokenizer.eod_id)
        return turns

    def _marked(self, conversation: Conversation, parts: list[str]) -> list[Span]:
        """What `{% generation %}` marks, less the answers that are not trained on."""
        edges = list(itertools.accumulate(map(len, parts)))
        spans = [span for span in zip(edges[::2], edges[1::2], strict=False) if span[0] < span[1]]
        for number, message in enumerate(conversation.messages):
            if message["role"] == "assistant" and message.get("weight") == 0:
                start, end = self._span(conversation, number, "".join(parts))
                spans = [span for span in spans if span[1] <= start or end <= span[0]]
        return spans

    def _found(self, conversation: Conversation, text: str) -> list[Span]:
        """An answer runs from the end of the generation prompt to the token that ends its turn."""
        spans, answers, previous = [], set(conversation.answers), 0
        for number, message in enumerate(conversation.messages):
            if message["role"] == "assistant":
                start, end = self._span(conversation, number, text)
                if self._opening and (at := text.rfind(self._opening, previous, start)) >= 0:
                    start = at + len(self._opening)
                if not self._ending and number < max(answers) and (opener := _SPECIAL.match(text, end)):
                    end = opener.end()  # With no token to end a turn, a model stops by opening the next.
                spans += [(start, end)] if number in answers else []
                previous = end
        return spans

    def _span(self, conversation: Conversation, number: int, text: str) -> Span:
        """Templates may trim, move or rewrite a message. So its place is what changes when it is replaced."""
        if any(message["role"] == "tool" for message in conversation.messages[number + 1 : number + 2]):
            return self._span_of_call(conversation, number, text)
        other = self._write(conversation.with_message(number, said("assistant", _STAND_IN)))
        before, is_written, after = other.rpartition(_DIGITS)
        if not is_written:
            return len(text), len(text)
        start, rest = _shared_text(text, before), after[self._closing(after) :]
        return start, len(text) - _shared(_characters(text[start:])[::-1], _characters(rest)[::-1])

    def _span_of_call(self, conversation: Conversation, number: int, text: str) -> Span:
        """Its results cannot be written without it. It ends as it would if nothing followed it."""
        messages, tools = conversation.messages, conversation.tools
        alone = Conversation(messages[: number + 1], tools)
        start, end = self._span(alone, number, written := self._write(alone))
        if text.startswith(written[:end]):
            return start, end
        later = itertools.dropwhile(lambda message: message["role"] == "tool", messages[number + 1 :])
        other = Conversation([*messages[:number], said("assistant", _STAND_IN), *later], tools)
        stop = (_MARKER.findall(written, start, end) or [written[start:end]])[-1]
        start = _shared_text(text, self._write(other))
        if (end := text.find(stop, start)) < 0:
            raise BadRecordError("it is not clear where this chat template ends a tool call", FIX)
        return start, end + len(stop)

    def _closing(self, after: str) -> int:
        """How much of the text after an answer ends its turn. The last turn may end in another marker."""
        end = 0
        for piece, usual in zip(_PIECE.finditer(after), self._ending, strict=False):
            if piece[1] != usual and (end or not _MARKER.fullmatch(piece[1])):
                break
            end = piece.end()
        return end

    @cached_property
    def _opening(self) -> str:
        """The generation prompt."""
        with suppress(BadRecordError):
            question = Conversation([said("user", "a")])
            prompted = self._write(question, prompts=True)
            return prompted[_shared_text(prompted, self._write(question)) :]
        return ""

    @cached_property
    def _ending(self) -> list[str]:
        """The markers and characters after a last answer, as far as the end token."""
        with suppress(BadRecordError):
            text = self._write(Conversation([said("user", "a"), said("assistant", _STAND_IN)]))
            (before, _, after), end = text.partition(_STAND_IN), f"{SECRET}x{self._tokenizer.eod_id}x"
            header, pieces = _PIECE.findall(before), _PIECE.findall("".join(after.partition(end)[:2]))
            while pieces[1:] and pieces[-1:] == header[-1:]:  # Some always add the generation prompt.
                del pieces[-1], header[-1]
            return pieces
        return []

    def _write(self, conversation: Conversation, prompts: bool = False) -> str:
        return self._writer(conversation, prompts).replace(GENERATION_MARK, "")

    def _tokens_before(self, cut: int, text: str, ids: Ids) -> int:
        """Tokenising begins afresh at each special token, so only the text since the last one is needed."""
        start = max(text.rfind(SECRET, 0, cut), 0)
        earlier = text.count(SECRET, 0, start)
        first = np.flatnonzero(np.isin(ids, self._secret_ids))[earlier] if start else 0
        return int(first) + _shared(self._tokenizer([text[start:cut]])[0], ids[first:])


def _shared_text(first: str, second: str) -> int:
    """The length of their common start, which does not end inside a marker."""
    length = _shared(_characters(first), _characters(second))
    for marker in _MARKER.finditer(first, max(0, length - _LONGEST_MARKER), length + _LONGEST_MARKER):
        if marker.start() < length < marker.end():
            return marker.start()
    return length


def _characters(text: str) -> Ids:
    return np.frombuffer(text.encode("utf-32-le"), "<i4")


def _shared(first: Ids, second: Ids) -> int:
    """The length of their common start."""
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())
