"""How fast an erasure searches Kafka's items topic for an author's posts."""

import json
import random
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from kafka import KafkaAdminClient, KafkaProducer

from holue.admin.embedder import TextEmbedder
from holue.admin.erasing import Eraser
from holue.demo import sample_posts
from holue.redis import connect
from holue.settings import Settings
from rig import local_kafka
from timing import machine

POSTS = 300_000


def fill(brokers: str, topic: str) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=brokers)) as admin:
        admin.create_topics({topic: {"num_partitions": 4}}, wait_for_metadata=True)
    rng, words = random.Random(0), " ".join(sample_posts("background")).split()
    with closing(KafkaProducer(bootstrap_servers=brokers)) as producer:
        for number in range(POSTS):
            text = " ".join(rng.choices(words, k=25))
            item = {"id": number, "author": f"user-{number % 5000}", "text": text}
            producer.send(topic, json.dumps(item).encode())
        producer.flush()


def main() -> None:
    print(machine())
    with (
        TemporaryDirectory() as home,
        local_kafka() as brokers,
        connect(None, Path(home)) as redis,
    ):
        settings = Settings(brokers=brokers, home=Path(home))
        fill(brokers, settings.topics.items)
        eraser = Eraser(settings, redis, lambda: TextEmbedder(settings))
        began = time.process_time()
        status = eraser.erase([], [], "benchmark", ["user-1"], lambda _: None)
        rate = POSTS / (time.process_time() - began)
        print(f"Done: {status.done}. It searched {rate:,.0f} posts in each second of CPU time.")


if __name__ == "__main__":
    main()
