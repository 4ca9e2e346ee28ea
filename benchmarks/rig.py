"""What the benchmarks share: a scratch installation and a local Apache Kafka."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from confluent_kafka import Producer
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from redis import Redis

from holue.redis import connect

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from reviews import as_columns
from servers import HOLUE, apache_kafka, free_ports, postgresql, until
from streams import KafkaStream

__all__ = [
    "HOLUE",
    "Installation",
    "KafkaStream",
    "Platform",
    "as_columns",
    "installation",
    "local_kafka",
    "postgresql",
    "print_means",
    "until",
]


def print_means(runs: Sequence[dict[str, float]]) -> None:
    for figure in runs[0]:
        each = ", ".join(f"{run[figure]:.4g}" for run in runs)
        print(f"  {figure:42} {fmean(run[figure] for run in runs):8.4f}  ({each})", flush=True)


class Installation:
    """The `holue` command, with a folder and an embedded Redis of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = {**os.environ, "HOLUE_HOME": str(folder / "home")}
        self.env.pop("HOLUE_REDIS_URL", None)

    def __call__(self, *args: object, texts: Iterable[str | dict[str, str]] = ()) -> str:
        rows = ({"text": text} if isinstance(text, str) else text for text in texts)
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        command = [HOLUE, *map(str, args)]
        return subprocess.check_output(
            command, input=lines, text=True, env=self.env, cwd=self.folder
        )

    def spam_gallery(self, spam: list[str], ham: list[str]) -> None:
        self("gallery", "create", "spam", "--unknown-share", 0.87)
        self("gallery", "background", "spam", "-", texts=ham)
        self("gallery", "add", "spam", "-", "--class", "spam", "--action", "block", texts=spam)

    def author_gallery(
        self, banned: Mapping[str, list[str]], others: Mapping[str, list[str]]
    ) -> None:
        self("gallery", "create", "evaders", "--kind", "author", "--fpir", 0.05)
        for command, posts in ("background", others), ("add", banned):
            rows = ({"text": text, "label": name} for name in posts for text in posts[name])
            self("gallery", command, "evaders", "-", texts=rows)

    def redis(self) -> AbstractContextManager[Redis]:
        return connect(None, Path(self.env["HOLUE_HOME"]))

    def worker(
        self, *flags: str, program: Sequence[str] = (HOLUE,), until_logged: str = "reading"
    ) -> AbstractContextManager[subprocess.Popen[bytes]]:
        return self._running([*program, "run", *flags], until_logged)

    @contextmanager
    def service(
        self, *flags: str, program: Sequence[str] = (HOLUE,)
    ) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
        """With its address."""
        (port,) = free_ports(1)
        with self._running(
            [*program, "serve", "--port", str(port), *flags], "the console is"
        ) as process:
            yield process, f"http://127.0.0.1:{port}"

    @contextmanager
    def _running(self, command: list[str], ready: str) -> Iterator[subprocess.Popen[bytes]]:
        log = self.folder / f"{uuid.uuid4().hex}.log"
        with log.open("w") as out:
            process = subprocess.Popen(command, env=self.env, stderr=out, cwd=self.folder)
        try:
            until(lambda: ready in log.read_text() or process.poll() is not None)
            if process.poll() is not None:
                sys.exit(log.read_text())
            yield process
        finally:
            process.terminate()
            process.wait()


class Platform:
    """The other side of the worker's topics. It sends with librdkafka, which takes little CPU."""

    def __init__(self, brokers: str, prefix: str) -> None:
        self.flags = ["--brokers", brokers, "--topic-prefix", prefix, "--group", prefix]
        self._prefix = prefix
        self._admin = KafkaAdminClient(bootstrap_servers=brokers)
        names = [f"{prefix}.{topic}" for topic in ("items", "decisions", "review")]
        self._admin.create_topics({n: {"num_partitions": 2} for n in names}, wait_for_metadata=True)
        self._producer = Producer({"bootstrap.servers": brokers, "linger.ms": 1, "log_level": 0})
        self._reader = KafkaConsumer(bootstrap_servers=brokers, enable_auto_commit=False)
        self.sent = 0

    def send(self, texts: Iterable[str | dict[str, str]], *, wait: bool = True) -> None:
        """Their ids count up from 0. In place of a text, it takes an item's other fields."""
        for text in texts:
            item = {"id": str(self.sent)} | ({"text": text} if isinstance(text, str) else text)
            self._producer.produce(f"{self._prefix}.items", json.dumps(item).encode())
            self._producer.poll(0)
            self.sent += 1
        if wait:
            self._producer.flush()

    def count(self, topic: str) -> int:
        return sum(self._reader.end_offsets(self._partitions(topic)).values())

    def await_decisions(self, count: int | None = None, every: float = 0.25) -> None:
        """By default, one for each item. It asks seldom while many are due: asking takes CPU."""
        deadline = time.monotonic() + 600
        while (due := (count or self.sent) - self.count("decisions")) > 0:
            assert time.monotonic() < deadline, "timed out"
            time.sleep(every if due > 512 else 0.05)

    def committed(self) -> int:
        offsets = self._admin.list_group_offsets(self._prefix)[self._prefix]
        return sum(each.offset for each in offsets.values())

    def read(self, topic: str) -> list[Any]:
        """Every record so far."""
        total, records = self.count(topic), []
        self._reader.assign(self._partitions(topic))
        self._reader.seek_to_beginning()
        while len(records) < total:
            records += [each for some in self._reader.poll(200).values() for each in some]
        self._reader.unsubscribe()
        return records

    def close(self) -> None:
        self._admin.close()
        self._reader.close()

    def _partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(f"{self._prefix}.{topic}", number) for number in range(2)]


@contextmanager
def installation() -> Iterator[Installation]:
    with TemporaryDirectory() as folder:
        yield Installation(Path(folder))


@contextmanager
def local_kafka() -> Iterator[str]:
    """Its address."""
    with TemporaryDirectory() as folder, apache_kafka(Path(folder)) as broker:
        yield broker.address
