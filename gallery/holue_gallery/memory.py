"""Has glibc reuse freed memory or give it back to the operating system, which it seldom does."""

import ctypes
import os
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # as in malloc.h
LARGE = 4 << 20  # bytes: numpy asks for huge pages from this size on


def keep_large_blocks_apart() -> None:
    """Maps each large block by itself from now on, so that freeing it returns it.

    By default, glibc soon puts blocks of up to 32 MB in its heaps. Their huge pages would come
    back after `release_memory`, since the kernel fills them up again.
    """
    if libc := _glibc():
        libc.mallopt(M_MMAP_THRESHOLD, LARGE)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE)  # the ratio that glibc keeps by itself


def share_one_heap() -> None:
    """Lets the threads that start from now on reuse what the others have freed.

    By default each has a heap of its own, which stays as large as its largest batch made it.
    """
    libc = _glibc()
    if libc and "MALLOC_ARENA_MAX" not in os.environ:
        libc.mallopt(M_ARENA_MAX, 1)


def release_memory() -> None:
    """Returns what is free in the middle of each thread's heap."""
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
