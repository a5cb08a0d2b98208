"""Making a conversation fit a row, with its system prompt, its role markers and its last answer whole."""

import bisect
from collections.abc import Callable

from tfpipe.pairs.conversation import Conversation


def shortened(
    conversation: Conversation, size: Callable[[Conversation], int], room: int
) -> Conversation | None:
    """Drops the oldest exchanges, and then the end of the user's text. None if that is not enough."""
    starts = conversation.exchanges
    if not starts:
        return None
    first = bisect.bisect_left(
        starts, True, 1, key=lambda start: size(conversation.starting_at(start)) <= room
    )
    if first < len(starts):
        return conversation.starting_at(starts[first])

    last = conversation.starting_at(starts[-1])
    asked = [number for number in range(last.answers[-1]) if last.messages[number]["role"] == "user"]
    number = max(asked, key=lambda number: len(last.messages[number]["content"]))
    text = last.messages[number]["content"]

    def cut(length: int) -> Conversation:
        return last.with_message(number, last.messages[number] | {"content": text[:length]})

    instruction = text.find(last.joint) if last.joint else 1  # Alpaca's comes before a blank line.
    length = _longest(lambda length: size(cut(length)), room, max(instruction, 1), len(text))
    return None if length is None else cut(length)


def _longest(size: Callable[[int], int], room: int, low: int, high: int) -> int | None:
    """The length that fills the room. Tokens grow evenly with text, so a good guess beats halving."""
    below, above = size(low), size(high)
    if below > room:
        return None
    if above <= room:
        return high
    while high - low > 1 and below < room:
        share = min(max((room + 0.5 - below) / (above - below), 1 / 16), 15 / 16)
        guess = low + max(1, int(share * (high - low)))
        if (found := size(guess)) <= room:
            low, below = guess, found
        else:
            high, above = guess, found
    return low
