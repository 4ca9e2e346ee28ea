"""What is kept of one account: its recent posts, their sums, and the cases that it has opened."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from holue_gallery.errors import HolueError

FORMAT = 1
BLOCK = 32  # posts. An account keeps two blocks, so that the older can go with its sums
KEPT_CHARACTERS = 1000  # of a post
STAMP, TERM = 8, 8  # bytes


class KeptPost(NamedTuple):
    id: str
    text: str
    terms: bytes  # of its id, then of its whole text as it reads

    @classmethod
    def of(cls, id_: str, text: str, text_hash: str) -> Self:
        return cls(id_, text[:KEPT_CHARACTERS], id_term(id_) + text_term(text_hash))


class Pool(NamedTuple):
    """Some posts, as one reading of the backbone encodes them."""

    mean: np.ndarray  # weighted by their tokens
    tokens: int
    squares: int  # of the posts' tokens
    words: bytes

    def join(self, other: "Pool | None") -> "Pool":
        if other is None:
            return self
        tokens = self.tokens + other.tokens
        mean = self.mean * (self.tokens / tokens) + other.mean * (other.tokens / tokens)
        return Pool(mean, tokens, self.squares + other.squares, self.words + other.words)


@dataclass
class Block:
    began: float
    posts: list[KeptPost] = field(default_factory=list)
    # By view, of all its posts. It is a cache, and can be made again from their texts.
    pools: dict[str, Pool] = field(default_factory=dict)


@dataclass
class Account:
    blocks: list[Block] = field(default_factory=list)
    count: int = 0  # of its posts, with those that later ones have pushed out
    cases: dict[str, dict[str, Any]] = field(default_factory=dict)  # by gallery

    @property
    def posts(self) -> list[KeptPost]:
        return [post for block in self.blocks for post in block.posts]

    def pool(self, view: str) -> Pool | None:
        """None if a block has none for this view."""
        pools = [block.pools.get(view) for block in self.blocks]
        if not pools or pools[0] is None or pools[-1] is None:
            return None
        return pools[0].join(pools[1] if len(pools) > 1 else None)

    def add(self, post: KeptPost, at: float, pools: dict[str, Pool], span: float) -> bool:
        """False for a text that it has, or has had. A block takes posts for `span` seconds."""
        held, text = self.posts, post.terms[TERM:]
        pushed_out = self.count > len(held) > 0 and at < self.blocks[0].began
        if pushed_out or any(each.terms.endswith(text) for each in held):
            return False
        last = self.blocks[-1] if self.blocks else None
        if last is None or len(last.posts) >= BLOCK or at > last.began + span:
            self.blocks = [*self.blocks[-1:], last := Block(at)]
        last.pools = {
            view: last.pools[view].join(pool) if last.posts else pool
            for view, pool in pools.items()
            if view in last.pools or not last.posts
        }
        last.posts.append(post)
        last.began, self.count = min(last.began, at), self.count + 1
        return True

    def drop_before(self, at: float) -> None:
        if any(block.began < at for block in self.blocks):
            self.blocks = [block for block in self.blocks if block.began >= at]
            self.count = len(self.posts)

    def remove(self, terms: set[bytes]) -> list[KeptPost]:
        """The posts that have any of these terms. Gives them."""
        gone = [p for p in self.posts if not terms.isdisjoint((p.terms[:TERM], p.terms[TERM:]))]
        for block in self.blocks:
            if (kept := [post for post in block.posts if post not in gone]) != block.posts:
                block.posts, block.pools = kept, {}
        self.blocks = [block for block in self.blocks if block.posts]
        self.count -= len(gone)
        return gone

    def pack(self) -> bytes:
        """A new stamp, the number of posts, their terms, a line of JSON, and the pools' bytes."""
        posts, blocks, tail = self.posts, [], list[bytes]()
        for block in self.blocks:
            pools = block.pools.items()
            sizes = {view: [p.tokens, p.squares, len(p.mean), len(p.words)] for view, p in pools}
            blocks.append([block.began, [post[:2] for post in block.posts], sizes])
            tail += (p.mean.astype("<f2").tobytes() + p.words for _, p in pools)
        fields = {"format": FORMAT, "count": self.count, "blocks": blocks, "cases": self.cases}
        line = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
        head = os.urandom(STAMP), bytes([len(posts)]), *(post.terms for post in posts)
        return b"".join([*head, line, b"\n", *tail])

    @classmethod
    def unpack(cls, stored: bytes) -> Self:
        start = STAMP + 1 + 2 * TERM * stored[STAMP]
        terms = (stored[at : at + 2 * TERM] for at in range(STAMP + 1, start, 2 * TERM))
        at = stored.index(b"\n", start) + 1
        if (fields := json.loads(stored[start:at]))["format"] > FORMAT:
            raise HolueError("the tracked accounts have a newer format; upgrade holue")
        account = cls([], fields["count"], fields["cases"])
        for began, posts, sizes in fields["blocks"]:
            block = Block(began, [KeptPost(id_, text, next(terms)) for id_, text in posts])
            for view, (tokens, squares, dimension, length) in sizes.items():
                mean = np.frombuffer(stored, "<f2", dimension, at).astype(np.float32)
                at += 2 * dimension + length
                block.pools[view] = Pool(mean, tokens, squares, stored[at - length : at])
            account.blocks.append(block)
        return account


def id_term(id_: str) -> bytes:
    return hashlib.blake2b(id_.encode(), digest_size=TERM).digest()


def text_term(text_hash: str) -> bytes:
    return bytes.fromhex(text_hash)[:TERM]
