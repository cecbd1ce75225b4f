"""Sends many prompts at once to the endpoint that the user named, and caches the usable answers."""

import contextlib
import json
import string
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from etils import epath

from psych_core.errors import InputError
from psych_core.files.reading import existing, read_text
from psych_core.files.writing import write_whole
from psych_core.llm.server import BadReply, Content, Endpoint, RefusedPrompt, Server
from psych_core.llm.thinking import without_thinking
from psych_core.runtime.cache import cache_folder, digest
from psych_core.runtime.progress import bar, say

T = TypeVar("T")
WRITTEN_BY = "model-written by "  # This precedes the model's name in a table's `source` column.
_FAILURES_IN_A_ROW = 8  # After this many failures of the same kind, no more requests are sent.
_SAMPLING_TEMPERATURE = 0.7
_SEVERAL_ANSWERS = "with several different answers"


class Answers(NamedTuple, Generic[T]):
    """The results of a set of requests.

    Attributes:
        values: The parsed answer of each request that succeeded, by the request's name.
        failures: The kind of failure of each other request, by its name.
        tokens_sent: The number of prompt tokens, as the server counted them.
    """

    values: dict[Any, T]
    failures: dict[Any, str]
    tokens_sent: int = 0

    def summary(self) -> str:
        """Returns a line for the user with the counts of answers, of each kind of failure and of tokens sent."""
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(self.failures.values()).most_common())
        counts = f"{len(self.values):,} answered, {len(self.failures):,} failed"
        tokens = f" {self.tokens_sent:,} tokens were sent." if self.tokens_sent else ""
        return (f"{counts} ({kinds})." if kinds else f"{counts}.") + tokens


def prompt(shipped: Path, endpoint: Endpoint, *names: str) -> Callable[..., str]:
    """Returns a function that fills in a prompt template from keyword arguments.

    The template is the first of `names` that has a file. The user's folder of prompts is searched before `shipped`.
    """
    folders = [existing(endpoint.prompts, "prompts")] if endpoint.prompts else []
    paths = (folder / f"{name}.txt" for name in names for folder in (*folders, shipped))
    return string.Template(read_text(next(path for path in paths if path.is_file()), "utf-8")).safe_substitute


def one_answer(reply: str, read: Callable[[dict[str, Any]], T]) -> T:
    """Returns the one valid answer among the JSON objects of a reply, which may lie in a code fence or in prose.

    The model's thinking is removed first. An object that is not valid, such as an echoed template, is passed over, and
    an answer that is repeated counts once.

    Args:
        reply: What the model wrote.
        read: Turns an object into an answer that `==` can compare, and raises `BadReply` if the object is not valid.

    Raises:
        BadReply: If there are several different answers, or none. With none, it gives the longest object's fault.
    """
    answers: list[T] = []
    faults = [(0, "unreadable")]
    for text in _object_texts(without_thinking(reply)):
        try:
            answer = read(_decoded(text))
        except BadReply as fault:
            faults.append((len(text), str(fault)))
            continue
        if answer not in answers:
            answers.append(answer)
    if len(answers) > 1:
        raise BadReply(_SEVERAL_ANSWERS)
    if not answers:
        raise BadReply(max(faults)[1])
    return answers[0]


def _object_texts(reply: str) -> Iterator[str]:
    """Yields the text of each outermost JSON object in a reply. A broken one is given as far as it can be read."""
    decoder = json.JSONDecoder(strict=False)
    start = reply.find("{")
    while start >= 0:
        try:
            end = decoder.raw_decode(reply, start)[1]
        except json.JSONDecodeError as error:
            end = max(error.pos, start + 1)
        except (ValueError, RecursionError):  # A model that loops can write an endless number or endless brackets.
            end = len(reply)
        yield reply[start:end]
        start = reply.find("{", end)


