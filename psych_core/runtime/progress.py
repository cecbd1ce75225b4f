"""What the user sees while waiting. All of it goes to standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def say(message: str) -> None:
    """Prints a line without breaking a progress bar."""
    tqdm.write(message, file=sys.stderr)


def bar(description: str, unit: str, items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A progress bar, which redraws rarely when standard error is a log file."""
    interval = 0.2 if sys.stderr.isatty() else 30.0
    return tqdm(items, desc=description, unit=unit, mininterval=interval, maxinterval=60.0, **options)
