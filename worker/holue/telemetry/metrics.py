"""Every Prometheus metric. docs/operations.md says what each means."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from itertools import product
from threading import Lock
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from redis import RedisError

from holue_gallery.policy import SEVERITY
from holue_gallery.storage.snapshot import Snapshot

SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 600)
UP = "1 while the broker or stream can be used"
P_ERROR = (0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "holue", registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, (), "holue", registry=registry)

        def histogram(name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, "holue", registry=registry, buckets=buckets)

        self.decisions = counter("decisions", "Decisions published", "action", "status")
        self.dead_letters = counter("dead_letters", "Records that could not be read")
        self.tombstones = counter("tombstones", "Records with no value, which are skipped")
        self.textless = counter("textless", "Events with no text field, which are skipped")
        self.failed_rules = counter("rule_failures", "Items on which a rule failed", "rule")
        self.failed = counter("failed_items", "Items that crashed scoring, and went to review")
        self.lost = counter("lost_items", "Records that retention deleted before they were read")
        self.untracked = counter(
            "untracked_posts", "Posts that were decided without their accounts, for want of Redis"
        )
        self.missed = gauge("catch_up_lag", "Records that accounts and waves have yet to be given")
        self.missed_for_good = counter("catch_up_lost", "Those that they can never be given")
        self.unsearched = gauge("wave_search_lag", "Observations that wait for the search")
        self.thinned = counter("wave_history_left_out", "Observations that the sample left out")
        self.waves = counter("waves", "New waves, and surges and drifts of classes", "kind")
        _from_zero(self.waves, ["wave", "surge", "drift"])
        _from_zero(self.decisions, SEVERITY, ["final", "pending"])
        self.lag = gauge("lag", "Records waiting in this worker's partitions")
        self.connected = gauge("transport_up", UP)
        self.cutoff = gauge("review_cutoff", "The p_error under which the budget allows no review")
        self.stage = histogram("stage_seconds", "A batch's time in each stage", SECONDS, "stage")
        self.age = histogram("item_age_seconds", "Of a batch's oldest item, once decided", SECONDS)
        self.batch = histogram("batch_size", "Records in a batch", [2**n for n in range(13)])
        self.p_error = BatchHistogram("holue_p_error", "Of each decision", P_ERROR)
        registry.register(self.p_error)

    def timing(self, stage: str) -> AbstractContextManager[object]:
        return self.stage.labels(stage).time()


class BatchHistogram(Collector):
    """It takes a whole column at once, which the library's does not."""

    def __init__(self, name: str, meaning: str, bounds: Sequence[float]) -> None:
        self._name, self._meaning, self._bounds = name, meaning, np.array([*bounds, np.inf])
        self._counts, self._sum, self._lock = np.zeros(len(self._bounds), int), 0.0, Lock()

    def observe(self, values: np.ndarray) -> None:
        counts = np.bincount(self._bounds.searchsorted(values), minlength=len(self._bounds))
        with self._lock:
            self._counts += counts
            self._sum += float(values.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        with self._lock:
            counts, total = self._counts.cumsum().tolist(), self._sum
        buckets = [*zip(map(floatToGoString, self._bounds), counts, strict=True)]
        yield HistogramMetricFamily(self._name, self._meaning, buckets, total)


class WebhookState(NamedTuple):
    up: bool  # its courier can read the decisions
    disabled: bool


class WebhookMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        labels = "webhook", "outcome"
        self._tries = Counter("holue_webhook_tries", "Of events", labels, registry=registry)
        self._states: Mapping[str, WebhookState] = {}
        registry.register(self)

    def show(self, states: Mapping[str, WebhookState]) -> None:
        """Takes every webhook that there is, by name."""
        _from_zero(self._tries, states, ["delivered", "failed", "dropped"])
        self._states = states

    def collect(self) -> Iterator[GaugeMetricFamily]:
        up = GaugeMetricFamily("holue_webhook_up", "1 while it reads", labels=["webhook"])
        disabled = GaugeMetricFamily("holue_webhook_disabled", "1 after 410", labels=["webhook"])
        for name, state in self._states.items():
            up.add_metric([name], state.up)
            disabled.add_metric([name], state.disabled)
        yield from (up, disabled)

    def count(self, webhook: str, outcome: str, events: int) -> None:
        self._tries.labels(webhook, outcome).inc(events)


def _from_zero(counter: Counter, *values: Iterable[str]) -> None:
    """Makes a series for each choice of labels. Prometheus sees no rise in one's first sample."""
    for labels in product(*values):
        counter.labels(*labels)


@dataclass(eq=False)
class ServiceMetrics(Collector):
    connected: Callable[[], bool]
    queue_depth: Callable[[], tuple[int, int]]  # items, and the age of the oldest
    outbox_size: Callable[[], int]
    requeued: Callable[[], int]
    started: float = field(default_factory=time.time)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("holue_transport_up", UP, self.connected())
        yield CounterMetricFamily(
            "holue_review_requeued",
            "Pending items that Redis had lost, and that were queued again",
            self.requeued(),
            created=self.started,
        )
        with suppress(RedisError):
            (items, age), unsent = self.queue_depth(), self.outbox_size()
            yield GaugeMetricFamily("holue_review_queue_items", "Waiting for review", items)
            yield GaugeMetricFamily("holue_review_queue_age_seconds", "Of the oldest", age)
            yield GaugeMetricFamily("holue_review_outbox", "Verdicts not yet published", unsent)


@dataclass(eq=False)
class RecordMetrics(Collector):
    waiting: Callable[[], int | None]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        waiting = self.waiting()
        yield GaugeMetricFamily("holue_records_up", "Whether they are kept", waiting is not None)
        yield GaugeMetricFamily("holue_records_lag", "Decisions yet to be read", waiting or 0)


@dataclass(eq=False)
class SnapshotMetrics(Collector):
    served: Callable[[], list[tuple[Snapshot, float]]]  # each with its unconfirmed seconds

    def collect(self) -> Iterator[GaugeMetricFamily]:
        version, age, stale = (
            GaugeMetricFamily(f"holue_snapshot_{name}", meaning, labels=["gallery"])
            for name, meaning in [
                ("version", "The version being served"),
                ("age_seconds", "Since it was published"),
                ("unconfirmed_seconds", "Since Redis last showed that it is the current one"),
            ]
        )
        for snapshot, unconfirmed in self.served():
            version.add_metric([snapshot.gallery], snapshot.version)
            age.add_metric([snapshot.gallery], time.time() - snapshot.at.timestamp())
            stale.add_metric([snapshot.gallery], unconfirmed)
        yield from (version, age, stale)
