"""A decision's reasons as bits, so that a batch's are one column. docs/messages.md lists them."""

from collections.abc import Iterable
from enum import IntFlag, auto
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from holue import messages

Bits = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Reason(IntFlag):
    """Those that a worker gives, in the order in which a match lists them."""

    TOO_LONG = auto()
    EMPTY = auto()
    UNKNOWN_TOKENS = auto()
    SCORING_FAILED = auto()
    NON_FINITE = auto()
    CORRECTED = auto()
    ACCOUNT = auto()
    ACCOUNT_REPORTED = auto()
    ACCOUNT_WAITING = auto()
    UNCERTAIN = auto()
    ALWAYS_REVIEW = auto()
    BURIED = auto()
    POOLED = auto()
    SELF_HARM = auto()
    THIN = auto()
    BELOW_BLOCK_THRESHOLD = auto()
    DISGUISED = auto()
    UNSUPPORTED_LANGUAGE = auto()
    CONTEXT_DROPPED = auto()
    RULE = auto()
    RULE_FAILED = auto()
    OVER_BUDGET = auto()


def named(names: Iterable[str]) -> Reason:
    return Reason(sum({Reason[name.upper()] for name in names}))


@lru_cache(maxsize=4096)
def names_of(reasons: int) -> tuple[str, ...]:
    return tuple(name.lower() for name, bit in Reason.__members__.items() if reasons & bit)


def has(column: Bits, reasons: Reason) -> Mask:
    """For each row, whether it has any of these."""
    return (column & reasons.value) != 0


def where(mask: Mask, reasons: Reason) -> Bits:
    """A column with these reasons in the rows of the mask, and none elsewhere."""
    return mask * np.int64(reasons.value)


NONE = Reason(0)
IN_DOUBT = named(messages.IN_DOUBT)
UNTRUSTED = named(messages.UNTRUSTED)
UNAVOIDABLE = named(messages.UNAVOIDABLE)
