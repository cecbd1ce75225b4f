"""Sends prompts to one OpenAI-compatible server, and adapts to the options and limits that it turns out to have."""

import math
import os
import threading
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from psych_core.errors import import_extra, require
from psych_core.llm import refusals
from psych_core.llm.connection import open_client, why_no_connection
from psych_core.llm.refusals import CHINESE
from psych_core.llm.thinking import answer_in, shows_thinking

Content = str | list[dict[str, Any]]

_ROOM_TO_THINK = 16_384  # A reasoning model gets this many more tokens for its reply.
# Unless the server says how long to wait, the `openai` client backs off to 6 to 8 seconds between tries. This many
# retries then take about two minutes, which outlasts a limit on the requests or tokens in a minute.
_RATE_LIMIT_RETRIES = 20
_NEVER_CUT = 1000  # Every model's context holds at least this many tokens.
_PADDING = "\nThis line only checks that the server reads a whole prompt." * 20
_ONE_TOKEN = " the"
_PROBE_TOKENS = 16  # A request that only tests the size of the context asks for a reply of this many tokens.
_FILTERED = "blocked by the server's content filter"
_SMALL_CONTEXT = "whose context is too small (in Ollama: OLLAMA_CONTEXT_LENGTH)"


class BadReply(Exception):
    """Raised when a request gives no usable reply.

    The message names the kind of failure, and quotes neither the prompt nor the reply.
    """


class RefusedPrompt(BadReply):
    """Raised when the server refuses one prompt for its words or its length, which says nothing of the next one."""


class _RanOut(BadReply):
    """Raised when the server reports by an error that the model spent all its tokens on reasoning."""


