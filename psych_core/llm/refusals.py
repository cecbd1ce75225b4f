"""Reads what a server's error says: which option it refuses, which limit was reached, or that a filter stepped in."""

import json
import re
from typing import Any

CHINESE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
# Some servers refuse these options. Each pattern matches the way that a refusal names the option.
_OPTIONS = {
    "max_tokens": r"max_completion_tokens|unsupported.{0,20}max_tokens",
    "temperature": r"temperature",
    "response_format": r"response.format|schema",
}
_TOO_MANY_TOKENS = r"context.(length|size|window)|max_model_len|tokens'? is too large"
_RAN_OUT = r"output limit was reached"
_FILTERED = r"content.?filter|content.?(management.)?policy"


def reason(error: Any, prompt: str, key: str | None) -> str:
    """Returns the server's error message, with the API key hidden, and cut off where it quotes the prompt."""
    body = error.body
    if isinstance(body, dict):
        body = body.get("message") or body.get("detail")
    message = " ".join(body.split())[:300] if isinstance(body, str) else ""
    message = message.replace(key, "***") if key else message
    for start in range(len(message) - 4):
        piece = message[start : start + (5 if CHINESE.match(message, start) else 20)]
        if (len(piece) == 20 or CHINESE.match(piece)) and piece in prompt:
            return message[:start] + "…"
    return message


def refused_options(error: Any, message: str) -> set[str]:
    """Returns the names of the request options that an HTTP 400 or 422 error complains about."""
    if error.status_code not in (400, 422):
        return set()
    named = {name for name, pattern in _OPTIONS.items() if re.search(pattern, message, re.IGNORECASE)}
    if str(error.code).startswith("unsupported"):
        named |= {error.param} & _OPTIONS.keys()
    return named


def is_too_many_tokens(error: Any, message: str) -> bool:
    """Tells whether the prompt and the longest reply that was asked for are more than the model can hold."""
    return _says(_TOO_MANY_TOKENS, error, message)


def ran_out_of_tokens(error: Any, message: str) -> bool:
    """Tells whether a reasoning model spent all its tokens before it answered, which OpenAI may report as an error."""
    return _says(_RAN_OUT, error, message)


def is_filtered(error: Any, message: str) -> bool:
    """Tells whether a content filter refused the prompt."""
    return _says(_FILTERED, error, message)


def filtered_topics(error: Any) -> list[str]:
    """Returns the topics for which Azure's content filter refused a prompt, such as `self_harm`."""
    return sorted(set(re.findall(r'"(\w{1,30})": \{[^{}]*"filtered": true', json.dumps(error.body))))


def _says(pattern: str, error: Any, message: str) -> bool:
    """Tells whether an error refuses the request itself, and has `pattern` in its code or its message."""
    return error.status_code in (400, 422) and bool(re.search(pattern, f"{error.code} {message}", re.IGNORECASE))
