"""Gathers polled records into batches."""

import time
from collections.abc import Sequence

from holue.messages import Item
from holue.text.batching import batched
from holue.text.json_values import Unreadable
from holue.transport.decoding import Decoded


class PolledBatch:
    """Records in the order in which they were polled, and what was found in them."""

    def __init__(self, decoded: Sequence[Decoded]) -> None:
        self.decoded = decoded
        self.records = [record for record, _ in decoded]
        self.items = [found for _, found in decoded if isinstance(found, Item)]
        self.item_records = [record for record, found in decoded if isinstance(found, Item)]
        self.unreadable = [(each, why) for each, why in decoded if isinstance(why, Unreadable)]
        self.began = time.monotonic()

    def __len__(self) -> int:
        return len(self.records)


class Waiting:
    """The records that have been polled, and are in no batch yet."""

    def __init__(self, most: int, characters: int, seconds: float) -> None:
        """A batch has at most so many records and characters, and waits so long for more."""
        self._most, self._most_characters, self._seconds = most, characters, seconds
        self._decoded = list[Decoded]()
        self._characters = 0
        self._since = 0.0

    def __len__(self) -> int:
        return len(self._decoded)

    @property
    def room(self) -> int:
        return self._most - len(self._decoded)

    @property
    def fills_a_batch(self) -> bool:
        return self.room <= 0 or self._characters >= self._most_characters

    @property
    def seconds_left(self) -> float:
        """Until the oldest record has waited long enough."""
        return max(self._since + self._seconds - time.monotonic(), 0)

    def add(self, decoded: Sequence[Decoded]) -> None:
        if not self._decoded:
            self._since = time.monotonic()
        self._decoded += decoded
        self._characters += _characters_in(decoded)

    def take(self, alone: bool) -> PolledBatch:
        """The next batch, or the next record alone."""
        most = 1 if alone else self._most
        taken = next(batched(self._decoded, _texts, most, self._most_characters))
        del self._decoded[: len(taken)]
        self._characters = _characters_in(self._decoded)
        return PolledBatch(taken)

    def clear(self) -> None:
        self._decoded, self._characters = [], 0


def _texts(decoded: Decoded) -> list[str]:
    _, found = decoded
    return found.texts if isinstance(found, Item) else []


def _characters_in(decoded: Sequence[Decoded]) -> int:
    return sum(len(text) for each in decoded for text in _texts(each))
