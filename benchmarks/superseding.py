"""What following the decisions for edited posts costs the review service and Redis."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from more_itertools import chunked

from bench import Bench
from holue.demo import sample_posts
from holue.messages import Decision
from holue.redis import connect
from holue.review.storage.queue import Queue
from holue.review.superseding import Superseding
from holue.settings import Settings
from holue.transport.contract import Record
from holue_gallery.contents import Row, text_id
from holue_gallery.storage.store import Store
from timing import machine

POSTS, FLAGGED = 300_000, 20  # one post in so many is flagged, and later edited


def records(template: Decision, numbers: range, version: int) -> list[Record]:
    at = datetime.now(UTC) + timedelta(seconds=version)
    found = []
    for number in numbers:
        id_ = text_id(f"{number} {version}")
        own = {"id": f"post-{number}", "decision_id": id_, "text_hash": id_[:16], "item_at": at}
        own["action"] = "flag" if version == 0 and number % FLAGGED == 0 else "allow"
        value = template.model_copy(update=own).model_dump_json().encode()
        found.append(Record("", 0, 0, 0, None, value))
    return found


def each_second(superseding: Superseding, some: list[Record]) -> float:
    began = time.perf_counter()
    for batch in chunked(some, superseding.at_once):
        superseding.take(batch)
    return len(some) / (time.perf_counter() - began)


def size(redis: Any, pattern: str) -> int:
    keys = redis.scan_iter(f"holue:review:holue:{pattern}", 10_000)
    return sum(redis.memory_usage(key, 0) for key in keys)


def main() -> None:
    print(machine())
    with TemporaryDirectory() as home, connect(None, Path(home)) as redis:
        bench = Bench(Store(redis), settings := Settings())
        labels = "crypto_scam", "delivery_scam", "harassment"
        examples = [Row(text, label) for label in labels for text in sample_posts(label)[:20]]
        bench.start([*map(Row, sample_posts("background"))], examples)
        (template,) = bench.decide(["See you at the station"])
        template.status, queue = "final", Queue(redis, settings)
        superseding = Superseding(queue, settings, redis)
        rate = each_second(superseding, records(template, range(POSTS), 0))
        print(
            f"{rate:,.0f} decisions a second. A flagged post takes "
            f"{size(redis, 'versions:*') * FLAGGED / POSTS:.0f} bytes, and all the allowed ones "
            f"{size(redis, '*-versions:*') / 1e6:.0f} MB"
        )
        rate = each_second(superseding, records(template, range(0, POSTS // 10, FLAGGED), 1))
        print(f"{rate:,.0f} edits a second, which ended {queue.outbox.size():,} decisions")


if __name__ == "__main__":
    main()
