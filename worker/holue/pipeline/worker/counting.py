"""Counts what a worker has published, for its metrics and its log."""

import logging
import time
from collections import Counter
from collections.abc import Sequence

from holue.pipeline.deciding import Decisions
from holue.pipeline.matches import ACTIONS
from holue.pipeline.reasons import Reason, has
from holue.pipeline.worker.gathering import PolledBatch
from holue.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

REPORT_SECONDS = 60


class Counting:
    def __init__(self, metrics: Metrics) -> None:
        self.counts = Counter(decided=0, pending=0, dead_letters=0, tombstones=0, textless=0)
        self._metrics, self._reported = metrics, time.monotonic()

    def add(self, batch: PolledBatch, decided: Sequence[Decisions]) -> None:
        self._metrics.batch.observe(len(batch))
        for decisions in decided:
            self._add_decisions(decisions)
        if len(batch.items) < len(batch):
            self._add_undecided(batch)
        if time.monotonic() - self._reported > REPORT_SECONDS:
            self.report("so far")

    def report(self, when: str) -> None:
        self._reported = time.monotonic()
        log.info("%s: %s", when, " ".join(f"{name}={n}" for name, n in self.counts.items()))

    def _add_decisions(self, decisions: Decisions) -> None:
        metrics = self._metrics
        kinds = Counter(zip(decisions.severity.tolist(), decisions.pending.tolist(), strict=True))
        for (severity, is_pending), count in kinds.items():
            status = "pending" if is_pending else "final"
            metrics.decisions.labels(ACTIONS[severity], status).inc(count)
        metrics.p_error.observe(decisions.p_error)
        metrics.failed.inc(has(decisions.reasons, Reason.SCORING_FAILED).sum())
        oldest = min(item.at for item in decisions.items)
        metrics.age.observe(time.time() - oldest.timestamp())
        self.counts.update(decided=len(decisions), pending=int(decisions.pending.sum()))

    def _add_undecided(self, batch: PolledBatch) -> None:
        dead_letters = len(batch.unreadable)
        tombstones = sum(record.value is None for record in batch.records)
        textless = len(batch) - len(batch.items) - dead_letters - tombstones
        self._metrics.dead_letters.inc(dead_letters)
        self._metrics.tombstones.inc(tombstones)
        self._metrics.textless.inc(textless)
        self.counts.update(dead_letters=dead_letters, tombstones=tombstones, textless=textless)
