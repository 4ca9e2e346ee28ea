"""Workers, the review service, Apache Kafka and Redis, under a seeded series of faults.

    python tests/faults/harness.py --items 100000 --faults 100 [--exactly-once]

Items flow, classes are enrolled and verdicts are given throughout. The backbone is tiny and random.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import httpx
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from redis import Redis

sys.path += [str(Path(__file__).parent), str(Path(__file__).parent.parent)]
from verifier import verify

from servers import HOLUE, ROOT, free_ports, until

PARTITIONS = 6
SESSION_SECONDS = 3
# Each kind comes once, then they come in these proportions.
FAULTS = {
    "kill": 30,
    "freeze": 20,
    "join": 12,
    "leave": 12,
    "kill_redis": 12,
    "kill_console": 8,
    "kill_broker": 6,
}


class Process:
    """One that a supervisor would start again."""

    def __init__(self, log, command, **options):
        self.log, self.command, self.options = log, list(map(str, command)), options
        self.start()

    def start(self):
        self.offset = self.log.stat().st_size if self.log.exists() else 0
        with self.log.open("a") as out:
            self.child = subprocess.Popen(self.command, stdout=out, stderr=out, **self.options)

    def said(self, words):
        if self.child.poll() is not None:
            self.start()
        return words.encode() in self.log.read_bytes()[self.offset :]

    def kill(self):
        self.child.kill()
        self.child.wait()

    def restart(self, after=0.0):
        self.kill()
        time.sleep(after)
        self.start()


def tiny_backbone(folder):
    import torch
    import transformers

    torch.manual_seed(0)
    letters = [*"abcdefghijklmnopqrstuvwxyz"]
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *letters,
        *(f"##{each}" for each in letters),
    ]
    transformers.BertTokenizer({token: n for n, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    transformers.BertModel(
        transformers.BertConfig(vocab_size=len(tokens), **sizes)
    ).save_pretrained(folder)


def text(rng, letters="abcdefghijklmnopqrstuvwxyz"):
    return " ".join("".join(rng.choices(letters, k=4)) for _ in range(5))


class Installation:
    def __init__(self, folder, stack, rng, exactly_once):
        self.folder, self.stack, self.rng = folder, stack, rng
        port, controller, self.port = free_ports(3)
        self.brokers, socket = f"127.0.0.1:{port}", folder / "redis.sock"
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith("HOLUE_")
        } | {
            "KAFKA_CONTROLLER_PORT": str(controller),
            "OMP_NUM_THREADS": "1",
            "HOLUE_REDIS_URL": f"unix://{socket}",
            "HOLUE_BACKBONE": str(folder / "backbone"),
            "HOLUE_BROKERS": self.brokers,
            "HOLUE_EXACTLY_ONCE": str(exactly_once),
            "HOLUE_BATCH_WAIT_MS": "100",
            "HOLUE_LEARN_MINUTES": "0",
            "HOLUE_AUDITS_PER_HOUR": "0",
            "HOLUE_KAFKA": json.dumps(
                {
                    "session_timeout_ms": 1000 * SESSION_SECONDS,
                    "heartbeat_interval_ms": 300,
                    "transaction_timeout_ms": 4000,  # less than a freeze, so that some time out
                }
            ),
        }
        self.broker = self.start("broker", ROOT / "deploy/kafka/start.sh", folder / "kafka", port)
        persistence = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self.server = self.start(
            "redis", "redis-server", "--port", 0, "--unixsocket", socket, *persistence
        )
        self.redis = Redis(unix_socket_path=str(socket))
        tiny_backbone(folder / "backbone")
        self.holue("gallery", "create", "abuse", "--fpir", "0.05")
        self.holue("gallery", "background", "abuse", "-", lines=[text(rng) for _ in range(300)])
        examples = [text(rng, "abcdefghij") for _ in range(20)]
        self.holue(
            "gallery", "add", "abuse", "-", "--class", "early", "--always-review", lines=examples
        )
        self.token = self.holue("token", "add", "harness", "--role", "admin").strip()
        until(lambda: self.broker.said("Server started"), 600)
        self.client = {"bootstrap.servers": self.brokers, "log_level": 0}
        admin = AdminClient(self.client)
        admin.create_topics([NewTopic("holue.items", PARTITIONS)])["holue.items"].result()
        self.console = self.start("console", HOLUE, "serve", "--port", self.port)
        self.workers, self.started = [], 0
        self.join(), self.join()
        until(lambda: self.console.said("the console is at"))

    def start(self, name, *command):
        process = Process(self.folder / f"{name}.log", command, env=self.env, cwd=self.folder)
        self.stack.callback(process.kill)
        return process

    def holue(self, *args, lines=()):
        return subprocess.check_output(
            [HOLUE, *args], input="\n".join(lines), text=True, env=self.env, cwd=self.folder
        )

    def supervise(self):
        for process in self.console, *self.workers:
            process.said("")

    def working(self):
        """A worker that is reading: a fault in one that is still starting would prove nothing."""
        return self.rng.choice(
            until(lambda: [w for w in self.workers if w.said("reading holue.items")])
        )

    def kill(self):
        self.working().restart()

    def freeze(self):
        (child := self.working().child).send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + self.rng.uniform(1, 3))
        child.send_signal(signal.SIGCONT)

    def join(self):
        if len(self.workers) == 4:
            self.leave()
        self.started += 1
        self.workers.append(self.start(f"worker-{self.started}", HOLUE, "run"))

    def leave(self):
        if len(self.workers) == 2:
            self.join()
        self.workers.remove(worker := self.working())
        worker.child.terminate()

    def kill_redis(self):
        self.server.restart(self.rng.uniform(0, 2))

    def kill_console(self):
        self.console.restart()

    def kill_broker(self):
        self.broker.restart(self.rng.uniform(0, 2))
        until(lambda: self.broker.said("Server started"), 300)

    def behind(self):
        consumer = Consumer(self.client | {"group.id": "holue"})
        try:
            places = consumer.committed(
                [TopicPartition("holue.items", n) for n in range(PARTITIONS)], 60
            )
            return any(consumer.get_watermark_offsets(p, 60)[1] > max(p.offset, 0) for p in places)
        except KafkaException:  # the broker is still starting
            return True
        finally:
            consumer.close()


@contextmanager
def using_the_console(site, rng):
    """Gives the enrollments and the verdicts that were acknowledged."""
    enrolled, verdicts, stop = [], [], Event()
    headers = {"Authorization": f"Bearer {site.token}"}

    def enroll(api):
        rows = [(text(rng, "klmnopqrstuvwxyz"), f"class{rng.randrange(3)}") for _ in range(2)]
        body = {"texts": [{"text": each, "label": label} for each, label in rows], "force": True}
        api.post("/v1/galleries/abuse/examples", json=body).raise_for_status()
        enrolled.extend(rows)

    def moderate(api):
        if case := api.post("/v1/review/next").raise_for_status().json():
            body = {"decision_id": case["decision_id"], "labels": {"abuse": None}}
            for each in api.post("/v1/verdicts", json=body).raise_for_status().json():
                verdicts.append((each["decision_id"], each["revision"]))

    def repeat(act, pause):
        with httpx.Client(
            base_url=f"http://127.0.0.1:{site.port}", headers=headers, trust_env=False, timeout=30
        ) as api:
            while not stop.wait(pause):
                with suppress(httpx.HTTPError):
                    act(api)

    with ThreadPoolExecutor(2) as threads:
        jobs = threads.submit(repeat, enroll, 4), threads.submit(repeat, moderate, 0.2)
        try:
            yield enrolled, verdicts
        finally:
            stop.set()
        for job in jobs:
            job.result()


def run(folder, items, faults, exactly_once, seed=0):
    """What was done, and the verifier's counts."""
    rng = random.Random(seed)
    plan = [*FAULTS, *rng.choices([*FAULTS], [*FAULTS.values()], k=faults)][:faults]
    rng.shuffle(plan)
    with ExitStack() as stack:
        site = Installation(folder, stack, rng, exactly_once)
        producer = Producer(site.client | {"enable.idempotence": True, "message.timeout.ms": 0})
        texts, sent = random.Random(seed + 1), [str(number) for number in range(items)]

        def send(ids):
            """Spread over the moments around a fault."""
            for count, id_ in enumerate(ids):
                producer.produce("holue.items", json.dumps({"id": id_, "text": text(texts)}), id_)
                if count % (len(ids) // 30 + 1) == 0:
                    time.sleep(0.1)

        with (
            using_the_console(site, random.Random(seed + 2)) as (enrolled, verdicts),
            ThreadPoolExecutor(1) as sender,
        ):
            for number, fault in enumerate(plan):
                site.working()
                sending = sender.submit(send, sent[number :: len(plan)])
                time.sleep(rng.uniform(0.5, 2))
                getattr(site, fault)()
                sending.result()
                site.supervise()
            assert producer.flush(300) == 0
            until(lambda: site.supervise() or (enrolled and verdicts and not site.behind()), 600)

        # The last review records and verdicts have yet to arrive. A fault is one that stays.
        for _ in range(20):
            site.supervise()
            found, escalated = verify(site.brokers, site.redis, sent, verdicts, enrolled)
            if not (found["lost"] or found["escalated and not queued"] or found["verdicts lost"]):
                break
            time.sleep(3)
    done = {
        "items": items,
        "escalated": escalated,
        "verdicts": len(verdicts),
        "examples": len(enrolled),
    }
    return done | Counter(plan), found


def passed(found, exactly_once):
    return not any(count for name, count in found.items() if exactly_once or "repeated" not in name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--exactly-once", action="store_true")
    parser.add_argument("--keep", type=Path, help="an empty folder for the logs and data")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        done, found = run(
            args.keep or Path(scratch), args.items, args.faults, args.exactly_once, args.seed
        )
    print(done, found, sep="\n")
    sys.exit(not passed(found, args.exactly_once))
