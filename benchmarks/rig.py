"""What the benchmarks share: public data, a scratch installation, and a local Apache Kafka."""

import gzip
import json
import os
import platform
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

ROOT = Path(__file__).resolve().parent.parent
HOLUE = str(Path(sys.executable).with_name("holue"))


def read(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def print_means(runs: Sequence[dict[str, float]]) -> None:
    for figure in runs[0]:
        each = ", ".join(f"{run[figure]:.4g}" for run in runs)
        print(f"  {figure:42} {fmean(run[figure] for run in runs):8.4f}  ({each})", flush=True)


def by_label(folder: Path) -> dict[str, list[str]]:
    """The distinct texts of each label, from a folder of gzipped JSON Lines."""
    labels: dict[str, str] = {}
    for path in sorted(folder.glob("*.jsonl.gz")):
        labels |= {row["text"]: row["label"] for row in read(path)}
    if not labels:
        sys.exit(f"{folder} has no *.jsonl.gz with the fields text and label")
    groups = defaultdict(list)
    for text, label in labels.items():
        groups[label].append(text)
    return groups


def machine() -> str:
    import torch

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{os.cpu_count()} cores ({platform.machine()}), {gpu}, torch {torch.__version__}"


def until(condition: Callable[[], Any], seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


class Installation:
    """The `holue` command, with a folder and an embedded Redis of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = {**os.environ, "HOLUE_HOME": str(folder / "home")}
        self.env.pop("HOLUE_REDIS_URL", None)

    def __call__(self, *args: object, texts: Iterable[str] = ()) -> str:
        lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        command = [HOLUE, *map(str, args)]
        return subprocess.check_output(
            command, input=lines, text=True, env=self.env, cwd=self.folder
        )

    def spam_gallery(self, spam: list[str], ham: list[str]) -> None:
        self("gallery", "create", "spam", "--unknown-share", 0.87)
        self("gallery", "background", "spam", "-", texts=ham)
        self("gallery", "add", "spam", "-", "--class", "spam", "--action", "block", texts=spam)

    @contextmanager
    def worker(self, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
        """Enters once it is reading."""
        log = self.folder / "worker.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                [HOLUE, "run", *flags], env=self.env, stderr=out, cwd=self.folder
            )
        try:
            until(lambda: "reading" in log.read_text() or process.poll() is not None)
            if process.poll() is not None:
                sys.exit(log.read_text())
            yield process
        finally:
            process.terminate()
            process.wait()


class Platform:
    """The other side of the worker's topics."""

    def __init__(self, brokers: str, prefix: str) -> None:
        self.flags = ["--brokers", brokers, "--topic-prefix", prefix, "--group", prefix]
        self._prefix = prefix
        self._admin = KafkaAdminClient(bootstrap_servers=brokers)
        names = [f"{prefix}.{topic}" for topic in ("items", "decisions", "review")]
        self._admin.create_topics({n: {"num_partitions": 2} for n in names}, wait_for_metadata=True)
        self._producer = KafkaProducer(bootstrap_servers=brokers, linger_ms=5)
        self._reader = KafkaConsumer(bootstrap_servers=brokers, enable_auto_commit=False)
        self.sent = 0

    def send(self, texts: Iterable[str]) -> None:
        """Their ids count up from 0."""
        for text in texts:
            item = {"id": str(self.sent), "text": text}
            self._producer.send(f"{self._prefix}.items", json.dumps(item).encode())
            self.sent += 1
        self._producer.flush()

    def count(self, topic: str) -> int:
        return sum(self._reader.end_offsets(self._partitions(topic)).values())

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
        self._producer.close()
        self._reader.close()

    def _partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(f"{self._prefix}.{topic}", number) for number in range(2)]


@contextmanager
def installation() -> Iterator[Installation]:
    with TemporaryDirectory() as folder:
        yield Installation(Path(folder))


@contextmanager
def local_kafka() -> Iterator[Platform]:
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        port, controller = (str(each.getsockname()[1]) for each in (one, two))
    env = {**os.environ, "KAFKA_CONTROLLER_PORT": controller}
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as out:
        command = [str(ROOT / "deploy/kafka/start.sh"), folder, port]
        with subprocess.Popen(command, stdout=out, stderr=out, env=env) as broker:
            try:
                until(lambda: "Server started" in log.read_text() or broker.poll() is not None)
                if broker.poll() is not None:
                    sys.exit(log.read_text())
                with closing(Platform(f"127.0.0.1:{port}", "bench")) as other_side:
                    yield other_side
            finally:
                broker.kill()
