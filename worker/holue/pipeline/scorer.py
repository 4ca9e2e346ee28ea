"""Items in, decisions out: the steps that the worker, files and every call share, in order."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from more_itertools import flatten

from holue.encoder.encoder import Encoder
from holue.encoder.factory import choose_device
from holue.encoder.files import find_backbone
from holue.messages import Decision, Item
from holue.pipeline.choosing import match_posts
from holue.pipeline.deciding import Decisions, Fallbacks, decide, unscored
from holue.pipeline.kernels import Kernels
from holue.pipeline.likelihoods import likelihoods_of
from holue.pipeline.matches import Matches
from holue.pipeline.ruling import Ruling
from holue.pipeline.scoring import KernelFor, score_parts
from holue.pipeline.shares import InputShares, Likelihoods
from holue.pipeline.table import Rows, Table
from holue.pipeline.unsupported import discount
from holue.pipeline.watcher import Watcher
from holue.pipeline.writing import as_objects
from holue.settings import Settings
from holue.telemetry.logs import where
from holue.telemetry.metrics import Metrics, SnapshotMetrics
from holue.text.batching import batched
from holue.text.posts import read_posts
from holue_gallery.errors import HolueError
from holue_gallery.storage.snapshot import Snapshot
from holue_gallery.storage.store import Store

if TYPE_CHECKING:  # CEL is imported only once there are rules
    from holue.rules.ruleset import RuleSet

log = logging.getLogger(__name__)

# On a CPU a second or so of work, which bounds how long an edit or a SIGTERM waits.
BATCH_CHARACTERS = {"cpu": 32_000, "cuda": 1_000_000}
BATCH_SIZE = {"cpu": 256, "cuda": 1024}

# The matches of the posts that stand for their accounts, with their rows. A later one stands.
Followed = Sequence[tuple[Rows, Matches]]
Follow = Callable[[Table, Sequence[Snapshot], KernelFor], Followed]


class Scored(NamedTuple):
    table: Table | None  # None if scoring failed
    decisions: Decisions
    evidence: Likelihoods  # of the galleries' unknown shares


class Choices(NamedTuple):
    """How a batch is scored. By default that is against the served galleries and the live rules."""

    against: Sequence[Snapshot] = ()  # in place of the served galleries, and then with no rules
    tried: "RuleSet | None" = None  # in place of the live rules
    follow: Follow | None = None
    shares: InputShares | None = None


AS_SERVED = Choices()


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
        self._fallbacks = Fallbacks(settings.uncertain_action, settings.unreadable_action)
        self.watcher = Watcher(store, settings, files.fingerprint, self.device)
        self.encoder = Encoder(
            files, self.device, settings.backend, settings.repeat_cache, settings.precision
        )
        self.metrics = metrics or Metrics()
        self._ruling = Ruling(settings.markup, self.metrics)
        self.metrics.registry.register(SnapshotMetrics(self.watcher.served))

    @torch.inference_mode()
    def _steps(self, items: Sequence[Item], choices: Choices) -> Scored:
        table = self.read(items)
        with self.metrics.timing("score"):
            # After the backbone, which takes nearly all the time, so an edit applies to this batch.
            snapshots, rules = self._in_force(choices)
            kernel_for = self._kernels.for_snapshot

            table = self._ruling.apply(rules, table)
            followed = choices.follow(table, snapshots, kernel_for) if choices.follow else []
            scores = score_parts(table, snapshots, _alone(table, snapshots, followed), kernel_for)
            matches = [match_posts(table, each, scores.get(each.gallery)) for each in snapshots]
            matches = [_with_accounts(each, followed) for each in matches]
            matches = discount(
                table, snapshots, matches, self.encoder.files.family, self._fallbacks
            )
            decisions = decide(table, matches, self._fallbacks)
            return Scored(table, decisions, likelihoods_of(table, snapshots, scores, decisions))

    def read(self, items: Sequence[Item]) -> Table:
        """The steps that need no gallery."""
        with self.metrics.timing("read"):
            posts = read_posts(items, self._markup)
        with self.metrics.timing("tokenise"):
            tokens = self.encoder.prepare(posts.texts)
        with self.metrics.timing("backbone"):
            encoded = self.encoder.run(tokens)
        return Table(items, posts, encoded, [[]] * len(items))

    def batches(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        return batched(items, lambda item: item.texts, self.batch_size, self.batch_characters)

    def decide(
        self,
        items: Iterable[Item],
        against: Sequence[Snapshot] = (),
        tried: "RuleSet | None" = None,
        follow: Follow | None = None,
    ) -> list[Decision]:
        """A decision for each of any number of items, as objects."""
        choices = Choices(against, tried, follow)
        scored = flatten(self.score(batch, choices) for batch in self.batches(items))
        return [decision for each in scored for decision in as_objects(each.decisions)]

    def adapting(self, items: Iterable[Item], follow: Follow | None = None) -> Iterator[Decisions]:
        """Each batch's decisions, at the unknown shares that the items before it suggest."""
        shares = InputShares()
        for batch in self.batches(items):
            for scored in self.score(batch, Choices(follow=follow, shares=shares)):
                shares.count(scored.evidence)
                yield scored.decisions

    def score(self, batch: Sequence[Item], choices: Choices = AS_SERVED) -> list[Scored]:
        """The batch in one piece; or in several, if an item breaks scoring and goes to review."""
        if not batch:
            return []
        try:
            return [self._steps(batch, choices)]
        except HolueError:
            raise
        except Exception as error:
            half = len(batch) // 2
            if half:
                return self.score(batch[:half], choices) + self.score(batch[half:], choices)
            # If this fails too the fault is not the item's, and must not drain the topic.
            harmless = replace(batch[0], texts=["Is anything wrong?"], fields=())
            self._steps([harmless], Choices(choices.against, choices.tried))
            log.error("scoring %s failed: %s", batch[0].decision_id, where(error))
            return self.give_up(batch, choices)

    def give_up(
        self, items: Sequence[Item], choices: Choices = AS_SERVED, with_rules: bool = True
    ) -> list[Scored]:
        """Decisions with no scores, which the rules still act on."""
        if not items:
            return []
        snapshots, rules = self._in_force(choices)
        applied = [self._ruling.apply_unscored(rules if with_rules else None, x) for x in items]
        return [Scored(None, unscored(items, applied, snapshots, self._fallbacks), {})]

    def _in_force(self, choices: Choices) -> tuple[Sequence[Snapshot], "RuleSet | None"]:
        if choices.against:
            return choices.against, None
        if choices.tried:
            with suppress(HolueError):  # rules can be tried before there is anything to serve
                return self.watcher.refresh(), choices.tried
            return [], choices.tried
        served = self.watcher.refresh()
        if choices.shares:
            served = [choices.shares.adapt(each) for each in served]
        return served, self.watcher.rules


def _alone(table: Table, snapshots: Sequence[Snapshot], followed: Followed) -> dict[str, Rows]:
    """By gallery, the posts that do not stand for their accounts."""
    alone = {each.gallery: np.ones(len(table), bool) for each in snapshots}
    for rows, matches in followed:
        alone[matches.gallery][rows] = False
    return {gallery: np.flatnonzero(mask) for gallery, mask in alone.items()}


def _with_accounts(matches: Matches, followed: Followed) -> Matches:
    for rows, of_accounts in followed:
        if of_accounts.gallery == matches.gallery:
            matches = matches.put(rows, of_accounts)
    return matches
