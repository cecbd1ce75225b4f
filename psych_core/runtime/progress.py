"""Shows messages and progress bars on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm


def say(message: str) -> None:
    """Prints a line on standard error without breaking a progress bar."""
    tqdm.write(message, file=sys.stderr)


def bar(description: str, unit: str, items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """Returns a progress bar, which is redrawn only rarely when standard error is a log file."""
    interval = 0.2 if sys.stderr.isatty() else 30.0
    return tqdm(items, desc=description, unit=unit, mininterval=interval, maxinterval=60.0, **options)
