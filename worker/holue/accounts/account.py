"""What is kept of one account: its recent posts, their sums, and the cases that it has opened."""

import hashlib
import io
import json
import os
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from more_itertools import sliced
from pydantic_core import to_json

from holue.erasure.contract import EXCERPT
from holue_gallery.errors import HolueError

FORMAT = 1
BLOCK = 32  # posts. An account keeps two blocks, so that the older can go with its sums
STAMP, TERM = 8, 8  # bytes


class KeptPost(NamedTuple):
    id: str
    text: str
    terms: bytes  # of its id, then of its whole text as it reads

    @classmethod
    def of(cls, id_: str, text: str, text_hash: str) -> Self:
        return cls(id_, text[:EXCERPT], id_term(id_) + text_term(text_hash))


class Pool(NamedTuple):
    """Some posts, as one backbone encodes them."""

    mean: np.ndarray  # weighted by their tokens
    tokens: int
    squares: int  # of the posts' tokens
    words: bytes

    def join(self, other: "Pool") -> "Pool":
        tokens = self.tokens + other.tokens
        mean = self.mean * (self.tokens / tokens) + other.mean * (other.tokens / tokens)
        return Pool(mean, tokens, self.squares + other.squares, self.words + other.words)


class Opened(NamedTuple):
    """A review case, by the post that opened it."""

    id: str
    decision_id: str
    match: dict[str, Any]
    at: float
    published: bool = False


@dataclass
class Block:
    """Its posts stay packed, since a new post needs only their terms."""

    began: float
    terms: bytes = b""
    lines: bytes = b""  # of JSON, each with an id and a text
    # By view, of all its posts. It is a cache, and can be made again from their texts.
    pools: dict[str, Pool] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.terms) // (2 * TERM)

    @property
    def posts(self) -> list[KeptPost]:
        pairs = zip(
            map(json.loads, self.lines.splitlines()), sliced(self.terms, 2 * TERM), strict=True
        )
        return [KeptPost(id_, text, bytes(terms)) for (id_, text), terms in pairs]

    def append(self, post: KeptPost) -> None:
        self.terms += post.terms
        self.lines += _line(post[:2])


@dataclass
class Account:
    blocks: list[Block] = field(default_factory=list)
    count: int = 0  # of its posts, with those that have expired or been pushed out
    cases: dict[str, Opened] = field(default_factory=dict)  # by gallery

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)

    @property
    def posts(self) -> list[KeptPost]:
        return [post for block in self.blocks for post in block.posts]

    def pool(self, view: str) -> Pool | None:
        """None if a block has none for this view."""
        pools = [block.pools[view] for block in self.blocks if view in block.pools]
        return reduce(Pool.join, pools) if pools and len(pools) == len(self.blocks) else None

    def add(self, post: KeptPost, at: float, pools: dict[str, Pool], span: float) -> bool:
        """False for a text that it has, or has had. A block takes posts for `span` seconds."""
        pushed_out = self.count > self.size > 0 and at < self.blocks[0].began
        if pushed_out or any(post.terms[TERM:] in block.terms for block in self.blocks):
            return False
        last = self.blocks[-1] if self.blocks else None
        if last is None or last.size >= BLOCK or at > last.began + span:
            self.blocks = [*self.blocks[-1:], last := Block(at, pools=dict(pools))]
        else:
            last.pools = {k: pool.join(pools[k]) for k, pool in last.pools.items() if k in pools}
        last.append(post)
        last.began, self.count = min(last.began, at), self.count + 1
        return True

    def drop_before(self, at: float) -> None:
        self.blocks = [block for block in self.blocks if block.began >= at]

    def remove(self, terms: set[bytes]) -> list[KeptPost]:
        """The posts with any of these terms, which it gives, and the cases that they opened."""
        gone, blocks = list[KeptPost](), []
        for block in self.blocks:
            rest = Block(block.began)
            for post in block.posts:
                (rest if terms.isdisjoint(sliced(post.terms, TERM)) else gone).append(post)
            blocks.append(block if rest.size == block.size else rest)
        self.blocks, self.count = [block for block in blocks if block.size], self.count - len(gone)
        ids = {post.id for post in gone}
        self.cases = {name: case for name, case in self.cases.items() if case.id not in ids}
        return gone

    def pack(self) -> bytes:
        """A new stamp, the number of posts, their terms, a line of JSON, and the blocks' bytes."""
        blocks, tail = [], list[bytes]()
        for block in self.blocks:
            pools = block.pools.items()
            sizes = {view: [p.tokens, p.squares, len(p.mean), len(p.words)] for view, p in pools}
            blocks.append([block.began, block.size, len(block.lines), sizes])
            tail += [block.lines, *(p.mean.astype("<f2").tobytes() + p.words for _, p in pools)]
        line = _line({"format": FORMAT, "count": self.count, "blocks": blocks, "cases": self.cases})
        terms = (block.terms for block in self.blocks)
        return b"".join([os.urandom(STAMP), bytes([self.size]), *terms, line, *tail])

    @classmethod
    def unpack(cls, stored: bytes) -> Self:
        rest = io.BytesIO(stored)
        terms = io.BytesIO(rest.read(2 * TERM * rest.read(STAMP + 1)[STAMP]))
        if (fields := json.loads(rest.readline()))["format"] > FORMAT:
            raise HolueError("the tracked accounts have a newer format; upgrade holue")
        account = cls([], fields["count"], {k: Opened(*v) for k, v in fields["cases"].items()})
        for began, size, length, sizes in fields["blocks"]:
            block = Block(began, terms.read(2 * TERM * size), rest.read(length))
            for view, (tokens, squares, dimension, words) in sizes.items():
                mean = np.frombuffer(rest.read(2 * dimension), "<f2").astype(np.float32)
                block.pools[view] = Pool(mean, tokens, squares, rest.read(words))
            account.blocks.append(block)
        return account


def _line(value: object) -> bytes:
    return to_json(value) + b"\n"


def id_term(id_: str) -> bytes:
    return hashlib.blake2b(id_.encode(), digest_size=TERM).digest()


def text_term(text_hash: str) -> bytes:
    return bytes.fromhex(text_hash)[:TERM]
