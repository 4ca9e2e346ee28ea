"""A bounded cache for the work on one word, since a stream's words come again and again."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

T = TypeVar("T")
WORDS, LONGEST_KEPT = 1 << 13, 32  # the second in characters


def remembered(function: Callable[[str], T]) -> Callable[[str], T]:
    cached = lru_cache(WORDS)(function)

    @wraps(function)
    def of_word(word: str) -> T:
        return cached(word) if len(word) <= LONGEST_KEPT else function(word)

    return of_word
