"""Adds each post to its account, and scores the account in the post's place."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Lock
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from redis import Redis
from torch import Tensor

from holue.accounts.account import Account, Block, KeptPost, Pool
from holue.accounts.cases import OF_ONE_POST, has_opened, note_published, settle
from holue.accounts.pools import add_up
from holue.accounts.store import AccountStore, InMemory, Keeper, half_life
from holue.encoder.batch import Encoded
from holue.encoder.views import whole_texts
from holue.erasure.contract import EXCERPT
from holue.erasure.refusals import SentPost
from holue.messages import Item
from holue.pipeline.deciding import Decisions
from holue.pipeline.matches import Matches
from holue.pipeline.matching import match_rows
from holue.pipeline.reasons import Reason, has, named
from holue.pipeline.scorer import Followed, Scorer
from holue.pipeline.scoring import KernelFor, score_accounts
from holue.pipeline.table import Rows, Table
from holue.pipeline.writing import match_objects
from holue.redis.pause import Pause
from holue.settings import Settings
from holue.text.markup import Markup
from holue.text.posts import read_whole
from holue_gallery.probes import Probes
from holue_gallery.storage.snapshot import Snapshot
from holue_gallery.tensors import upload
from holue_gallery.words.vocabulary import count_words, words_of_each

REENCODED = 256  # kept posts for each batch, of accounts that lack a gallery's view

# Only a post that is being decided can open a case, and a replay changes no account at all.
Purpose = Literal["deciding", "catching up", "replaying"]


class _Arrival(Struct):
    row: int  # in the table
    post: KeptPost
    sent: SentPost
    pools: dict[str, Pool]  # by view, of this post alone


class _Look(Struct):
    """An account as it was after one post."""

    row: int
    account: Account
    pools: dict[str, list[Pool]]  # by view
    posts: int  # that are scored
    ever: int


class _Texts(NamedTuple):
    """Encoded texts in one view. A pool's `added` are rows of these."""

    vectors: Tensor
    tokens: Tensor


class _Setup(NamedTuple):
    scorer: Scorer
    purpose: Purpose
    markup: Markup
    life: float  # seconds, after which a post is no part of its account


