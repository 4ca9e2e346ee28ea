"""A platform's side of each transport, so that one suite holds both to the same contract."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event
from typing import NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.loop import Worker
from holue.pipeline.worker.replay import Replay
from holue.settings import Settings
from holue.transport.kafka_transport import KafkaTransport
from holue.transport.redis_transport import RedisTransport
from holue_gallery.storage.store import Store
from servers import HOLUE, until


class Message(NamedTuple):
    key: bytes | None
    value: bytes
    headers: dict

    @property
    def json(self):
        return json.loads(self.value)


def as_bytes(value):
    return value if isinstance(value, bytes | None) else json.dumps(value).encode()


class Stream:
    def __init__(self, redis, prefix):
        self.redis, self.store, self.prefix, self.sent = redis, Store(redis), prefix, 0

    def settings(self, **changes):
        return Settings(**self.defaults | changes, topic_prefix=self.prefix, group=self.prefix)

    @property
    def is_kafka(self):
        return "brokers" in self.defaults

    def send_texts(self, texts):
        first = self.sent
        self.send(*({"id": str(first + i), "text": text} for i, text in enumerate(texts)))

    def expect(self, topic, count):
        until(lambda: len(self.read(topic)) >= count)
        return self.read(topic)

    def decisions(self, count):
        """By id, once there are that many."""
        return {each.json["id"]: each.json for each in self.expect("decisions", count)}

    @contextmanager
    def worker(self, wrap=lambda scorer: scorer, **changes):
        """In a thread. Leaving the block stops it, and raises what it raised."""
        settings, stop = self.settings(**changes), Event()
        scorer = wrap(Scorer(settings, self.store))
        with closing(self.transport(settings)) as transport, ThreadPoolExecutor(1) as thread:
            worker = Worker(settings, scorer, self.redis)
            worker.running = thread.submit(worker.run, transport, stop)
            try:
                yield worker
            finally:
                stop.set()
                worker.running.result()

    def replay(self, since, earlier=(), **changes):
        """By default as if no earlier decision had wanted review."""
        settings = self.settings(**changes)
        with closing(self.transport(settings, since)) as transport:
            worker = Worker(settings, Scorer(settings, self.store), self.redis)
            worker.run(transport, Event(), Replay(earlier))

    @contextmanager
    def process(self, log, *flags, program=(HOLUE,)):
        """`holue run` itself."""
        env = {f"HOLUE_{name.upper()}": value for name, value in self.defaults.items()}
        env = {name: json.dumps(v) if isinstance(v, dict) else str(v) for name, v in env.items()}
        command = [*program, "run", "--topic-prefix", self.prefix, "--group", self.prefix, *flags]
        with log.open("a") as out, subprocess.Popen(command, stderr=out, env=os.environ | env) as p:
            try:
                yield p
            finally:
                p.kill()


class KafkaStream(Stream):
    limit = 1_048_588

    def __init__(self, redis, prefix, address):
        super().__init__(redis, prefix)
        quick = {"session_timeout_ms": 3000, "heartbeat_interval_ms": 300}
        self.defaults = {"brokers": address, "kafka": quick}
        self.admin = KafkaAdminClient(bootstrap_servers=address)
        self.producer = KafkaProducer(bootstrap_servers=address, max_request_size=2 << 20)
        self.readers = {}

    def create(self, topic="items", partitions=2, **configs):
        configs = {name.replace("_", "."): str(value) for name, value in configs.items()}
        options = {"num_partitions": partitions, "configs": configs}
        self.admin.create_topics({f"{self.prefix}.{topic}": options}, wait_for_metadata=True)

    def limit_topic(self, topic, size):
        name = f"{self.prefix}.{topic}"
        self.admin.alter_configs([ConfigResource("TOPIC", name, {"max.message.bytes": str(size)})])
        wanted = [ConfigResource("TOPIC", name)]
        until(lambda: "max.message.bytes" in self.admin.describe_configs(wanted)["topic"][name])

    def transport(self, settings, since=None):
        return KafkaTransport(settings, since)

    def send(self, *values, key=None, headers=None):
        topic = f"{self.prefix}.items"
        for future in [self.producer.send(topic, as_bytes(v), key, headers) for v in values]:
            future.get(30)
        self.sent += len(values)

    def read(self, topic):
        name = f"{self.prefix}.{topic}"
        if topic not in self.readers:
            if name not in self.admin.list_topics():
                return []
            self.admin.wait_for_topics([name])
            reader = KafkaConsumer(
                bootstrap_servers=self.defaults["brokers"],
                auto_offset_reset="earliest",
                fetch_max_wait_ms=20,
                isolation_level="read_committed",
            )
            reader.assign([TopicPartition(name, n) for n in reader.partitions_for_topic(name)])
            self.readers[topic] = reader, []
        reader, seen = self.readers[topic]
        ends = reader.end_offsets(list(reader.assignment()))
        while any(reader.position(partition) < end for partition, end in ends.items()):
            for records in reader.poll(100).values():
                seen += [Message(each.key, each.value, dict(each.headers)) for each in records]
        return list(seen)

    def members(self):
        group = self.admin.describe_groups([self.prefix])[self.prefix]
        return [member["member_id"] for member in group["members"]]

    def acknowledged(self):
        offsets = self.admin.list_group_offsets(self.prefix)[self.prefix]
        return sum(each.offset for each in offsets.values())

    def close(self):
        for client in self.admin, self.producer, *(reader for reader, _ in self.readers.values()):
            client.close()


class RedisStream(Stream):
    limit = 1 << 20

    def __init__(self, redis, prefix):
        super().__init__(redis, prefix)
        self.defaults = {"stream_claim_seconds": 2}

    def create(self):
        pass

    def transport(self, settings, since=None):
        return RedisTransport(settings, self.redis, since)

    def send(self, *values, key=None, headers=None):
        extra = dict(headers or []) | ({} if key is None else {"key": key})
        for value in values:
            self.redis.xadd(f"{self.prefix}.items", {"value": as_bytes(value), **extra})
        self.sent += len(values)

    def read(self, topic):
        return [
            Message(f.pop(b"key", None), f.pop(b"value"), {k.decode(): v for k, v in f.items()})
            for _, f in self.redis.xrange(f"{self.prefix}.{topic}")
        ]

    def acknowledged(self):
        groups = self.redis.xinfo_groups(f"{self.prefix}.items")
        return sum((group["entries-read"] or 0) - group["pending"] for group in groups)

    def close(self):
        pass
