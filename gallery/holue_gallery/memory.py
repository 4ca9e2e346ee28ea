"""Gives the memory that a fit has used back to the operating system, which glibc seldom does."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # as in malloc.h
LARGE = 4 << 20  # bytes: numpy asks for huge pages from this size on


def keep_large_blocks_apart() -> None:
    """Maps each large block by itself from now on, so that freeing it returns it.

    By default, glibc soon puts blocks of up to 32 MB in its heaps. Their huge pages would come
    back after `release_memory`, since the kernel fills them up again.
    """
    if libc := _glibc():
        libc.mallopt(M_MMAP_THRESHOLD, LARGE)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE)  # the ratio that glibc keeps by itself


def release_memory() -> None:
    """Returns what is free in the middle of each thread's heap."""
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