@dataclass(frozen=True)
class Endpoint:
    """The server and model to send prompts to, and how to send them. There is no default server or model.

    Attributes:
        url: The server's base URL, such as `http://HOST:PORT/v1`. It may end in a query, as Azure's does.
        model: The name of the model that the server serves.
        key_variable: The name of the environment variable that holds the API key.
        concurrency: How many requests are sent at once.
        timeout: The seconds to wait for a reply. If requests turn out to wait for each other, each gets this long.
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
        self._endpoint = endpoint
        self._key = os.environ.get(endpoint.key_variable)
        self.client = open_client(self._openai, self.address, self._key, endpoint.timeout, endpoint.retries)
        self._refused: set[str] = set()
        self._thinks = False
        self._queues = False
        self._counting = threading.Lock()
        self._responses = 0
        self._most_tokens_read = _NEVER_CUT
        self.tokens_sent = 0

    def reply(self, content: Content, options: dict[str, Any]) -> str:
        """Returns the model's reply to a prompt, without its reasoning. Raises `BadReply` if it cannot be used."""
        return self._reply(content, options, self._thinks)

    def _reply(self, content: Content, options: dict[str, Any], with_room: bool) -> str:
        """Asks for a reply, and once more with room to think if the model may have run out of tokens in reasoning."""
        budget = options["max_tokens"] + _ROOM_TO_THINK * with_room
        try:
            response = self._complete(content, options | {"max_tokens": budget})
        except _RanOut:
            if with_room:
                raise
            self._thinks = True
            return self._reply(content, options, with_room=True)
        try:
            finish_reason, text = response.choices[0].finish_reason, answer_in(response.choices[0].message)
            has_thought = shows_thinking(response)
        except (AttributeError, IndexError, TypeError):
            raise BadReply("unreadable") from None
        if finish_reason == "content_filter":
            raise RefusedPrompt("blocked")
        self._check_all_was_read(content, options, _count(response, "prompt_tokens"))
        if finish_reason == "length":
            is_reasoning = has_thought or not text
            self._thinks |= is_reasoning
            # Thinking without its opening tag looks like any other text, so only a lowered limit is final.
            is_final = not is_reasoning and options["max_tokens"] < Endpoint.max_tokens
            if with_room or is_final:
                raise BadReply("cut off")
            return self._reply(content, options, with_room=True)
        self._thinks |= with_room and has_thought
        if not text:
            raise BadReply("all thinking and no answer" if has_thought else "empty")
        self._check_nothing_was_dropped(response, options)
        return text

    def _complete(self, content: Content, options: dict[str, Any]) -> Any:
        """Returns the server's response to a prompt, sending it again without any option that the server refuses."""
        openai = self._openai
        has_limit = True
        while True:
            sent = {name: value for name, value in options.items() if name not in {"max_tokens", *self._refused}}
            if has_limit:
                sent["max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"] = options["max_tokens"]
            try:
                response = self._send_in_turn(content, sent)
            except openai.APIStatusError as error:
                message = refusals.reason(error, _words_of(content), self._key)
                if refusals.is_too_many_tokens(error, message):
                    if not has_limit:
                        raise RefusedPrompt("too long for the server's context (in vLLM: --max-model-len)") from None
                    has_limit = False  # The reply may then fill what is left of the context, which is less.
                    continue
                refused = refusals.refused_options(error, message) & sent.keys()
                if not refused:
                    raise _failure(error, message) from None
                self._refused |= refused
            except openai.APITimeoutError:
                raise BadReply("timed out") from None
            except openai.APIConnectionError as error:
                raise BadReply(why_no_connection(error)) from None
            except (openai.OpenAIError, ValueError):
                raise BadReply("unreadable") from None
            else:
                with self._counting:
                    self._responses += 1
                    self.tokens_sent += _count(response, "prompt_tokens")
                    self._most_tokens_read = max(self._most_tokens_read, _count(response, "prompt_tokens"))
                return response

    def _send_in_turn(self, content: Content, options: dict[str, Any]) -> Any:
        """Sends one prompt, and waits longer if the server turns out to answer one request at a time, as Ollama does.

        The sign of that is a request that times out while others are answered.
        """
        if not self._queues:
            responses_before = self._responses
            try:
                return self._send(content, options)
            except self._openai.APITimeoutError:
                if self._responses == responses_before:
                    raise
                self._queues = True
        return self._send(content, options | {"timeout": self._endpoint.timeout * self._endpoint.concurrency})

    def _send(self, content: Content, options: dict[str, Any]) -> Any:
        """Sends one prompt, and gives the client more retries if the usual ones end in a rate limit.

        The client has one count of retries for every kind of failure. A high count from the start would also delay the
        report of an exhausted quota or of a server that is down.
        """
        request = {"model": self._endpoint.model, "messages": [{"role": "user", "content": content}], **options}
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
        fewest_tokens = len(CHINESE.findall(content)) // 2 + len(CHINESE.sub("", content).split())
        is_a_context_size = tokens_read > _NEVER_CUT and abs(tokens_read - 2 ** round(math.log2(tokens_read))) <= 16
        may_be_cut = is_a_context_size or fewest_tokens > max(tokens_read, _NEVER_CUT)
        if may_be_cut and self._cuts(content + _PADDING, options, tokens_read + 17):
            raise BadReply(f"cut short by the server, {_SMALL_CONTEXT}")

    def _check_nothing_was_dropped(self, response: Any, options: dict[str, Any]) -> None:
        """Raises `BadReply` if the prompt and the reply together did not fit in the server's context.

        Ollama then drops the start of the prompt while it writes, and reports nothing. Unless the server has already
        read a prompt of that many tokens, it is sent one, which consists of a single repeated word.
        """
        read, written = _count(response, "prompt_tokens"), _count(response, "completion_tokens")
        if not (read and written) or read + written <= self._most_tokens_read:
            return
        if self._cuts(_ONE_TOKEN * (read + written), options, read + written):
            raise BadReply(f"partly forgotten during the reply by the server, {_SMALL_CONTEXT}")

    def _cuts(self, probe: str, options: dict[str, Any], least_tokens: int) -> bool:
        """Tells whether the server silently reads less than `least_tokens` of a prompt that has at least so many.

        A server that refuses the prompt, or reports by an error that its reply ran out, has not cut it silently.
        """
        try:
            response = self._complete(probe, options | {"max_tokens": _PROBE_TOKENS})
        except BadReply as failure:
            if isinstance(failure, _RanOut | RefusedPrompt) or str(failure).startswith("HTTP 400"):
                return False
            raise
        return _count(response, "prompt_tokens") < least_tokens


def _count(response: Any, name: str) -> int:
    """Returns one of the counts of tokens that the server reports, or 0 if it reports none."""
    count = getattr(getattr(response, "usage", None), name, None)
    return count if isinstance(count, int) and count > 0 else 0


def _words_of(content: Content) -> str:
    """Returns the text of a prompt, without its pictures."""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def _failure(error: Any, message: str) -> BadReply:
    """Returns the failure that names the cause of an HTTP error."""
    if refusals.ran_out_of_tokens(error, message):
        return _RanOut("cut off")
    if refusals.is_filtered(error, message):
        topics = " and ".join(refusals.filtered_topics(error))
        return RefusedPrompt(f"{_FILTERED} for {topics}" if topics else _FILTERED)
    return BadReply(f"HTTP {error.status_code}: {message}".removesuffix(": "))
