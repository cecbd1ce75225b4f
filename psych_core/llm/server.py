"""Sends prompts to one OpenAI-compatible server, and adapts to the options and limits that it turns out to have."""

import math
import os
import re
import threading
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from psych_core.errors import import_extra, require

Content = str | list[dict[str, Any]]

_ROOM_TO_THINK = 16_384  # A reasoning model gets this many more tokens for its reply.
# Unless the server says how long to wait, the `openai` client backs off to 6 to 8 seconds between tries. This many
# retries then take about two minutes, which outlasts a limit on the requests or tokens in a minute.
_RATE_LIMIT_RETRIES = 20
_NEVER_CUT = 1000  # Every model's context holds at least this many tokens.
_PADDING = "\nThis line only checks that the server reads a whole prompt." * 20
_CHINESE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
# Some servers refuse these options. Each pattern matches the way that a refusal names the option.
_REFUSALS = {
    "max_tokens": r"max_completion_tokens|unsupported.{0,20}max_tokens",
    "temperature": r"temperature",
    "response_format": r"response.format|schema",
}


class BadReply(Exception):
    """Raised when a request gives no usable reply.

    The message names the kind of failure, and quotes neither the prompt nor the reply.
    """


@dataclass(frozen=True)
class Endpoint:
    """The server and model to send prompts to, and how to send them. There is no default server or model.

    Attributes:
        url: The server's base URL, such as `http://HOST:PORT/v1`.
        model: The name of the model that the server serves.
        key_variable: The name of the environment variable that holds the API key.
        concurrency: How many requests are sent at once.
        timeout: The seconds to wait for a reply.
        retries: How often a request is retried after a time-out, a lost connection, a server error or a rate limit. A
            rate limit that outlasts these gets further retries.
        max_tokens: The most tokens that a reply may have.
        extra_body: A JSON object whose entries are added to every request.
        prompts: A folder whose files replace the shipped prompts of the same name.
    """

    url: str
    model: str
    key_variable: str = "MTSP_PMLF_API_KEY"
    concurrency: int = 4
    timeout: float = 120.0
    retries: int = 3
    max_tokens: int = 1024
    extra_body: str = "{}"
    prompts: str = ""


