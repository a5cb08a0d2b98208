"""Conversations, as pairs of a prompt and an answer."""

from tfpipe.sources.fields import TURNS, BadRecordError, Texts, text_of

MESSAGES = "messages"

_FIX = 'Give each message a "role" and a "content"'


def chat_texts(messages: object) -> Texts:
    """The last answer is the abstract, and all before it the article. `TURNS` has each prompt and answer."""
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise BadRecordError(f"its field {MESSAGES!r} is not a list of objects", _FIX)
    turns, prompt = list[str](), ""
    for message in messages:
        role, content = text_of(message.get("role"), "role"), _content(message.get("content"))
        prompt += f"{role}: "
        if role.lower() == "assistant":
            turns, prompt = [*turns, prompt, content], "\n"
        else:
            prompt += f"{content}\n"
    if not turns:
        raise BadRecordError('it has no message with the role "assistant"', "Add the answer")
    return {"article": "".join(turns[:-1]), "abstract": turns[-1], TURNS: turns}


def _content(content: object) -> str:
    if isinstance(content, list):
        return "".join(
            text_of(part.get("text") if isinstance(part, dict) else part, "content") for part in content
        )
    return text_of(content, "content")
