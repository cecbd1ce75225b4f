"""The error that a user's mistake raises, and short ways to raise it."""

import contextlib
import importlib
import itertools
from collections.abc import Collection, Iterator
from typing import Any


class InputError(ValueError):
    """A mistake in a file, flag or config field. The message names the place and the cause.

    The commands print the message without a traceback, and exit with a status other than 0.

    Example:
        >>> from psych_core import InputError, load_config
        >>> try:
        ...     load_config("absent.py")
        ... except InputError as error:
        ...     print(str(error).split(". ")[0])
        config: absent.py does not exist
    """


class CutOff(InputError):
    """Only a part of a file can be read. A part must not stand for the whole, so its example is left out."""


class Empty(InputError):
    """An example holds nothing to read. That is a mistake in a corpus, and as new input it gets no score."""


class NoLabels(InputError):
    """A corpus has nothing to train on."""


def require(holds: object, message: str) -> None:
    """Raises `InputError` unless `holds`."""
    if not holds:
        raise InputError(message)


def require_choice(field: str, value: str, choices: Collection[str]) -> None:
    """Raises `InputError` unless `value` is one of `choices`."""
    require(value in choices, f"{field}: unknown value {value!r}. Choose from {', '.join(choices)}.")


def listed(names: Collection[object], most: int = 5) -> str:
    """Joins the first few names or paths with commas for a message, and says how many more there are."""
    shown = ", ".join(map(str, itertools.islice(names, most)))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun for a message, such as `1 file` or `2,000 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def import_extra(module: str, extra: str) -> Any:
    """Imports an optional dependency, or raises `InputError` with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'This needs {module}, from the extra {extra}. In a checkout of the project run: pip install ".[{extra}]"'
        ) from None


@contextlib.contextmanager
def placed(place: str) -> Iterator[None]:
    """Puts `place` before each line of an `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        lines = str(error).splitlines()
        raise InputError("\n".join(line if line.startswith(place) else f"{place}: {line}" for line in lines)) from None


class Problems:
    """Collects the mistakes of many rows, so that one pass finds them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextlib.contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        """Records an `InputError` raised in the block, under `place`, and carries on."""
        try:
            with placed(place):
                yield
        except InputError as error:
            self.messages.append(str(error))

    def check(self) -> None:
        """Raises one `InputError` with a line for each mistake, if there is any."""
        require(not self.messages, "\n".join(self.messages))
