"""Gives corrected texts, and their near-copies, the answer that a person gave."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Sequence
from functools import cached_property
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


class _Nearest(NamedTuple):
    pin: _Pin
    similarity: float
    new_words: bool
    fewer_words: bool


class Corrections:
    def __init__(self, stored: bytes = b"[]") -> None:
        self._pins = [_Pin(*pin) for pin in json.loads(stored)]
        self._exact = {pin.id: pin for pin in self._pins}
        self._shingles = [np.frombuffer(base64.b64decode(p.shingles), "<u4") for p in self._pins]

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
        groups = copies.tolist()
        for entry, group in zip(entries, groups, strict=True):
            if entry.corrected:
                answers.setdefault(group, set()).add(entry.label)
        pins = []
        for entry, text, linked, group in zip(entries, plain, targets, groups, strict=True):
            is_contradicted = entry.label and answers.get(group, set()) - {entry.label}
            if entry.corrected or is_contradicted:
                reach = _contacts(text, linked)
                pins.append(_Pin(text_id(text), entry.label, entry.corrected, reach, _stored(text)))
        return json.dumps(sorted(pins, key=lambda pin: pin.corrected)).encode()

    def find_each(self, plain: Sequence[str], links: Callable[[int], str]) -> dict[int, Correction]:
        """The corrections that apply, by the text's place. An empty text has none.

        `links` names sites that belong to a text and are not in it, such as its links' targets.
        """
        if not self._pins:
            return {}
        shingles = nearcopy.Shingles.of(plain)
        found = {}
        for number, candidates in self._index.candidates(shingles.bands()).items():
            text = plain[number]
            nearest = self._nearest(text, shingles[number], candidates) if text else None
            if nearest and nearest.pin.corrected:
                pin, similarity, *changes = nearest
                new_contact = not {*_contacts(text, links(number))} <= {*pin.contacts}
                found[number] = Correction(pin.label, similarity, new_contact, *changes)
        return found

    @cached_property
    def _index(self) -> nearcopy.BandIndex:
        return nearcopy.BandIndex(nearcopy.bands_of_each(self._shingles))

    def _nearest(self, plain: str, shingles: np.ndarray, candidates: set[int]) -> _Nearest | None:
        """The same text, or else the closest near-copy; of equals, the last."""
        same = self._exact.get(text_id(plain))
        if same:
            return _Nearest(same, 1.0, False, False)
        scored = ((nearcopy.similarity(shingles, self._shingles[n]), n) for n in candidates)
        similarity, number = max(scored)
        if not similarity:
            return None
        theirs = self._shingles[number]
        shared = nearcopy.shared(shingles, theirs)
        new_words = len(shingles) - shared > WORDS
        fewer_words = len(theirs) - shared > WORDS
        return _Nearest(self._pins[number], similarity, new_words, fewer_words)


def _contacts(plain: str, links: str) -> list[str]:
    """Shingles leave out numbers and addresses, so these are compared apart."""
    return sorted(text_id(each)[:12] for each in contacts(plain) | contacts(links))


def _stored(plain: str) -> str:
    return base64.b64encode(nearcopy.shingles(plain).astype("<u4").tobytes()).decode()
