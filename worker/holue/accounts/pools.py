"""Adds up accounts' pools, for a whole batch at once and on its device."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from holue.accounts.account import Pool
from holue_gallery.tensors import upload


class Sums(NamedTuple):
    """A row for each group of posts."""

    vectors: Tensor  # each post's, times its tokens
    tokens: Tensor
    squares: Tensor  # of the posts' tokens

    def part(self, rows: slice) -> "Sums":
        return Sums(self.vectors[rows], self.tokens[rows], self.squares[rows])

    def as_pools(self, words: Iterable[bytes]) -> list[Pool]:
        """As they are stored. This waits for the device."""
        means = (self.vectors / self.tokens[:, None]).half().cpu().numpy()
        tokens, squares = torch.stack([self.tokens, self.squares]).long().tolist()
        return [*map(Pool, words, map(np.ndarray.tobytes, means), tokens, squares)]


def add_up(groups: Iterable[Sequence[Pool]], vectors: Tensor, tokens: Tensor) -> Sums:
    """Each group's pools together. What they have `added` are rows of these two."""
    stored: dict[int, int] = {}  # by the identity of a mean, which many pools may share: its row
    means, counts = list[bytes](), list[int]()  # of the stored pools
    terms, firsts = list[int](), list[int]()  # the rows to add, and where each group's begin
    for pools in groups:
        firsts.append(len(terms))
        for pool in pools:
            terms += pool.added
            if pool.mean:
                if id(pool.mean) not in stored:
                    stored[id(pool.mean)] = len(tokens) + len(means)
                    means.append(pool.mean)
                    counts += pool.tokens, pool.squares
                terms.append(stored[id(pool.mean)])

    # The rows of the batch's posts, and then those of the stored means.
    device, (size, width) = vectors.device, vectors.shape
    all_vectors = vectors.new_empty(size + len(means), width)
    all_vectors[:size] = vectors
    halves = np.frombuffer(bytearray().join(means), np.float16).reshape(len(means), width)
    all_vectors[size:] = upload(halves, device)
    own_counts = torch.stack([tokens, tokens.square()], 1)
    all_counts = torch.cat([own_counts, upload(np.array(counts, "f").reshape(-1, 2), device)])

    rows, offsets = upload(np.array(terms), device), upload(np.array(firsts), device)
    weights = all_counts[rows, 0]
    sums = embedding_bag(rows, all_vectors, offsets, mode="sum", per_sample_weights=weights)
    return Sums(sums, *embedding_bag(rows, all_counts, offsets, mode="sum").T)
