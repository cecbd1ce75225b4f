"""Sends many prompts at once to the endpoint that the user named, and caches the usable answers."""

import contextlib
import json
import os
import re
import string
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlsplit

from etils import epath

from psych_core.data.files import existing, read_text
from psych_core.errors import InputError, import_extra, require
from psych_core.runs.outputs import write_whole
from psych_core.runtime.cache import cache_folder, digest
from psych_core.runtime.progress import bar, say

T = TypeVar("T")
Content = str | list[dict[str, Any]]


class BadReply(Exception):
    """A request that gave nothing usable. The message is a kind of failure, and never quotes the reply."""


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


class Answers(NamedTuple, Generic[T]):
    """Each request's value, or the kind of its failure."""

    values: dict[Any, T]
    failures: dict[Any, str]

    def summary(self) -> str:
        """The counts, for the user."""
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(self.failures.values()).most_common())
        counts = f"{len(self.values):,} answered, {len(self.failures):,} failed"
        return f"{counts} ({kinds})." if kinds else f"{counts}."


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


def ask(endpoint: Endpoint, requests: Mapping[Any, Callable[[], Content]], parse: Callable[[str], T]) -> Answers[T]:
    """Each request is made when its turn comes, since one may hold video frames. `parse` raises `BadReply`."""
    openai, address = import_extra("openai", "llm"), urlsplit(endpoint.url)
    require(
        address.scheme in ("http", "https") and address.hostname, "endpoint: give a URL such as http://HOST:PORT/v1."
    )
    require(endpoint.model, "model: name the model that the endpoint serves.")
    try:
        options = {"max_tokens": endpoint.max_tokens, "temperature": 0, "extra_body": json_object(endpoint.extra_body)}
    except BadReply:
        raise InputError("extra_body must be a JSON object.") from None
    client = openai.OpenAI(
        base_url=endpoint.url,
        api_key=os.environ.get(endpoint.key_variable) or "none",
        timeout=endpoint.timeout,
        max_retries=endpoint.retries,
        # Neither a redirect nor a proxy may take the data to a host that the user did not name.
        http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=False),
    )

    def send(content: Content) -> str:
        try:
            messages = [{"role": "user", "content": content}]
            choice = client.chat.completions.create(model=endpoint.model, messages=messages, **options).choices[0]
            ending, text = choice.finish_reason, choice.message.content or ""
        except openai.APIStatusError as error:
            raise BadReply(f"HTTP {error.status_code}") from None
        except openai.APIConnectionError as error:
            raise BadReply("timed out" if isinstance(error, openai.APITimeoutError) else "no connection") from None
        except (openai.OpenAIError, AttributeError, IndexError, TypeError, ValueError):
            raise BadReply("unreadable") from None
        text = re.sub(r"(?s)^.*</think>|<think>.*", "", str(text)).strip()
        if ending in ("length", "content_filter") or not text:
            raise BadReply({"length": "cut off", "content_filter": "blocked"}.get(ending, "empty"))
        return text

    def answer(make: Callable[[], Content]) -> T | BadReply:
        content = make()
        path = epath.Path(cache_folder("answers")) / digest(
            [address.hostname, address.port, address.path, endpoint.model, options, content]
        )
        with contextlib.suppress(OSError, ValueError, BadReply):
            return parse(json.loads(path.read_bytes()))
        try:
            value = parse(reply := send(content))
        except BadReply as failure:
            return failure
        write_whole(path, json.dumps(reply).encode())
        return value

    say(f"The data of {len(requests):,} requests goes to {address.hostname}, for the model {endpoint.model}.")
    with client, ThreadPoolExecutor(max(endpoint.concurrency, 1)) as threads:
        found = list(bar("Asking", "request", threads.map(answer, requests.values()), total=len(requests)))
    answers = dict(zip(requests, found, strict=True))
    failures = {name: str(value) for name, value in answers.items() if isinstance(value, BadReply)}
    return Answers({name: value for name, value in answers.items() if name not in failures}, failures)