class Tracker:
    """If Redis does not take a table's posts, they are scored without their earlier ones."""

    def __init__(
        self,
        settings: Settings,
        scorer: Scorer,
        keeper: Keeper,
        purpose: Purpose = "deciding",
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._setup = _Setup(scorer, purpose, settings.markup, half_life(settings))
        self._metrics, self._keeper, self._clock = scorer.metrics, keeper, clock
        self._pause = Pause("posts are not being added to their accounts for now")
        self._lock = Lock()  # or two batches would each have to do the other's accounts again
        self._missed = set[str]()  # tables, by their first decision id

    def __call__(self, table: Table, snapshots: Sequence[Snapshot], kernels: KernelFor) -> Followed:
        galleries = [each for each in snapshots if each.policy.kind == "author"]
        with self._metrics.timing("accounts"):
            rows = _tracked_rows(table, {each.gallery for each in galleries})
            if not rows:
                return []
            update = _Update(self._setup, table, rows, galleries, kernels, self._clock())
            with self._lock:
                if not self._pause:
                    with self._pause.on_failure():
                        update.apply(self._keeper)
                        return update.found
            if self._setup.purpose != "replaying":
                self._missed.add(table.items[0].decision_id)
            if self._setup.purpose == "deciding":
                self._metrics.untracked.inc(len(rows))
            if not update.found:  # or else the write may have landed, with its cases
                update.apply(InMemory())
            return update.found

    def pop_missed(self, table: Table) -> bool:
        """Whether Redis failed to take that table's posts. It answers once."""
        first = table.items[0].decision_id
        was_missed = first in self._missed
        self._missed.discard(first)
        return was_missed

    def published(self, decisions: Decisions) -> None:
        """Once these are on their topic, the cases among them cannot be lost."""
        if self._setup.purpose == "deciding":
            for row in np.flatnonzero(has(decisions.reasons, Reason.ACCOUNT)).tolist():
                with self._pause.on_failure():
                    self._note_published(decisions.items[row])

    def _note_published(self, item: Item) -> None:
        """Again if another worker changes the account meanwhile."""
        author = item.author or ""
        while True:
            (stored,) = self._keeper.load([author])
            account = Account.unpack(stored) if stored else Account()
            if not note_published(account, item.decision_id):
                return
            if not self._keeper.save({author: (stored, account.pack())}):
                return


class _Update:
    """The tracker's work on one table."""

    def __init__(
        self,
        setup: _Setup,
        table: Table,
        rows: list[int],
        galleries: list[Snapshot],
        kernel_for: KernelFor,
        now: float,
    ) -> None:
        self._table, self._galleries, self._kernel_for = table, galleries, kernel_for
        self._setup, self._now = setup, now
        self._views = {_view(each): each for each in galleries}
        typed = table.posts.typed if galleries else []
        self._texts = {k: _texts(table.encoded, each, typed) for k, each in self._views.items()}
        self._arrivals = self._by_author(rows)
        self._room = REENCODED
        self.found: list[tuple[Rows, Matches]] = []

    def apply(self, keeper: Keeper) -> None:
        """Again for the accounts that another worker has changed meanwhile."""
        authors = [*self._arrivals]
        while authors:
            loaded = dict(zip(authors, keeper.load(authors), strict=True))
            sent = [each.sent for author in authors for each in self._arrivals[author]]
            with keeper.storing(sent) as erased:
                changed = self._change(loaded, erased)
                new = {author: (loaded[author], each.pack()) for author, each in changed.items()}
                authors = keeper.save(new) if new else []

    def _by_author(self, rows: list[int]) -> dict[str, list[_Arrival]]:
        items, hashes = self._table.items, self._table.text_hashes
        pools = _pools_of(self._table.encoded, self._table.wholes[rows]) if self._views else []
        arrivals: dict[str, list[_Arrival]] = {}
        for number, row in enumerate(rows):
            item, text_hash = items[row], hashes[row]
            post = KeptPost.of(item.id, item.texts[0], text_hash)
            sent = SentPost(min(item.at.timestamp(), self._now), item.id, item.author, [text_hash])
            own = dict.fromkeys(self._views, pools[number]) if pools else {}
            arrivals.setdefault(item.author or "", []).append(_Arrival(row, post, sent, own))
        return arrivals

    def _change(self, loaded: dict[str, bytes | None], erased: list[bool]) -> dict[str, Account]:
        """Adds these accounts' posts, and scores them. Gives the accounts that are to be saved."""
        looks, changed = list[_Look](), dict[str, Account]()
        oldest, is_erased = self._now - self._setup.life, iter(erased)
        for author, stored in loaded.items():
            account = Account.unpack(stored) if stored else Account()
            account.drop_before(oldest)
            for arrival in self._arrivals[author]:
                if next(is_erased) or arrival.sent.at < oldest:
                    looks.append(_alone(arrival, account))
                    continue
                self._mend(account)
                if account.add(arrival.post, arrival.sent.at, arrival.pools, self._setup.life / 2):
                    changed[author] = account
                looks.append(_look_at(account, arrival))

        for view in self._views:
            changed |= self._score(view, looks, changed)
        return {} if self._setup.purpose == "replaying" else changed

    def _score(
        self, view: str, looks: list[_Look], changed: dict[str, Account]
    ) -> dict[str, Account]:
        """Also adds up the pools of the changed accounts. Gives those that open a case."""
        blocks = [block for account in changed.values() for block in account.blocks]
        grown = [each.pools for each in blocks if view in each.pools and each.pools[view].added]
        groups = [look.pools[view] for look in looks] + [[pools[view]] for pools in grown]
        sums = add_up(groups, *self._texts[view])

        words = [b"".join([pool.words for pool in look.pools[view]]) for look in looks]
        probes, size = Probes.of_pools(count_words(words), *sums.part(slice(len(looks))))
        opened: dict[str, Account] = {}
        for snapshot in self._galleries:
            if _view(snapshot) == view:
                opened |= self._settle(looks, self._match(looks, probes, size, snapshot))

        if grown:
            summed = sums.part(slice(len(looks), None)).as_pools(x[view].words for x in grown)
            for pools, pool in zip(grown, summed, strict=True):
                pools[view] = pool
        return opened

    def _match(
        self, looks: list[_Look], probes: Probes, size: Tensor, gallery: Snapshot
    ) -> Matches:
        counts = [[look.posts for look in looks], [look.ever for look in looks]]
        posts, ever = upload(np.array(counts, np.float32).clip(1), self._setup.scorer.device)
        scores = score_accounts(probes, size, posts, ever, gallery, self._kernel_for(gallery))
        return match_rows(gallery, scores, len(looks))

    def _settle(self, looks: list[_Look], matches: Matches) -> dict[str, Account]:
        """Gives the accounts that open a case."""
        items, gallery = self._table.items, matches.gallery
        concerns_a_case = matches.labelled
        for place, look in enumerate(looks):
            if look.account.cases and has_opened(items[look.row], look.account, gallery):
                concerns_a_case[place] = True
        places = np.flatnonzero(concerns_a_case)

        opened: dict[str, Account] = {}
        settled = replace(matches, reasons=matches.reasons & ~named(OF_ONE_POST).value)
        if len(places):
            objects = match_objects(matches.take(places))
            for place, match in zip(places.tolist(), objects, strict=True):
                look, item = looks[place], items[looks[place].row]
                is_asked = gallery in self._table.chosen.get(look.row, [gallery])
                now = self._now if is_asked and self._setup.purpose == "deciding" else None
                if settle(match, look.account, item, look.posts, now):
                    opened[item.author or ""] = look.account
            settled = settled.put(places, Matches.of(objects))
        self.found.append((np.array([look.row for look in looks]), settled))
        return opened

    def _mend(self, account: Account) -> None:
        """After an erasure, a new gallery or another backbone, pools are made from the texts."""
        for view, snapshot in self._views.items():
            for block in account.blocks:
                if view not in block.pools and self._room > 0:
                    self._room -= block.size
                    block.pools[view] = self._encode_again(block, snapshot)

    def _encode_again(self, block: Block, snapshot: Snapshot) -> Pool:
        read = read_whole((post.text for post in block.posts), self._setup.markup)
        encoded = self._setup.scorer.encoder.encode([[plain] for plain, _ in read])
        pools = _pools_of(encoded, np.arange(len(read)))
        sums = add_up([pools], *_texts(encoded, snapshot, [[typed] for _, typed in read]))
        return sums.as_pools([b"".join(pool.words for pool in pools)])[0]


def tracker_for(
    settings: Settings, scorer: Scorer, redis: Redis, purpose: Purpose
) -> Tracker | None:
    """For the stream's items."""
    if not settings.track_authors:
        return None
    return Tracker(settings, scorer, AccountStore(redis, settings), purpose)


def _tracked_rows(table: Table, author_galleries: set[str]) -> list[int]:
    """A rule that exempts a post, or that chooses only other galleries, keeps it out."""
    is_tracked = table.is_one_post & ~table.where_rules(lambda rule: rule.exempt)
    for row, chosen in table.chosen.items():
        if author_galleries.isdisjoint(chosen):
            is_tracked[row] = False
    return [row for row in np.flatnonzero(is_tracked).tolist() if table.items[row].author]


def _look_at(account: Account, arrival: _Arrival) -> _Look:
    pools = {}
    for view in arrival.pools:
        pools[view] = account.pools(view)
        if not pools[view]:  # it has yet to be mended
            return _alone(arrival, account)
    return _Look(arrival.row, account, pools, account.size, account.count)


def _alone(arrival: _Arrival, account: Account) -> _Look:
    """A post that cannot be scored with its account is scored alone, and matches nobody."""
    return _Look(arrival.row, account, {k: [pool] for k, pool in arrival.pools.items()}, 0, 0)


def _view(snapshot: Snapshot) -> str:
    return snapshot.policy.view.key(snapshot.manifest.fingerprint or "")


def _texts(encoded: Encoded, snapshot: Snapshot, typed: Sequence[Sequence[str]]) -> _Texts:
    probes = whole_texts(snapshot.policy.view, encoded, typed)
    return _Texts(probes.vectors, probes.tokens.clamp(min=1).float())


def _pools_of(encoded: Encoded, items: Rows) -> list[Pool]:
    """One for each of these encoded items, which have one text each. It serves every view."""
    words = words_of_each([encoded.plain[item][0][:EXCERPT] for item in items.tolist()])
    rows = encoded.text_items.searchsorted(items).tolist()
    return [Pool(own, added=(row,)) for own, row in zip(words, rows, strict=True)]
