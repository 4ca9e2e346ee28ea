"""The invariant that no partition waits long, in any consumer group, whatever its members say."""

import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from threading import Event

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from faults.receiver import WEBHOOK

# These are watched even if they never form, and any other from when it does.
GROUPS = {
    "holue",
    "holue.review",
    "holue.samples",
    "holue.decisions",
    "holue.versions.decisions",
    f"holue.webhook.{WEBHOOK}.decisions",
}
PAUSE = 0.4  # seconds between looks


def topic_of(group):
    return "holue.items" if group == "holue" else f"holue.{group.rpartition('.')[2]}"


class Progress:
    """A partition waits while it has records past its group's offset, and that stands still."""

    def __init__(self, stall_seconds):
        self._stall_seconds, self._since, self._excused = stall_seconds, {}, 0.0
        self.longest = defaultdict(float)  # by group
        self.stalls = set()  # each a group, and when its wait began
        self.idle_since = None  # from when nothing has waited

    def excuse(self, now):
        """A new fault strikes: every wait is counted afresh."""
        self._excused = now

    def observe(self, now, waiting):
        """`waiting` has the group, the number and the committed offset of each such partition."""
        self._since = {place: self._since.get(place, now) for place in waiting}
        self.idle_since = None if waiting else self.idle_since or now
        for (group, *_), since in self._since.items():
            began = max(since, self._excused)
            self.longest[group] = max(self.longest[group], now - began)
            if now - began > self._stall_seconds and (group, began) not in self.stalls:
                self.stalls.add((group, began))
                print(time.strftime("%X"), "a stall in", group, file=sys.stderr, flush=True)


@contextmanager
def watching(brokers, progress):
    """Tells `progress` what waits, about twice a second."""
    stop, groups = Event(), set(GROUPS)
    last = {}  # offsets of records: a topic's end also counts the markers of transactions

    def follow_topics():
        options = {"group.id": "watcher", "enable.auto.commit": False, "fetch.wait.max.ms": 100}
        topics, assigned = {*map(topic_of, groups)}, set()
        with closing(Consumer(brokers.options | options)) as consumer:
            while not stop.is_set():
                with suppress(KafkaException):
                    known = consumer.list_topics(timeout=2).topics
                    every = {(t, n) for t in topics & known.keys() for n in known[t].partitions}
                    new = [TopicPartition(*each, OFFSET_BEGINNING) for each in every - assigned]
                    consumer.incremental_assign(new)
                    assigned |= every
                for message in consumer.consume(100_000, PAUSE):
                    if not message.error():
                        last[message.topic(), message.partition()] = message.offset()

    def follow_groups():
        while not stop.wait(PAUSE):
            records = dict(last)
            groups.update(each for each in brokers.groups() if each.startswith("holue"))
            committed, waiting = brokers.committed(groups), []
            for (topic, number), offset in records.items():
                for group in (each for each in groups if topic_of(each) == topic):
                    if (position := committed.get((group, number), 0)) <= offset:
                        waiting.append((group, number, position))
            progress.observe(time.monotonic(), waiting)

    with ThreadPoolExecutor(2) as threads:
        jobs = threads.submit(follow_topics), threads.submit(follow_groups)
        try:
            yield
        finally:
            stop.set()
        for job in jobs:
            job.result()
