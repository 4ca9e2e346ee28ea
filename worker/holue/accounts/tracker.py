"""Adds each post to its account, and scores the account in the post's place."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from redis import Redis

from holue.accounts.account import KEPT_CHARACTERS, Account, Block, KeptPost, Pool
from holue.accounts.cases import settle_look
from holue.accounts.store import AccountStore, InMemory, Keeper, half_life
from holue.connection.pause import Pause
from holue.encoder.backbone import upload
from holue.encoder.batch import Encoded
from holue.encoder.views import whole_texts
from holue.messages import Match
from holue.scoring.deciding import Followed, Galleries, KernelFor, Read
from holue.scoring.matching import match_accounts
from holue.scoring.scorer import Scorer
from holue.settings import Settings
from holue.text.erasure import read_hash
from holue.text.posts import read_whole
from holue.text.refusals import Sent
from holue_gallery.model.pools import SETTLED
from holue_gallery.probes import Probes
from holue_gallery.storage.snapshot import Snapshot
from holue_gallery.vocabulary import count_words, words_of

REENCODED = 256  # kept posts for each batch, of accounts that lack a gallery's view


class _Arrival(NamedTuple):
    place: int  # in the batch
    decision_id: str
    post: KeptPost
    sent: Sent
    pools: dict[str, Pool]  # by view


class _Look(NamedTuple):
    """An account as it was after one post."""

    arrival: _Arrival
    account: Account
    pools: dict[str, Pool]
    posts: int


@dataclass
class _Turn:
    """The tracker's work on one batch."""

    batch: Sequence[Read]
    galleries: list[Snapshot]
    kernel_for: KernelFor
    room: int = REENCODED
    found: dict[str, dict[int, Match]] = field(default_factory=lambda: defaultdict(dict))


class Tracker:
    """It is called under the scorer's lock. In a replay it changes no account."""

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

    def __call__(
        self, batch: Sequence[Read], galleries: Galleries, kernel_for: KernelFor
    ) -> Followed:
        with self._scorer.metrics.stage.labels("accounts").time():
            ours = [pair for pair in galleries if pair[1].policy.kind == "author"]
            turn = _Turn(batch, [snapshot for _, snapshot in ours], kernel_for)
            arrivals = self._arrivals(batch, ours)
            if not self._pause:
                with self._pause.on_failure():
                    self._update(turn, arrivals, self._keeper)
                    return turn.found
            self._scorer.metrics.untracked.inc(sum(map(len, arrivals.values())))
            if not turn.found:  # or else the write may have landed, with its cases
                self._update(turn, arrivals, InMemory())
            return turn.found

    def _arrivals(self, batch: Sequence[Read], galleries: Galleries) -> dict[str, list[_Arrival]]:
        names, now = {snapshot.gallery for _, snapshot in galleries}, self._clock()
        places = [place for place, each in enumerate(batch) if _is_tracked(each, names)]
        wholes = [*accumulate((len(each.post.parts) for each in batch), initial=0)]
        typed = [each.post.visible for each in batch for _ in each.post.parts] if galleries else []
        views = {_view(snapshot): (encoded, snapshot) for encoded, snapshot in galleries if places}
        pools = {
            view: _pools(encoded, snapshot, typed, [wholes[place] for place in places])
            for view, (encoded, snapshot) in views.items()
        }
        found = defaultdict[str, list[_Arrival]](list)
        for number, place in enumerate(places):
            item = batch[place].item
            hashed = read_hash(item.texts[0])
            sent = Sent(min(item.at.timestamp(), now), item.id, item.author, [hashed])
            post, own = (
                KeptPost.of(item.id, item.texts[0], hashed),
                {v: p[number] for v, p in pools.items()},
            )
            found[item.author or ""].append(_Arrival(place, item.decision_id, post, sent, own))
        return found

    def _update(self, turn: _Turn, arrivals: dict[str, list[_Arrival]], keeper: Keeper) -> None:
        """Again for the accounts that another worker has changed meanwhile."""
        authors, oldest = [*arrivals], self._clock() - self._life
        while authors:
            loaded = dict(zip(authors, keeper.load(authors), strict=True))
            erased = iter(keeper.refused([each.sent for a in authors for each in arrivals[a]]))
            accounts = {a: Account.unpack(old) if old else Account() for a, old in loaded.items()}
            changed, looks = set[str](), list[_Look]()
            for author, account in accounts.items():
                account.drop_before(oldest)
                for each in arrivals[author]:
                    self._mend(account, turn)
                    if next(erased) or each.sent.at < oldest:
                        looks.append(_Look(each, account, each.pools, 0))
                        continue
                    if account.add(each.post, each.sent.at, each.pools, self._life / 2):
                        changed.add(author)
                    looks.append(_look(each, account))
            for snapshot in turn.galleries if looks else ():
                for look, match in zip(looks, self._match(looks, snapshot, turn), strict=True):
                    chosen = turn.batch[look.arrival.place].chosen
                    may_open = not self._replaying and (not chosen or snapshot.gallery in chosen)
                    if settle_look(
                        match, look.account, look.arrival.decision_id, look.posts, may_open
                    ):
                        changed.add(look.arrival.sent.author or "")
                    turn.found[snapshot.gallery][look.arrival.place] = match
            new = {} if self._replaying else {a: (loaded[a], accounts[a].pack()) for a in changed}
            authors = keeper.save(new) if new else []

    def _match(self, looks: Sequence[_Look], snapshot: Snapshot, turn: _Turn) -> list[Match]:
        view, device = _view(snapshot), self._scorer.device
        pools = [look.pools[view] for look in looks]
        counts = [(p.tokens, p.squares, max(x.posts, 1)) for p, x in zip(pools, looks, strict=True)]
        tokens, squares, posts = upload(np.array(counts, np.float32), device).T
        sums = upload(np.stack([pool.mean for pool in pools]), device) * tokens[:, None]
        probes, size = Probes.of_pools(count_words([p.words for p in pools]), sums, tokens, squares)
        return match_accounts(probes, size, posts, snapshot, turn.kernel_for(snapshot))

    def _mend(self, account: Account, turn: _Turn) -> None:
        """After an erasure, a new gallery or another backbone, pools are made from the texts."""
        for snapshot, block in _lacking(account, turn.galleries):
            if turn.room > 0:
                turn.room -= len(block.posts)
                read = [read_whole(post.text, self._markup) for post in block.posts]
                encoder = self._scorer.encoder.read_as(snapshot.manifest.fingerprint)
                encoded = encoder.encode([[plain] for plain, _ in read])
                pools = _pools(encoded, snapshot, [[typed] for _, typed in read], range(len(read)))
                block.pools[_view(snapshot)] = reduce(Pool.join, pools)


