"""Many texts as one array of code points, which numpy reads far sooner than a pattern would."""

from collections.abc import Callable, Sequence

import numpy as np

from holue_gallery.ragged import Ragged, lengths_of

MIX = np.uint64(0x9E3779B97F4A7C15)


def code_points(text: str) -> np.ndarray:
    """They are writable, since numba would compile a loop once more for a read-only array."""
    return np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), "<u4")


def as_text(codes: np.ndarray) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def end_to_end(texts: Sequence[str]) -> Ragged:
    """The code points of each text."""
    return Ragged.of_sizes(code_points("".join(texts)), lengths_of(texts))


def ended_with_spaces(texts: Sequence[str]) -> Ragged:
    """The code points of each text, and of a space after it."""
    return Ragged.of_sizes(code_points(" ".join([*texts, ""])), lengths_of(texts) + 1)


class PerCharacter:
    """A table of a function's value for each character, which fills as characters are met."""

    def __init__(self, function: Callable[[str], int]) -> None:
        self._function = function
        # Each value plus 1, or 0 until it is known. The last stays 0, for all later characters.
        self._table = np.zeros(1, np.uint32)

    def of(self, codes: np.ndarray) -> np.ndarray:
        """Two threads may fill the table at once, since they write the same values."""
        table = self._table
        found = table.take(codes, mode="clip")
        if np.count_nonzero(found) < len(found):
            unknown = np.unique(codes[found == 0]).tolist()
            lacking = unknown[-1] + 2 - len(table)
            if lacking > 0:
                table = self._table = np.pad(table, (0, lacking))
            for code in unknown:
                table[code] = self._function(chr(code)) + 1
            found = table.take(codes)
        found -= 1
        return found
