"""Tunes the memory allocator for the commands. Calling the toolkit as a library leaves the allocator alone."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8  # These are glibc's codes for mallopt.
_LARGEST_KEPT = 2**31 - 1


def reuse_freed_memory() -> None:
    """Tells glibc to keep freed memory in the process for reuse. Call this before JAX starts its threads.

    On a CPU, XLA allocates its scratch space anew for each step. glibc would hand so large a block back to the
    system every time, and faulting it in again takes a fifth of the step. A block over 2 GB is still handed back:
    once a small object lands in its place, the heap would grow by a second one.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_TRIM_THRESHOLD, _LARGEST_KEPT)
        if not mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT):  # An older glibc refuses a threshold over 32 MB.
            mallopt(_MMAP_MAX, 0)
