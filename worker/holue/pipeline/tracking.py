"""Adds each post to its account, and scores the account in the post's place."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
from redis import Redis

from holue.accounts.account import Account, Block, KeptPost, Pool
from holue.accounts.cases import note_published, settle
from holue.accounts.store import AccountStore, InMemory, Keeper, half_life
from holue.encoder.backbone import upload
from holue.encoder.batch import Encoded
from holue.encoder.views import whole_texts
from holue.erasure.contract import EXCERPT, read_hash
from holue.erasure.refusals import Sent
from holue.messages import Match
from holue.pipeline.deciding import Decisions
from holue.pipeline.matches import Matches
from holue.pipeline.matching import match_rows
from holue.pipeline.reasons import Reason, has
from holue.pipeline.scorer import Followed, Scorer
from holue.pipeline.scoring import KernelFor, score_accounts
from holue.pipeline.table import Rows, Table
from holue.pipeline.writing import match_objects
from holue.redis.pause import Pause
from holue.settings import Settings
from holue.text.posts import read_whole
from holue_gallery.probes import Probes
from holue_gallery.storage.snapshot import Snapshot
from holue_gallery.words.vocabulary import count_words, words_of

REENCODED = 256  # kept posts for each batch, of accounts that lack a gallery's view


class _Arrival(NamedTuple):
    place: int  # in the batch
    author: str
    post: KeptPost
    sent: Sent
    pools: dict[str, Pool]  # by view


class _Look(NamedTuple):
    """An account as it was after one post."""

    arrival: _Arrival
    account: Account
    pools: dict[str, Pool]
    posts: int  # that are scored
    ever: int
    is_new: bool  # the post has been added to it


@dataclass
class _Turn:
    """The tracker's work on one batch."""

    table: Table
    galleries: list[Snapshot]
    kernel_for: KernelFor
    room: int = REENCODED
    found: list[tuple[Rows, Matches]] = field(default_factory=list)


