"""Sends many prompts at once to the endpoint that the user named, and caches the usable answers."""

import contextlib
import json
import string
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from etils import epath

from psych_core.errors import InputError
from psych_core.files.reading import existing, read_text
from psych_core.files.writing import write_whole
from psych_core.llm.server import BadReply, Content, Endpoint, Server
from psych_core.runtime.cache import cache_folder, digest
from psych_core.runtime.progress import bar, say

T = TypeVar("T")
WRITTEN_BY = "model-written by "  # Stands before the model's name in a table's column `source`.
_FAILURES_IN_A_ROW = 8  # Of one kind, after which nothing more is sent.
_SAMPLING_TEMPERATURE = 0.7


class Answers(NamedTuple, Generic[T]):
    """Each request's value, or the kind of its failure."""

    values: dict[Any, T]
    failures: dict[Any, str]
    tokens_sent: int = 0  # As the server counted them.

    def summary(self) -> str:
        """The counts, for the user."""
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(self.failures.values()).most_common())
        counts = f"{len(self.values):,} answered, {len(self.failures):,} failed"
        tokens = f" {self.tokens_sent:,} tokens were sent." if self.tokens_sent else ""
        return (f"{counts} ({kinds})." if kinds else f"{counts}.") + tokens


def prompt(shipped: Path, endpoint: Endpoint, *names: str) -> Callable[..., str]:
    """Fills in the first of the named prompts that exists, the user's before the shipped one."""
    folders = [existing(endpoint.prompts, "prompts")] if endpoint.prompts else []
    paths = (folder / f"{name}.txt" for name in names for folder in (*folders, shipped))
    return string.Template(read_text(next(path for path in paths if path.is_file()), "utf-8")).safe_substitute


def json_object(reply: str) -> dict[str, Any]:
    """The first JSON object in a reply, which may be fenced or set in prose."""
    try:
        return dict(json.JSONDecoder(strict=False).raw_decode(reply, reply.index("{"))[0])
    except ValueError:
        raise BadReply("unreadable") from None


class Request(NamedTuple):
    """A prompt with the JSON schema of its reply. Requests with another `sample`, from 1 on, get other replies."""

    content: Content
    schema: dict[str, Any] | None = None
    sample: int = 0

    def options(self) -> dict[str, Any]:
        """Its part of the request's body."""
        options: dict[str, Any] = {"temperature": _SAMPLING_TEMPERATURE if self.sample else 0}
        if self.schema:
            named = {"name": "reply", "strict": True, "schema": self.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": named}
        return options


def ask(
    endpoint: Endpoint,
    requests: Mapping[Any, Callable[[], Request | Content]],
    parse: Callable[[str], T],
    note_owner: Callable[[Any, str], None] = lambda name, key: None,
) -> Answers[T]:
    """Sends the requests that the cache cannot answer, and returns every answer.

    Args:
        endpoint: The server and its model.
        requests: A function for each request, by any name. It is called when its turn comes, since a request may hold
            video frames.
        parse: Reads a reply, and raises `BadReply` for one that cannot be used.
        note_owner: Called with a request's name and its key in the cache, before its answer is stored.
    """
    server = Server(endpoint)
    address = server.address
    try:
        shared = {"max_tokens": endpoint.max_tokens, "extra_body": json_object(endpoint.extra_body)}
    except BadReply:
        raise InputError("extra_body must be a JSON object.") from None
    latest: deque[str] = deque(maxlen=_FAILURES_IN_A_ROW)  # How requests ended; empty for an answer.
    hopeless = threading.Event()

    def answer(name: Any, request: Request) -> T:
        options = shared | request.options()
        identity = [address.hostname, address.port, address.path, endpoint.model, options, request.content]
        path = epath.Path(cache_folder("answers")) / digest([*identity, request.sample] if request.sample else identity)
        note_owner(name, path.name)
        with contextlib.suppress(OSError, ValueError, BadReply):
            return parse(json.loads(path.read_bytes()))
        if hopeless.is_set():
            raise BadReply(f"not sent, after {_FAILURES_IN_A_ROW} in a row had failed alike")
        value = parse(reply := server.reply(request.content, options))
        write_whole(path, json.dumps(reply).encode())
        return value

    def outcome(name: Any) -> T | BadReply:
        made = requests[name]()
        try:
            value = answer(name, made if isinstance(made, Request) else Request(made))
        except BadReply as failure:
            latest.append(str(failure))
            if latest.count(str(failure)) == _FAILURES_IN_A_ROW:
                hopeless.set()
            return failure
        latest.append("")
        return value

    say(f"The data of {len(requests):,} requests goes to {address.hostname}, for the model {endpoint.model}.")
    with server.client, ThreadPoolExecutor(max(endpoint.concurrency, 1)) as threads:
        found = list(bar("Asking", "request", threads.map(outcome, requests), total=len(requests)))
    answers = dict(zip(requests, found, strict=True))
    failures = {name: str(value) for name, value in answers.items() if isinstance(value, BadReply)}
    values = {name: value for name, value in answers.items() if not isinstance(value, BadReply)}
    return Answers(values, failures, server.tokens_sent)
