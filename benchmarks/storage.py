"""What a post costs in Redis on Redis Streams, and how erasing grows with unrelated traffic."""

import json
import random
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from more_itertools import chunked

from bench import Bench
from holue.admin.embedder import TextEmbedder
from holue.admin.erasing import Eraser
from holue.demo import sample_posts
from holue.messages import Decision, ReviewRecord
from holue.redis import connect
from holue.review.items import Delivery
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.transport.redis_texts import StreamTexts
from holue_gallery.contents import Row
from holue_gallery.storage.store import Store
from timing import machine

SIZES = 50_000, 250_000
QUEUED = 25  # one post in so many


def fill(redis: Any, queue: Queue, decision: Decision, numbers: range) -> None:
    rng, words = random.Random(numbers.start), " ".join(sample_posts("background")).split()
    for some in chunked(numbers, 1000):
        pipeline, queued = redis.pipeline(transaction=False), []
        for number in some:
            own = {"id": f"post-{number}", "decision_id": f"{number:032x}"}
            text, decided = " ".join(rng.choices(words, k=25)), decision.model_copy(update=own)
            item = {"id": own["id"], "author": f"user-{number % 5000}", "text": text}
            pipeline.xadd("holue.items", {"value": json.dumps(item)})
            pipeline.xadd("holue.decisions", {"value": decided.model_dump_json()})
            if number % QUEUED == 0:
                queued.append(Delivery(ReviewRecord(**dict(decided), text=text)))
        pipeline.execute()
        queue.enqueue("review", queued)


def index(redis: Any, settings: Settings) -> None:
    """As workers do, but with no pauses."""
    streams = StreamTexts(redis, settings)
    streams.index()
    (progress,) = redis.scan_iter("holue:indexed:holue.items:*", 10_000, "hash")
    for name in "holue.items", "holue.decisions":
        ((last, _),) = redis.xrevrange(name, count=1)
        while redis.hget(progress, name) != last:
            redis.delete(progress + b":turn")
            streams.index()


def size(redis: Any, pattern: str) -> int:
    return sum(redis.memory_usage(key, 0) for key in redis.scan_iter(pattern, 10_000))


def main() -> None:
    print(machine())
    with TemporaryDirectory() as home, connect(None, Path(home)) as redis:
        redis.config_set("appendonly", "no")  # an erasure would wait for the file's rewrite
        bench = Bench(Store(redis), settings := Settings())
        labels = "crypto_scam", "delivery_scam", "harassment"
        examples = [Row(text, label) for label in labels for text in sample_posts(label)[:20]]
        bench.start([*map(Row, sample_posts("background"))], examples)
        (decision,) = bench.decide(["See you at the station"])
        decision.decided_at = datetime.now(UTC)
        for later in 0, 3600:  # the service's first hour
            Queue(redis, settings, lambda later=later: time.time() + later).texts.tidy_index()
        eraser, done = Eraser(settings, redis, lambda: TextEmbedder(settings)), 0
        for count in SIZES:
            fill(redis, Queue(redis, settings), decision, range(done, count))
            began = time.process_time()
            index(redis, settings)
            indexing, began = (time.process_time() - began) / (count - done), time.perf_counter()
            erased = eraser.erase([f"post-{count - QUEUED}"], [], "benchmark")
            print(
                f"{count:,} posts: {sum(erased.copies.values())} copies erased in "
                f"{time.perf_counter() - began:.3f} s. For each post, the streams hold "
                f"{size(redis, 'holue.*') / count:.0f} bytes and their index "
                f"{size(redis, 'holue:index:stream:*') / count:.0f}, "
                f"built in {indexing * 1e6:.0f} µs"
            )
            done = count


if __name__ == "__main__":
    main()