class Tracker:
    """In a replay it changes no account."""

    def __init__(
        self,
        settings: Settings,
        scorer: Scorer,
        keeper: Keeper,
        replaying: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._scorer, self._keeper, self._replaying = scorer, keeper, replaying
        self._markup, self._life, self._clock = settings.markup, half_life(settings), clock
        self._pause = Pause("posts are not being added to their accounts")
        self._lock = Lock()  # or two batches would each have to do the other's accounts again

    def __call__(
        self,
        table: Table,
        snapshots: Sequence[Snapshot],
        kernel_for: KernelFor,
    ) -> Followed:
        with self._lock, self._scorer.metrics.stage.labels("accounts").time():
            ours = [each for each in snapshots if each.policy.kind == "author"]
            turn = _Turn(table, ours, kernel_for)
            arrivals = self._arrivals(table, ours)
            if not self._pause:
                with self._pause.on_failure():
                    self._update(turn, arrivals, self._keeper)
                    return turn.found
            self._scorer.metrics.untracked.inc(sum(map(len, arrivals.values())))
            if not turn.found:  # or else the write may have landed, with its cases
                self._update(turn, arrivals, InMemory())
            return turn.found

    def published(self, decisions: Decisions) -> None:
        """Once these are on their topic, the cases among them cannot be lost."""
        for row in np.flatnonzero(has(decisions.reasons, Reason.ACCOUNT) & (not self._replaying)):
            each = decisions.items[row]
            authors = [each.author or ""]
            with self._pause.on_failure():
                while authors and (old := self._keeper.load(authors)[0]):
                    news = note_published(account := Account.unpack(old), each.decision_id)
                    authors = self._keeper.save({authors[0]: (old, account.pack())}) if news else []

    def _arrivals(self, table: Table, galleries: Sequence[Snapshot]) -> dict[str, list[_Arrival]]:
        names, now = {snapshot.gallery for snapshot in galleries}, self._clock()
        places = [place for place in range(len(table)) if _is_tracked(table, place, names)]
        wholes, encoded = table.wholes.tolist(), table.encoded
        typed = table.posts.typed if galleries else []
        views = {_view(snapshot): snapshot for snapshot in galleries if places}
        pools = {
            view: _pools(encoded, snapshot, typed, [wholes[place] for place in places])
            for view, snapshot in views.items()
        }
        found = defaultdict[str, list[_Arrival]](list)
        for number, place in enumerate(places):
            item, own = table.items[place], {view: each[number] for view, each in pools.items()}
            author, hashed = item.author or "", read_hash(item.texts[0])
            sent = Sent(min(item.at.timestamp(), now), item.id, author, [hashed])
            post = KeptPost.of(item.id, item.texts[0], hashed)
            found[author].append(_Arrival(place, author, post, sent, own))
        return found

    def _update(self, turn: _Turn, arrivals: dict[str, list[_Arrival]], keeper: Keeper) -> None:
        """Again for the accounts that another worker has changed meanwhile."""
        authors = [*arrivals]
        while authors:
            loaded = dict(zip(authors, keeper.load(authors), strict=True))
            accounts = {a: Account.unpack(old) if old else Account() for a, old in loaded.items()}
            posts = [each for author in authors for each in arrivals[author]]
            with keeper.storing([each.sent for each in posts]) as erased:
                pairs = zip(posts, erased, strict=True)
                looks = [self._add(x, accounts[x.author], gone, turn) for x, gone in pairs]
                changed = {look.arrival.author for look in looks if look.is_new}
                for snapshot in turn.galleries:
                    changed |= self._settle(looks, snapshot, turn)
                new = (
                    {} if self._replaying else {a: (loaded[a], accounts[a].pack()) for a in changed}
                )
                authors = keeper.save(new) if new else []

    def _add(self, arrival: _Arrival, account: Account, erased: bool, turn: _Turn) -> _Look:
        """A post that cannot be scored with its account is scored alone, and matches nobody."""
        account.drop_before(oldest := self._clock() - self._life)
        if erased or arrival.sent.at < oldest:
            return _Look(arrival, account, arrival.pools, 0, 0, False)
        self._mend(account, turn)
        is_new = account.add(arrival.post, arrival.sent.at, arrival.pools, self._life / 2)
        pools = {view: pool for view in arrival.pools if (pool := account.pool(view))}
        if len(pools) < len(arrival.pools):  # it has yet to be mended
            return _Look(arrival, account, arrival.pools, 0, 0, is_new)
        return _Look(arrival, account, pools, account.size, account.count, is_new)

    def _settle(self, looks: Sequence[_Look], snapshot: Snapshot, turn: _Turn) -> set[str]:
        """Gives the accounts that open a case."""
        opened, matches = set(), self._match(looks, snapshot, turn)
        for look, match in zip(looks, matches, strict=True):
            place = look.arrival.place
            chosen = turn.table.chosen.get(place, [snapshot.gallery])
            now = self._clock() if not self._replaying and snapshot.gallery in chosen else None
            if settle(match, look.account, turn.table.items[place], look.posts, now):
                opened.add(look.arrival.author)
        turn.found.append((np.array([look.arrival.place for look in looks]), Matches.of(matches)))
        return opened

    def _match(self, looks: Sequence[_Look], snapshot: Snapshot, turn: _Turn) -> list[Match]:
        view, device = _view(snapshot), self._scorer.device
        pools = [look.pools[view] for look in looks]
        counts = [(p.tokens, p.squares, x.posts, x.ever) for p, x in zip(pools, looks, strict=True)]
        tokens, squares, posts, ever = upload(np.array(counts, np.float32).clip(1), device).T
        sums = upload(np.stack([pool.mean for pool in pools]), device) * tokens[:, None]
        probes, size = Probes.of_pools(count_words([p.words for p in pools]), sums, tokens, squares)
        scores = score_accounts(probes, size, posts, ever, snapshot, turn.kernel_for(snapshot))
        return match_objects(match_rows(snapshot, scores, len(looks)))

    def _mend(self, account: Account, turn: _Turn) -> None:
        """After an erasure, a new gallery or another backbone, pools are made from the texts."""
        for snapshot, block in _lacking(account, turn.galleries):
            if turn.room > 0:
                turn.room -= block.size
                read = read_whole((post.text for post in block.posts), self._markup)
                encoded = self._scorer.encoder.encode([[plain] for plain, _ in read])
                pools = _pools(encoded, snapshot, [[typed] for _, typed in read], range(len(read)))
                block.pools[_view(snapshot)] = reduce(Pool.join, pools)


def following(settings: Settings, scorer: Scorer, redis: Redis, replaying: bool) -> Tracker | None:
    """For the stream's items."""
    if not settings.track_authors:
        return None
    return Tracker(settings, scorer, AccountStore(redis, settings), replaying)


def _is_tracked(table: Table, place: int, author_galleries: set[str]) -> bool:
    """A rule that exempts a post, or that chooses only other galleries, keeps it out."""
    item, rules, chosen = table.items[place], table.rules[place], table.chosen.get(place)
    if not item.author or item.pooled or not any(table.posts.texts[table.wholes[place]]):
        return False
    wanted = not chosen or not author_galleries.isdisjoint(chosen)
    return wanted and not any(rule.exempt for rule in rules)


def _view(snapshot: Snapshot) -> str:
    return snapshot.policy.view.key(snapshot.manifest.fingerprint or "")


def _lacking(account: Account, galleries: Sequence[Snapshot]) -> Iterator[tuple[Snapshot, Block]]:
    return (
        (g, block) for g in galleries for block in account.blocks if _view(g) not in block.pools
    )


def _pools(
    encoded: Encoded, snapshot: Snapshot, typed: Sequence[Sequence[str]], items: Sequence[int]
) -> list[Pool]:
    """One for each of these encoded items, which have one text each."""
    probes = whole_texts(snapshot.policy.view, encoded, typed)
    rows = np.searchsorted([text.item for text in encoded.texts], items)
    table = torch.column_stack([probes.tokens.clamp(min=1), probes.vectors]).cpu().numpy()[rows]
    words = (words_of(encoded.plain[item][0][:EXCERPT]) for item in items)
    return [
        Pool(row[1:], int(row[0]), int(row[0]) ** 2, w) for row, w in zip(table, words, strict=True)
    ]
