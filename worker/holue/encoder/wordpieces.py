"""BERT's tokens for many words at once. Its own tokenizer takes 7 µs for each new word.

The tokenizer still says how each character is read, and reads the words that have an unusual one.
"""

import unicodedata

import numpy as np
from tokenizers import Tokenizer

from holue_gallery.hashing import SECRET, extended, row_hashes
from holue_gallery.native import native
from holue_gallery.ragged import Ragged
from holue_gallery.words.characters import PerCharacter, end_to_end

# A character's reading is one of these kinds, added to the code point that it becomes.
_CODE = (1 << 21) - 1
_JOINS, _ALONE, _SPACE, _DROPPED, _UNUSUAL = (kind << 21 for kind in range(5))
_DIRECTORY_BITS = 16
_SHIFT = np.uint64(64 - _DIRECTORY_BITS)

# The tokens' sorted hashes, their ids, and where the hashes with each first 16 bits begin; then the
# hash of "##", the hashes' secret and the longest token's length.
_Vocabulary = tuple[np.ndarray, np.ndarray, np.ndarray, np.uint64, np.uint64, int]


class WordPieces:
    """For a WordPiece model with BERT's normaliser and pre-tokenizer."""

    def __init__(self, backend: Tokenizer) -> None:
        self._normaliser, self._splitter = backend.normalizer, backend.pre_tokenizer
        self._readings = PerCharacter(self._reading)
        model, vocabulary = backend.model, backend.get_vocab(with_added_tokens=False)
        hashes = row_hashes(end_to_end([*vocabulary]))
        order = hashes.argsort()
        tops = (hashes[order] >> _SHIFT).view(np.int64)
        self._vocabulary: _Vocabulary = (
            hashes[order],
            np.array([*vocabulary.values()], np.int32)[order],
            tops.searchsorted(np.arange((1 << _DIRECTORY_BITS) + 1)),
            row_hashes(end_to_end([model.continuing_subword_prefix]))[0],
            SECRET,
            max(map(len, vocabulary)),
        )
        self._limits = model.max_input_chars_per_word, vocabulary[model.unk_token]

    def of(self, spellings: Ragged) -> tuple[Ragged, np.ndarray]:
        """Each word's tokens, and the places of the unusual words, whose tokens are wrong."""
        readings = Ragged(self._readings.of(spellings.values), spellings.starts)
        unusual = np.empty(0, np.int64)
        if readings.values.max(initial=0) >= _DROPPED:
            (unusual,) = readings.where(readings.values == _UNUSUAL).sizes.nonzero()
            readings = readings.where(readings.values < _DROPPED)
        ids = np.empty(len(readings.values), np.int32)
        starts = np.zeros(len(readings) + 1, np.int64)
        _tokenise(readings.values, readings.starts, self._vocabulary, *self._limits, ids, starts)
        return Ragged(ids[: starts[-1]], starts), unusual

    def _reading(self, char: str) -> int:
        """It shows in what the tokenizer makes of the character between two letters."""
        normalised = self._normaliser.normalize_str(f"a{char}a")
        if any(map(unicodedata.combining, normalised)):
            return _UNUSUAL  # such marks may change places with one another
        match [piece for piece, _ in self._splitter.pre_tokenize_str(normalised)]:
            case ["aa"]:
                return _DROPPED
            case ["a", "a"]:
                return _SPACE
            case ["a", alone, "a"] if len(alone) == 1:
                return _ALONE + ord(alone)
            case [joined] if len(joined) == 3:
                return _JOINS + ord(joined[1])
        return _UNUSUAL  # it becomes several, as a Korean syllable does


@native
def _tokenise(
    readings: np.ndarray,
    starts: np.ndarray,
    vocabulary: _Vocabulary,
    longest_run: int,
    unknown: int,
    ids: np.ndarray,
    id_starts: np.ndarray,
) -> None:
    """A run of letters is the longest tokens that fit, from its start, or else one unknown one."""
    count = 0
    for word in range(len(starts) - 1):
        start = starts[word]
        while start < starts[word + 1]:
            end = start + 1
            if readings[start] < _ALONE:
                while end < starts[word + 1] and readings[end] < _ALONE:
                    end += 1
            if readings[start] != _SPACE:
                first, place = count, start
                while 0 <= place < end and end - start <= longest_run:
                    ids[count], place = _longest_token(readings, start, place, end, vocabulary)
                    count += 1
                if place != end:
                    ids[first] = unknown
                    count = first + 1
            start = end
        id_starts[word + 1] = count


@native
def _longest_token(
    readings: np.ndarray, start: int, place: int, end: int, vocabulary: _Vocabulary
) -> tuple[int, int]:
    """The one at this place of a run, and where it ends. With none, both are -1."""
    hashes, ids, directory, continuing, secret, longest = vocabulary
    for stop in range(min(end, place + longest), place, -1):
        hashed = secret if place == start else continuing
        for each in range(place, stop):
            hashed = extended(hashed, np.uint32(readings[each] & _CODE), secret)
        top = np.int64(hashed >> _SHIFT)
        for entry in range(directory[top], directory[top + 1]):
            if hashes[entry] == hashed:
                return ids[entry], stop
    return -1, -1