def following(settings: Settings, scorer: Scorer, redis: Redis, replaying: bool) -> Tracker | None:
    """For the stream's items."""
    if not settings.track_authors:
        return None
    return Tracker(settings, scorer, AccountStore(redis, settings), replaying)


def _is_tracked(read: Read, author_galleries: set[str]) -> bool:
    """A rule that exempts a post, or that chooses only other galleries, keeps it out."""
    item, post, rules = read
    if not item.author or item.pooled or not any(post.parts[0].texts):
        return False
    wanted = not read.chosen or not author_galleries.isdisjoint(read.chosen)
    return wanted and not any(rule.exempt for rule in rules)


def _view(snapshot: Snapshot) -> str:
    return snapshot.policy.view.key(snapshot.manifest.fingerprint or "")


def _lacking(account: Account, galleries: Sequence[Snapshot]) -> Iterator[tuple[Snapshot, Block]]:
    return (
        (g, block) for g in galleries for block in account.blocks if _view(g) not in block.pools
    )


def _look(arrival: _Arrival, account: Account) -> _Look:
    """An account whose pools have yet to be mended waits for its next post."""
    pools = {view: pool for view in arrival.pools if (pool := account.pool(view))}
    if len(pools) < len(arrival.pools):
        return _Look(arrival, account, arrival.pools, 0)
    held = sum(len(block.posts) for block in account.blocks)
    return _Look(arrival, account, pools, held if held < SETTLED else account.count)


def _pools(
    encoded: Encoded, snapshot: Snapshot, typed: Sequence[Sequence[str]], items: Sequence[int]
) -> list[Pool]:
    """One for each of these encoded items, which have one text each."""
    probes = whole_texts(snapshot.policy.view, encoded, typed)
    rows = np.searchsorted([text.item for text in encoded.texts], items)
    table = torch.column_stack([probes.tokens.clamp(min=1), probes.vectors]).cpu().numpy()[rows]
    words = (words_of(encoded.plain[item][0][:KEPT_CHARACTERS]) for item in items)
    return [
        Pool(row[1:], int(row[0]), int(row[0]) ** 2, w) for row, w in zip(table, words, strict=True)
    ]
