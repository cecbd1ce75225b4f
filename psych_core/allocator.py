"""Keeps freed memory in the process, for the commands. A library call leaves the allocator alone."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # mallopt's parameters.


def reuse_freed_memory() -> None:
    """Call it before JAX starts its threads.

    On a CPU, XLA allocates its scratch space anew for each step. glibc would hand so large a block back to the
    system every time, and faulting it in again takes a fifth of the step.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in ((_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(parameter, value)
