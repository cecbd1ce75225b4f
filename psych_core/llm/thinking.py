"""Separates a reasoning model's thinking from its answer."""

import re
from typing import Any

# The brackets match only in capitals, since an answer may quote a transcriber's note such as "[think]".
_OPENING = re.compile(r"<think(?:ing)?>|\[THINK\]")
_CLOSING = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_REASONING_FIELDS = ("reasoning", "reasoning_content")


def without_thinking(text: str) -> str:
    """Returns what follows the last closing tag of thinking, up to any thinking that was never closed.

    The opening tag may be absent, since some chat templates put it at the end of the prompt.
    """
    after_thinking = _CLOSING.split(text)[-1]
    return _OPENING.split(after_thinking)[0].strip()


def answer_in(message: Any) -> str:
    """Returns the answer in a chat message. Its reasoning fields, and parts that are not text, are never read."""
    return without_thinking(_text_of(message.content))


def shows_thinking(response: Any) -> bool:
    """Tells whether a chat completion has thinking in a tag, in a part, in a field or in its count of tokens."""
    message = response.choices[0].message
    text = _text_of(message.content)
    parts = message.content if isinstance(message.content, list) else []
    token_details = getattr(response.usage, "completion_tokens_details", None)
    return (
        without_thinking(text) != text.strip()
        or not all(map(_is_text, parts))
        or any(getattr(message, field, None) for field in _REASONING_FIELDS)
        or bool(getattr(token_details, "reasoning_tokens", None))
    )


def _text_of(content: Any) -> str:
    """Returns a message's content, or the text parts of one that is a list. Raises `TypeError` for anything else."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if _is_text(part))
    if not isinstance(content, str | None):
        raise TypeError("A message's content must be a text or a list of parts.")
    return content or ""


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and "text" in part
