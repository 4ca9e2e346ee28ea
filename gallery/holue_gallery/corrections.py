"""Gives corrected texts, and their near-copies, the answer that a person gave."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from holue_gallery.contents import Entry, text_id
from holue_gallery.words import nearcopy
from holue_gallery.words.contacts import contacts

WORDS = 7  # shingles: as many as one word of six letters brings, which changes nothing


class Correction(NamedTuple):
    label: str | None
    similarity: float
    new_contact: bool  # it gives a way to reach someone that the corrected text did not
    new_words: bool  # it adds words that nobody has reviewed
    fewer_words: bool  # it lacks words that the answer may have rested on


class _Pin(NamedTuple):
    """Holds hashes alone, so a snapshot carries no text."""

    id: str
    label: str | None
    corrected: bool
    contacts: list[str]
    shingles: str

    @property
    def pieces(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.shingles), "<u4")


class Corrections:
    def __init__(self, stored: bytes = b"[]") -> None:
        self._pins = [_Pin(*pin) for pin in json.loads(stored)]
        self._exact = {pin.id: pin for pin in self._pins}
        self._index = nearcopy.Index()
        for pin in self._pins:
            self._index.add(pin.pieces)

    def __len__(self) -> int:
        return len(self._pins)

    @staticmethod
    def pack(
        entries: Sequence[Entry], plain: Sequence[str], targets: Sequence[str], copies: np.ndarray
    ) -> bytes:
        """The corrections, and those of their near-copies that are examples of something else.

        A text nearer to one of the latter is left to the model. Otherwise allowing a post that
        quotes a scam would allow the scam.
        """
        answers: dict[int, set[str | None]] = {}
        for entry, group in zip(entries, copies.tolist(), strict=True):
            if entry.corrected:
                answers.setdefault(group, set()).add(entry.label)
        pins = [
            _Pin(
                text_id(text),
                entry.label,
                entry.corrected,
                _contacts(text, linked),
                _shingles(text),
            )
            for entry, text, linked, group in zip(
                entries, plain, targets, copies.tolist(), strict=True
            )
            if entry.corrected or (entry.label and answers.get(group, set()) - {entry.label})
        ]
        return json.dumps(sorted(pins, key=lambda pin: pin.corrected)).encode()

    def find_each(self, plain: Sequence[str], links: Callable[[int], str]) -> dict[int, Correction]:
        """The corrections that apply, by the text's place. An empty text has none."""
        found = ((n, self.find(text, links(n))) for n, text in enumerate(plain) if text)
        return {n: correction for n, correction in found if correction}

    def find(self, plain: str, links: str = "") -> Correction | None:
        """`links` names sites that belong to the text and are not in it, such as links' targets."""
        if not self._pins:
            return None

        def has_a_new_contact(pin: _Pin) -> bool:
            return not {*_contacts(plain, links)} <= {*pin.contacts}

        if pin := self._exact.get(text_id(plain)):
            exact = Correction(pin.label, 1.0, has_a_new_contact(pin), False, False)
            return exact if pin.corrected else None
        nearest = self._index.nearest(pieces := nearcopy.shingles(plain))
        if nearest is None or not (pin := self._pins[nearest[0]]).corrected:
            return None
        both = pieces, pin.pieces
        shared = len(np.intersect1d(*both, assume_unique=True))
        new, fewer = (len(each) - shared > WORDS for each in both)
        return Correction(pin.label, nearest[1], has_a_new_contact(pin), new, fewer)


def _contacts(plain: str, links: str) -> list[str]:
    """Shingles leave out numbers and addresses, so these are compared apart."""
    return sorted(text_id(each)[:12] for each in contacts(plain) | contacts(links))


def _shingles(plain: str) -> str:
    return base64.b64encode(nearcopy.shingles(plain).astype("<u4").tobytes()).decode()
