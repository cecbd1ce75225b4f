"""One OpenAI-compatible server, as such servers really behave."""

import math
import os
import re
import threading
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from psych_core.errors import import_extra, require

Content = str | list[dict[str, Any]]

_ROOM_TO_THINK = 16_384  # Tokens.
_LONGEST_WAIT = 600.0  # Seconds that one request waits out a rate limit.
_NEVER_CUT = 1000  # Tokens that any context holds.
_PADDING = "\nThis line only checks that the server reads a whole prompt." * 20
_CHINESE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
# The options that some servers refuse, and how their refusals name them.
_REFUSALS = {
    "max_tokens": r"max_completion_tokens|unsupported.{0,20}max_tokens",
    "temperature": r"temperature",
    "response_format": r"response.format|schema",
}


class BadReply(Exception):
    """A request that gave nothing usable. The message is a kind of failure, and quotes neither prompt nor reply."""


@dataclass(frozen=True)
class Endpoint:
    """There is no default server or model. `key_variable` names the environment variable that holds the key."""

    url: str
    model: str
    key_variable: str = "MTSP_PMLF_API_KEY"
    concurrency: int = 4
    timeout: float = 120.0
    retries: int = 3
    max_tokens: int = 1024
    extra_body: str = "{}"
    prompts: str = ""  # A folder whose files replace the shipped prompts of the same name.


class Server:
    """Sends prompts from several threads. What one request learns of the server serves the later ones."""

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
        """The model's words, without its thinking. Raises `BadReply`."""
        thinks = self._thinks
        response = self._complete(content, options | {"max_tokens": options["max_tokens"] + _ROOM_TO_THINK * thinks})
        try:
            ending, message = response.choices[0].finish_reason, response.choices[0].message
            text = re.sub(r"(?s)^.*</think>|<think>.*", "", str(message.content or "")).strip()
        except (AttributeError, IndexError, TypeError):
            raise BadReply("unreadable") from None
        self._check_all_was_read(content, options, _tokens_read(response))
        if ending == "length" and not text and not thinks:  # A reasoning model spent the budget before it answered.
            self._thinks = True
            return self.reply(content, options)
        if ending in ("length", "content_filter") or not text:
            raise BadReply({"length": "cut off", "content_filter": "blocked"}.get(ending, "empty"))
        return text

    def _complete(self, content: Content, options: dict[str, Any]) -> Any:
        openai, waited = self._openai, 0.0
        while True:
            sent = {name: value for name, value in options.items() if name not in self._refused}
            if "max_tokens" not in sent:
                sent["max_completion_tokens"] = options["max_tokens"]
            try:
                messages = [{"role": "user", "content": content}]
                response = self.client.chat.completions.create(model=self._model, messages=messages, **sent)
            except openai.APIStatusError as error:
                reason = self._reason(error, content)
                is_rate_limit = error.status_code == 429 and error.code != "insufficient_quota"
                if is_rate_limit and waited + (wait := _wait(error, waited)) <= _LONGEST_WAIT:
                    time.sleep(wait)
                    waited += max(wait, 10)
                elif refused := _refused(error, reason) & sent.keys():
                    self._refused |= refused
                else:
                    raise BadReply(f"HTTP {error.status_code}: {reason}".removesuffix(": ")) from None
            except openai.APIConnectionError as error:
                raise BadReply("timed out" if isinstance(error, openai.APITimeoutError) else "no connection") from None
            except (openai.OpenAIError, ValueError):
                raise BadReply("unreadable") from None
            else:
                with self._counting:
                    self.tokens_sent += _tokens_read(response)
                return response

    def _check_all_was_read(self, content: Content, options: dict[str, Any], read: int) -> None:
        """Ollama cuts a prompt down to its context, or half of it, and says nothing.

        A count of tokens that looks like that is put to the test: a longer prompt must give a higher one.
        """
        if not isinstance(content, str) or not read:
            return
        fewest = len(_CHINESE.findall(content)) // 2 + len(_CHINESE.sub("", content).split())
        is_a_context_size = read > _NEVER_CUT and abs(read - 2 ** round(math.log2(read))) <= 16
        if is_a_context_size or fewest > max(read, _NEVER_CUT):
            longer = self._complete(content + _PADDING, options | {"max_tokens": 16})
            if _tokens_read(longer) <= read + 16:
                raise BadReply("cut short by the server, whose context is too small (in Ollama: OLLAMA_CONTEXT_LENGTH)")

    def _reason(self, error: Any, content: Content) -> str:
        """The server's own words, up to where they repeat the prompt's."""
        body = error.body.get("message") or error.body.get("detail") if isinstance(error.body, dict) else error.body
        reason = " ".join(body.split())[:300] if isinstance(body, str) else ""
        reason = reason.replace(self._key, "***") if self._key else reason
        prompt = content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)
        for start in range(len(reason) - 4):
            piece = reason[start : start + (5 if _CHINESE.match(reason, start) else 20)]
            if (len(piece) == 20 or _CHINESE.match(piece)) and piece in prompt:
                return reason[:start] + "…"
        return reason


def _tokens_read(response: Any) -> int:
    count = getattr(getattr(response, "usage", None), "prompt_tokens", None)
    return count if isinstance(count, int) and count > 0 else 0


def _refused(error: Any, reason: str) -> set[str]:
    if error.status_code not in (400, 422):
        return set()
    named = {name for name, pattern in _REFUSALS.items() if re.search(pattern, reason, re.IGNORECASE)}
    return named | ({error.param} & _REFUSALS.keys() if str(error.code).startswith("unsupported") else set())


def _wait(error: Any, waited: float) -> float:
    """The seconds that the server asks for, or else as long again as has been waited."""
    for header, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := error.response.headers.get(header, "")):
            return float(value) * unit
    return min(max(waited, 5), 60)
