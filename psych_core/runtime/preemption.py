"""Lets training finish and save its epoch when a scheduler takes the machine away. The commands catch the signal."""

import contextlib
import threading
from collections.abc import Iterator

_training = threading.Event()
_asked = threading.Event()


class Preempted(BaseException):
    """Signals that training has stopped on request, and that its checkpoints are written."""


def ask_to_stop() -> bool:
    """Asks the running trainer to save a checkpoint and raise `Preempted`, and returns whether it will.

    The result is False if nothing is training or a stop was already requested. The caller then need not wait.
    """
    will_save = _training.is_set() and not _asked.is_set()
    if will_save:
        _asked.set()
    return will_save


def is_asked() -> bool:
    """Tells whether this process has been asked to stop training."""
    return _asked.is_set()


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Defers requests to stop during the block, and raises `Preempted` at its end if one arrived.

    The caller should check `is_asked` whenever it could save a checkpoint.
    """
    _training.set()
    try:
        yield
        if is_asked():
            raise Preempted
    finally:
        _training.clear()
        _asked.clear()
