"""Lets training end its epoch and save it when a scheduler takes the machine away. The commands hear the signal."""

import contextlib
import threading
from collections.abc import Iterator

_training = threading.Event()
_asked = threading.Event()


class Preempted(BaseException):
    """Training has stopped as asked, and its checkpoints are written."""


def ask_to_stop() -> bool:
    """Whether a trainer will now save and raise `Preempted`. If not, there is nothing to wait for."""
    will_save = _training.is_set() and not _asked.is_set()
    if will_save:
        _asked.set()
    return will_save


def is_asked() -> bool:
    """Whether this process has been asked to stop."""
    return _asked.is_set()


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within it, the caller looks at `is_asked` whenever it could save."""
    _training.set()
    try:
        yield
        if is_asked():
            raise Preempted
    finally:
        _training.clear()
        _asked.clear()