def _decoded(text: str) -> dict[str, Any]:
    """Decodes a JSON object. Raises `BadReply` if it is broken, or gives one key two different values."""

    def unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        first_values = dict(reversed(pairs))
        if first_values != dict(pairs):
            raise BadReply(_SEVERAL_ANSWERS)
        return dict(pairs)

    try:
        return dict(json.loads(text, strict=False, object_pairs_hook=unambiguous))
    except (ValueError, RecursionError):
        raise BadReply("unreadable") from None


class Request(NamedTuple):
    """A prompt to send to the language model.

    Attributes:
        content: The prompt, as text or as the parts of a chat message.
        schema: The JSON schema that the reply should follow, if any.
        sample: 0 asks for the reply at temperature 0. Each number from 1 on asks for a separately sampled reply.
    """

    content: Content
    schema: dict[str, Any] | None = None
    sample: int = 0

    def options(self) -> dict[str, Any]:
        """Returns the temperature and the response format for the body of this request."""
        options: dict[str, Any] = {"temperature": _SAMPLING_TEMPERATURE if self.sample else 0}
        if self.schema:
            named_schema = {"name": "reply", "strict": True, "schema": self.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": named_schema}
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
    shared_options = {"max_tokens": endpoint.max_tokens, "extra_body": _extra_body(endpoint)}
    latest_failures: deque[str] = deque(maxlen=_FAILURES_IN_A_ROW)  # Holds each failure's kind, or "" for an answer.
    gave_up = threading.Event()

    def answer(name: Any, request: Request) -> T:
        options = shared_options | request.options()
        identity = [address.hostname, address.port, address.path, endpoint.model, options, request.content]
        if request.sample:
            identity.append(request.sample)
        path = epath.Path(cache_folder("answers")) / digest(identity)
        note_owner(name, path.name)
        with contextlib.suppress(OSError, ValueError, BadReply):
            return parse(_cached_answer(path))
        if gave_up.is_set():
            raise BadReply(f"not sent, after {_FAILURES_IN_A_ROW} in a row had failed alike")
        reply = server.reply(request.content, options)
        value = parse(reply)
        write_whole(path, json.dumps(reply).encode())
        return value

    def outcome(name: Any) -> T | BadReply:
        request_or_content = requests[name]()
        try:
            value = answer(
                name, request_or_content if isinstance(request_or_content, Request) else Request(request_or_content)
            )
        except RefusedPrompt as failure:
            return failure  # In a corpus that is sorted by severity, a filter refuses many prompts in a row.
        except BadReply as failure:
            latest_failures.append(str(failure))
            if latest_failures.count(str(failure)) == _FAILURES_IN_A_ROW:
                gave_up.set()
            return failure
        latest_failures.append("")
        return value

    say(f"The data of {len(requests):,} requests goes to {address.hostname}, for the model {endpoint.model}.")
    with server.client, ThreadPoolExecutor(max(endpoint.concurrency, 1)) as threads:
        outcomes = list(bar("Asking", "request", threads.map(outcome, requests), total=len(requests)))
    answers = dict(zip(requests, outcomes, strict=True))
    failures = {name: str(value) for name, value in answers.items() if isinstance(value, BadReply)}
    values = {name: value for name, value in answers.items() if not isinstance(value, BadReply)}
    return Answers(values, failures, server.tokens_sent)


def _extra_body(endpoint: Endpoint) -> dict[str, Any]:
    """Returns the entries that the user adds to every request."""
    try:
        return _decoded(next(_object_texts(endpoint.extra_body), ""))
    except BadReply:
        raise InputError("extra_body must be a JSON object.") from None


def _cached_answer(path: epath.Path) -> str:
    """Returns a cached reply without its thinking, which an earlier release may have stored with it.

    Raises `BadReply` if nothing is left, or if what was stored is Python's print of a list of a message's parts.
    """
    answer = without_thinking(json.loads(path.read_bytes()))
    if not answer or answer.startswith("[{'"):
        raise BadReply("unreadable")
    return answer