class Server:
    """Sends prompts to an endpoint, from any number of threads.

    Once a request shows that the server refuses an option, or that the model reasons first, later requests adapt.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._openai = import_extra("openai", "llm")
        self.address = urlsplit(endpoint.url)
        is_url = self.address.scheme in ("http", "https") and self.address.hostname
        require(is_url, "endpoint: give a URL such as http://HOST:PORT/v1.")
        require(endpoint.model, "model: name the model that the endpoint serves.")
        self._model = endpoint.model
        self._key = os.environ.get(endpoint.key_variable)
        self.client = self._openai.OpenAI(
            base_url=endpoint.url,
            api_key=self._key or "none",
            timeout=endpoint.timeout,
            max_retries=endpoint.retries,
            # Neither a redirect nor a proxy may take the data to a host that the user did not name.
            http_client=self._openai.DefaultHttpxClient(follow_redirects=False, trust_env=False),
        )
        self._refused: set[str] = set()
        self._thinks = False
        self._counting = threading.Lock()
        self.tokens_sent = 0

    def reply(self, content: Content, options: dict[str, Any]) -> str:
        """Returns the model's reply to a prompt, without its reasoning. Raises `BadReply` if it cannot be used."""
        thinks = self._thinks
        response = self._complete(content, options | {"max_tokens": options["max_tokens"] + _ROOM_TO_THINK * thinks})
        try:
            finish_reason, message = response.choices[0].finish_reason, response.choices[0].message
            text = re.sub(r"(?s)^.*</think>|<think>.*", "", str(message.content or "")).strip()
        except (AttributeError, IndexError, TypeError):
            raise BadReply("unreadable") from None
        self._check_all_was_read(content, options, _tokens_read(response))
        if (
            finish_reason == "length" and not text and not thinks
        ):  # A reasoning model spent the budget before it answered.
            self._thinks = True
            return self.reply(content, options)
        if finish_reason in ("length", "content_filter") or not text:
            raise BadReply({"length": "cut off", "content_filter": "blocked"}.get(finish_reason, "empty"))
        return text

    def _complete(self, content: Content, options: dict[str, Any]) -> Any:
        """Returns the server's response to a prompt, sending it again without any option that the server refuses."""
        openai = self._openai
        while True:
            sent = {name: value for name, value in options.items() if name not in self._refused}
            if "max_tokens" not in sent:
                sent["max_completion_tokens"] = options["max_tokens"]
            try:
                response = self._send(content, sent)
            except openai.APIStatusError as error:
                reason = self._reason(error, content)
                refused = _refused_options(error, reason) & sent.keys()
                if not refused:
                    raise BadReply(f"HTTP {error.status_code}: {reason}".removesuffix(": ")) from None
                self._refused |= refused
            except openai.APIConnectionError as error:
                raise BadReply("timed out" if isinstance(error, openai.APITimeoutError) else "no connection") from None
            except (openai.OpenAIError, ValueError):
                raise BadReply("unreadable") from None
            else:
                with self._counting:
                    self.tokens_sent += _tokens_read(response)
                return response

    def _send(self, content: Content, options: dict[str, Any]) -> Any:
        """Sends one prompt, and gives the client more retries if the usual ones end in a rate limit.

        The client has one count of retries for every kind of failure. A high count from the start would also delay the
        report of an exhausted quota or of a server that is down.
        """
        request = {"model": self._model, "messages": [{"role": "user", "content": content}], **options}
        try:
            return self.client.chat.completions.create(**request)
        except self._openai.RateLimitError as error:
            if error.code == "insufficient_quota":
                raise
        return self.client.with_options(max_retries=_RATE_LIMIT_RETRIES).chat.completions.create(**request)

    def _check_all_was_read(self, content: Content, options: dict[str, Any], tokens_read: int) -> None:
        """Raises `BadReply` if the server read only part of the prompt.

        Ollama silently cuts a prompt down to its context size, or to half of it. If the server's count of tokens is
        near a power of two or too low for the text, a longer prompt is sent, which must give a higher count.
        """
        if not isinstance(content, str) or not tokens_read:
            return
        fewest_tokens = len(_CHINESE.findall(content)) // 2 + len(_CHINESE.sub("", content).split())
        is_a_context_size = tokens_read > _NEVER_CUT and abs(tokens_read - 2 ** round(math.log2(tokens_read))) <= 16
        if is_a_context_size or fewest_tokens > max(tokens_read, _NEVER_CUT):
            longer = self._complete(content + _PADDING, options | {"max_tokens": 16})
            if _tokens_read(longer) <= tokens_read + 16:
                raise BadReply("cut short by the server, whose context is too small (in Ollama: OLLAMA_CONTEXT_LENGTH)")

    def _reason(self, error: Any, content: Content) -> str:
        """Returns the server's error message, with the API key hidden, and cut off where it quotes the prompt."""
        body = error.body
        if isinstance(body, dict):
            body = body.get("message") or body.get("detail")
        reason = " ".join(body.split())[:300] if isinstance(body, str) else ""
        reason = reason.replace(self._key, "***") if self._key else reason
        prompt = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)
        for start in range(len(reason) - 4):
            piece = reason[start : start + (5 if _CHINESE.match(reason, start) else 20)]
            if (len(piece) == 20 or _CHINESE.match(piece)) and piece in prompt:
                return reason[:start] + "…"
        return reason


def _tokens_read(response: Any) -> int:
    """Returns the number of prompt tokens that the server reports, or 0 if it reports none."""
    count = getattr(getattr(response, "usage", None), "prompt_tokens", None)
    return count if isinstance(count, int) and count > 0 else 0


def _refused_options(error: Any, reason: str) -> set[str]:
    """Returns the names of the request options that an HTTP 400 or 422 error complains about."""
    if error.status_code not in (400, 422):
        return set()
    named = {name for name, pattern in _REFUSALS.items() if re.search(pattern, reason, re.IGNORECASE)}
    if str(error.code).startswith("unsupported"):
        named |= {error.param} & _REFUSALS.keys()
    return named
