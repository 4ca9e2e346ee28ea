"""What is kept of one account: its recent posts, their sums, and the cases that it has opened."""

import hashlib
from random import Random
from typing import Any, NamedTuple, Self

import msgspec
from more_itertools import sliced
from msgspec import Struct

from holue.erasure.contract import EXCERPT
from holue_gallery.errors import HolueError

FORMAT = 1
BLOCK = 32  # posts. An account keeps two blocks, so that the older can go with its sums
STAMP, TERM = 8, 8  # bytes
NEWER = "the tracked accounts have a newer format; upgrade holue"


class KeptPost(Struct):
    id: str
    text: str
    terms: bytes  # of its id, then of its whole text as it reads

    @classmethod
    def of(cls, id_: str, text: str, text_hash: str) -> Self:
        return cls(id_, text[:EXCERPT], id_term(id_) + text_term(text_hash))


class Pool(Struct, frozen=True):
    """Some posts, as one backbone encodes them."""

    words: bytes
    mean: bytes = b""  # in fp16, weighted by their tokens
    tokens: int = 0
    squares: int = 0  # of the posts' tokens
    # Rows of the batch in hand, which so far only the words include. `add_up` does the rest.
    added: tuple[int, ...] = ()

    def with_added(self, new: "Pool") -> "Pool":
        words, added = self.words + new.words, self.added + new.added
        return Pool(words, self.mean, self.tokens, self.squares, added)


class Opened(NamedTuple):
    """A review case, by the post that opened it."""

    id: str
    decision_id: str
    match: dict[str, Any]
    at: float
    published: bool = False


class Block(Struct):
    """Its posts stay packed, since a new post needs only their terms."""

    began: float
    terms: bytes = b""
    lines: bytes = b""  # of JSON, each with an id and a text
    # By view, of all its posts. It is a cache, and can be made again from their texts.
    pools: dict[str, Pool] = {}

    @property
    def size(self) -> int:
        return len(self.terms) // (2 * TERM)

    @property
    def posts(self) -> list[KeptPost]:
        lines = map(msgspec.json.decode, self.lines.splitlines())
        pairs = zip(lines, sliced(self.terms, 2 * TERM), strict=True)
        return [KeptPost(id_, text, bytes(terms)) for (id_, text), terms in pairs]

    def append(self, post: KeptPost) -> None:
        self.terms += post.terms
        self.lines += _encode((post.id, post.text)) + b"\n"


class _Header(Struct):
    format: int
    count: int
    # Of each: when it began, its posts, the length of their lines, and by view its pool's tokens,
    # squares, dimension and length of words.
    blocks: list[tuple[float, int, int, dict[str, tuple[int, int, int, int]]]]
    cases: dict[str, Opened]


_encode = msgspec.json.Encoder().encode
_decode_header = msgspec.json.Decoder(_Header).decode
_stamps = Random()  # its own, which no program's seed reaches


class Account(Struct):
    blocks: list[Block] = []
    count: int = 0  # of its posts, with those that have expired or been pushed out
    cases: dict[str, Opened] = {}  # by gallery
    size: int = 0  # how many posts its blocks have

    @property
    def posts(self) -> list[KeptPost]:
        return [post for block in self.blocks for post in block.posts]

    def pools(self, view: str) -> list[Pool]:
        """Of each block. None at all if a block has none for this view."""
        pools = []
        for block in self.blocks:
            if view not in block.pools:
                return []
            pools.append(block.pools[view])
        return pools

    def add(self, post: KeptPost, at: float, pools: dict[str, Pool], span: float) -> bool:
        """False for a text that it has, or has had. A block takes posts for `span` seconds."""
        if self.count > self.size > 0 and at < self.blocks[0].began:  # it was pushed out
            return False
        text = post.terms[TERM:]
        for block in self.blocks:
            if text in block.terms:
                return False
        last = self.blocks[-1] if self.blocks else None
        if last is None or last.size >= BLOCK or at > last.began + span:
            last = Block(at, pools=dict(pools))
            self._keep([*self.blocks[-1:], last])
        else:
            last.pools = {
                k: old.with_added(pools[k]) for k, old in last.pools.items() if k in pools
            }
        last.append(post)
        last.began = min(last.began, at)
        self.count += 1
        self.size += 1
        return True

    def drop_before(self, at: float) -> None:
        for block in self.blocks:
            if block.began < at:
                self._keep([each for each in self.blocks if each is not block])

    def remove(self, terms: set[bytes]) -> list[KeptPost]:
        """The posts with any of these terms, which it gives, and the cases that they opened."""
        gone, blocks = list[KeptPost](), []
        for block in self.blocks:
            rest = Block(block.began)
            for post in block.posts:
                (rest if terms.isdisjoint(sliced(post.terms, TERM)) else gone).append(post)
            blocks.append(block if rest.size == block.size else rest)
        self._keep([block for block in blocks if block.size])
        self.count -= len(gone)
        ids = {post.id for post in gone}
        self.cases = {name: case for name, case in self.cases.items() if case.id not in ids}
        return gone

    def pack(self) -> bytes:
        """A new stamp, the number of posts, their terms, a line of JSON, and the blocks' bytes.

        Its pools must have been added up.
        """
        stamp = _stamps.getrandbits(8 * STAMP).to_bytes(STAMP)
        head, blocks, tail = [stamp, self.size.to_bytes()], [], [b"\n"]
        for block in self.blocks:
            head.append(block.terms)
            tail.append(block.lines)
            sizes = {}
            for view, pool in block.pools.items():
                assert not pool.added
                sizes[view] = pool.tokens, pool.squares, len(pool.mean) // 2, len(pool.words)
                tail += pool.mean, pool.words
            blocks.append((block.began, block.size, len(block.lines), sizes))
        head.append(_encode(_Header(FORMAT, self.count, blocks, self.cases)))
        return b"".join(head + tail)

    @classmethod
    def unpack(cls, stored: bytes) -> Self:
        size, terms_at = stored[STAMP], STAMP + 1
        header_at = terms_at + 2 * TERM * size
        at = stored.index(b"\n", header_at) + 1
        header, blocks = _read_header(stored[header_at:at]), []
        for began, posts, length, sizes in header.blocks:
            terms_end = terms_at + 2 * TERM * posts
            block = Block(began, stored[terms_at:terms_end], stored[at : at + length])
            terms_at, at = terms_end, at + length
            for view, (tokens, squares, dimension, words) in sizes.items():
                words_at = at + 2 * dimension
                mean, at = stored[at:words_at], words_at + words
                block.pools[view] = Pool(stored[words_at:at], mean, tokens, squares)
            blocks.append(block)
        return cls(blocks, header.count, header.cases, size)

    def _keep(self, blocks: list[Block]) -> None:
        self.blocks, self.size = blocks, sum(block.size for block in blocks)


def _read_header(line: bytes) -> _Header:
    try:
        header = _decode_header(line)
    except msgspec.ValidationError as error:
        raise HolueError(NEWER) from error
    if header.format > FORMAT:
        raise HolueError(NEWER)
    return header


def id_term(id_: str) -> bytes:
    return hashlib.blake2b(id_.encode(), digest_size=TERM).digest()


def text_term(text_hash: str) -> bytes:
    return bytes.fromhex(text_hash)[:TERM]
