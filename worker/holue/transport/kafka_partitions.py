"""Chooses the partitions of outputs as Kafka's default partitioner does, many at a time."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from more_itertools import sliced

from holue.transport.contract import Output
from holue_gallery.native import native
from holue_gallery.ragged import lengths_of

RUN = 128  # outputs without a key that go to one partition, since each batch has a cost of its own
SEED, FACTOR, WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF  # of Kafka's MurmurHash2


def by_partition(
    outputs: Sequence[Output], partitions: Sequence[int], available: Sequence[int]
) -> dict[int, list[Output]]:
    """A key always has the same one of `partitions`. The rest take turns among the `available`."""
    groups = defaultdict[int, list[Output]](list)
    keyed = [output for output in outputs if output.key is not None]
    if keyed:
        places = _hashes([output.key or b"" for output in keyed]) % len(partitions)
        for output, place in zip(keyed, places.tolist(), strict=True):
            groups[partitions[place]].append(output)
    keyless = [output for output in outputs if output.key is None]
    turns = cycle(random.sample(available, len(available)))
    for run in sliced(keyless, RUN):
        groups[next(turns)].extend(run)
    return groups


def warm_up() -> None:
    """Compile the hash before joining a group, where partitions would wait for it."""
    _hashes([b"a key"])


def _hashes(keys: list[bytes]) -> np.ndarray:
    return _murmur2(np.frombuffer(b"".join(keys), np.uint8), lengths_of(keys))


@native
def _murmur2(joined: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The hash of each key, without its sign bit. A word is 32 bits, held in an int64."""
    hashes = np.empty_like(lengths)
    start = 0
    for number in range(len(lengths)):
        state = SEED ^ lengths[number]
        word = np.int64(0)
        for at in range(lengths[number]):
            word |= np.int64(joined[start + at]) << (8 * (at % 4))
            if at % 4 == 3:
                word = word * FACTOR & WORD
                word = (word ^ (word >> 24)) * FACTOR & WORD
                state = (state * FACTOR & WORD) ^ word
                word = np.int64(0)
        if lengths[number] % 4:
            state = (state ^ word) * FACTOR & WORD
        state = (state ^ (state >> 13)) * FACTOR & WORD
        hashes[number] = (state ^ (state >> 15)) & (WORD >> 1)
        start += lengths[number]
    return hashes
