"""Items in, decisions out: what `holue run`, `score` and `serve` share."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from more_itertools import flatten

from holue.encoder.backbone import upload
from holue.encoder.batch import Encoded
from holue.encoder.encoder import Encoder
from holue.encoder.factory import choose_device
from holue.encoder.files import find_backbone
from holue.messages import AppliedRule, Decision, Item
from holue.pipeline.deciding import Follow, Handling, Read, decide, unscored
from holue.pipeline.kernels import Kernels
from holue.pipeline.shares import InputShares, Likelihoods
from holue.pipeline.watcher import Watcher
from holue.rules.reading import Seen, read_all, seen_in
from holue.settings import Settings
from holue.telemetry.logs import where
from holue.telemetry.metrics import Metrics, SnapshotMetrics
from holue.text.batching import batched
from holue.text.markup import Markup
from holue.text.posts import Post, read_posts
from holue_gallery.errors import HolueError
from holue_gallery.storage.snapshot import Snapshot
from holue_gallery.storage.store import Store

if TYPE_CHECKING:  # CEL is imported only once there are rules
    from holue.rules.ruleset import RuleSet

log = logging.getLogger(__name__)

# On a CPU a second or so of work, which bounds how long an edit or a SIGTERM waits.
BATCH_CHARACTERS = {"cpu": 32_000, "cuda": 1_000_000}
BATCH_SIZE = {"cpu": 256, "cuda": 1024}


class Scored(NamedTuple):
    decisions: list[Decision]
    posts: list[Post | None]  # None where scoring failed
    # On the device: of each main part, or zeros.
    vectors: torch.Tensor
    evidence: Likelihoods  # of the unknown shares; none if scoring failed for any of the batch


class Scorer:
    """Several threads can use it at once, each on a batch of its own."""

    def __init__(self, settings: Settings, store: Store, metrics: Metrics | None = None) -> None:
        self._markup = settings.markup
        self.device = choose_device(settings.device)
        self._kernels = Kernels(settings.kernel, self.device)
        self.kernel = self._kernels.preferred
        self.batch_size = settings.batch_size or BATCH_SIZE[self.device]
        self.batch_characters = settings.batch_characters or BATCH_CHARACTERS[self.device]
        files = find_backbone(settings.backbone)
        self._handling = Handling(
            settings.uncertain_action, settings.unreadable_action, files.family
        )
        self.watcher = Watcher(store, settings, files.fingerprint, self.device)
        self.encoder = Encoder(
            files, self.device, settings.backend, settings.repeat_cache, settings.precision
        )
        self.metrics = metrics or Metrics()
        self._counted: RuleSet | None = None
        self.metrics.registry.register(SnapshotMetrics(self.watcher.served))

    def batches(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        return batched(items, lambda item: item.texts, self.batch_size, self.batch_characters)

    def decide(
        self,
        items: Iterable[Item],
        against: Sequence[Snapshot] = (),
        tried: "RuleSet | None" = None,
    ) -> list[Decision]:
        """A decision for each of any number of items."""
        scored = (self.score(batch, against, tried=tried) for batch in self.batches(items))
        return [decision for each in scored for decision in each.decisions]

    def adapting(
        self, items: Iterable[Item], follow: Follow | None = None
    ) -> Iterator[list[Decision]]:
        """Each batch's decisions, at the unknown shares that the items before it suggest."""
        shares = InputShares()
        for batch in self.batches(items):
            scored = self.score(batch, follow=follow, shares=shares)
            shares.count(scored.evidence)
            yield scored.decisions

    def score(
        self,
        batch: Sequence[Item],
        against: Sequence[Snapshot] = (),
        follow: Follow | None = None,
        shares: InputShares | None = None,
        tried: "RuleSet | None" = None,
    ) -> Scored:
        """By default against the served galleries, and only then by the live or `tried` rules too.

        An item that breaks scoring goes to review.
        """
        if not batch:
            return self.give_up([], against)
        try:
            return self._score(batch, against, follow, shares, tried)
        except HolueError:
            raise
        except Exception as error:
            if half := len(batch) // 2:
                halves = batch[:half], batch[half:]
                a, b = (self.score(some, against, follow, shares, tried) for some in halves)
                vectors = torch.cat([a.vectors, b.vectors])
                return Scored(a.decisions + b.decisions, a.posts + b.posts, vectors, {})
            # If this fails too the fault is not the item's, and must not drain the topic.
            harmless = replace(batch[0], texts=["Is anything wrong?"], fields=())
            self._score([harmless], against, tried=tried)
            log.error("scoring %s failed: %s", batch[0].decision_id, where(error))
            return self.give_up(batch, against, tried)

    def give_up(
        self,
        items: Sequence[Item],
        against: Sequence[Snapshot] = (),
        tried: "RuleSet | None" = None,
        with_rules: bool = True,
    ) -> Scored:
        """Decisions with no scores, which the rules still act on."""
        snapshots, rules = self._in_force(against, tried)
        decisions = []
        for item in items:
            applied = self._apply_unscored(rules, item) if rules and with_rules else []
            decisions.append(unscored(item, applied, snapshots, self._handling))
        vectors = torch.zeros(len(items), self.encoder.files.dimension, device=self.device)
        return Scored(decisions, [None] * len(items), vectors, {})

    def encode(self, items: Sequence[Item]) -> Scored:
        """With no decisions, so it needs no gallery."""
        posts = read_posts(items, self._markup)
        encoded = self._encode(posts)
        return Scored([], [*posts], _main_vectors(posts, encoded), {})

    def _score(
        self,
        items: Sequence[Item],
        against: Sequence[Snapshot],
        follow: Follow | None = None,
        shares: InputShares | None = None,
        tried: "RuleSet | None" = None,
    ) -> Scored:
        with self.metrics.stage.labels("read").time():
            posts = read_posts(items, self._markup)
        encoded = self._encode(posts)
        with self.metrics.stage.labels("score").time():
            # After the backbone, which takes nearly all the time, so an edit applies to this batch.
            snapshots, rules = self._in_force(against, tried)
            if shares:
                snapshots = [shares.adapt(each) for each in snapshots]
            batch = self._with_rules(items, posts, rules)
            kernel_for = self._kernels.for_snapshot
            decisions, evidence = decide(
                batch, encoded, snapshots, kernel_for, self._handling, follow
            )
        return Scored(decisions, [*posts], _main_vectors(posts, encoded), evidence)

    def _in_force(
        self, against: Sequence[Snapshot], tried: "RuleSet | None"
    ) -> tuple[Sequence[Snapshot], "RuleSet | None"]:
        if against:
            return against, None
        if not tried:
            return self.watcher.refresh(), self.watcher.rules
        with suppress(HolueError):  # rules can be tried before there is anything to serve
            return self.watcher.refresh(), tried
        return [], tried

    def _with_rules(
        self, items: Sequence[Item], posts: Sequence[Post], rules: "RuleSet | None"
    ) -> list[Read]:
        if not rules or not rules.definitions.rules:
            return [Read(item, post, []) for item, post in zip(items, posts, strict=True)]
        with self.metrics.stage.labels("rules").time():
            applied = self._apply(rules, items, [*map(seen_in, items, posts)])
        return [*map(Read, items, posts, applied)]

    def _apply_unscored(self, rules: "RuleSet", item: Item) -> list[AppliedRule]:
        """If its markup is what breaks, the rules see it as it was sent."""
        markups: list[Markup] = [self._markup, "none"]
        for markup in markups:
            try:
                return self._apply(rules, [item], [read_all(item, markup)])[0]
            except Exception as error:
                log.error("the rules failed on %s: %s", item.decision_id, where(error))
        return []

    def _apply(
        self, rules: "RuleSet", items: Sequence[Item], seen: Sequence[Seen]
    ) -> list[list[AppliedRule]]:
        applied = rules.apply_to_each(items, seen)
        if not rules.version:  # they are only being tried
            return applied
        if rules is not self._counted:  # so that each counter is there before its first failure
            self._counted = rules
            for each in rules.definitions.rules:
                self.metrics.failed_rules.labels(each.name)
        for rule in flatten(applied):
            if rule.failed:
                self.metrics.failed_rules.labels(rule.name).inc()
        return applied

    def _encode(self, posts: Sequence[Post]) -> Encoded:
        with self.metrics.stage.labels("tokenise").time():
            batch = self.encoder.prepare([part.texts for post in posts for part in post.parts])
        with self.metrics.stage.labels("backbone").time():
            return self.encoder.run(batch)


def _main_vectors(posts: Sequence[Post], encoded: Encoded) -> torch.Tensor:
    """A post's main part has no links, quotes or footer, which unlike posts may share."""
    vectors, counts = encoded.probes.pooled().vectors, np.array([len(p.parts) for p in posts])
    return vectors[upload(counts.cumsum() - counts + (counts > 1), vectors.device)]
