"""Workers and two copies of the service, on Kafka, Redis and PostgreSQL, under seeded faults.

    python tests/faults/harness.py --items 200000 --faults 300 [--exactly-once]
    python tests/faults/harness.py --restarts 20 [--exactly-once]

Items flow, classes are enrolled and verdicts are given throughout, with records, a webhook, a rule,
waves and accounts. Every timeout is holue's default. The backbone is tiny and random.
"""

import argparse
import json
import math
import os
import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import NamedTuple

import httpx
from confluent_kafka import Producer

sys.path.insert(0, str(Path(__file__).parent.parent))
from faults.cluster import ITEMS, Brokers, Database, ReplicatedRedis, answer
from faults.commands import Command
from faults.progress import Progress, watching
from faults.receiver import WEBHOOK, Receiver
from faults.verifier import RULED, verify
from holue.admin.edits import GalleryEdits
from holue.admin.embedder import TextEmbedder
from holue.settings import Settings
from holue.transport.kafka_options import DEFAULTS
from holue.web.accounts import Accounts
from holue_gallery.contents import Row
from holue_gallery.storage.store import Store
from servers import free_ports, until

PARTITIONS = 6  # at the start
SESSION_SECONDS = DEFAULTS["session_timeout_ms"] / 1000
RESTART_SECONDS = 1  # so that the group still counts the killed member when its successor joins
CALM_SECONDS = 240  # for catching up
IDLE_SECONDS = 1.5  # with nothing waiting, after which nothing is on its way between topics either
ARRIVING = (
    "lost", "escalated and not queued", "verdicts lost", "observations not searched",
    "not in the records", "not sent to the webhook", "not in their accounts",
)  # fmt: skip
RULES = f"""
[[rules]]
name = "by id"
when = 'id.endsWith("{RULED}")'
at_least = "flag"
review = true
"""
SENDER = {"enable.idempotence": True, "message.timeout.ms": 0}
# Each kind comes once, then they come in these proportions.
FAULTS = {
    "kill": 20,
    "freeze": 14,
    "join": 8,
    "leave": 8,
    "kill_console": 6,
    "kill_leader": 6,
    "kill_coordinator": 6,
    "add_partition": 4,
    "restart_redis": 4,
    "fail_over": 6,
    "switch_over": 4,
    "fill_redis": 5,
    "make_read_only": 5,
    "stop_postgres": 5,
    "slow_webhook": 5,
}


class Plan(NamedTuple):
    faults: list[str]
    calm_every: int  # faults: then all must catch up, with no further one to shake them loose
    stall_seconds: float
    excusing: bool  # whether a wait is counted from the end of the last fault


def mixed(count, seed=0, kinds=tuple(FAULTS)):
    rng = random.Random(seed)
    faults = [*kinds, *rng.choices(kinds, [FAULTS[each] for each in kinds], k=count)][:count]
    rng.shuffle(faults)
    return Plan(faults, calm_every=3, stall_seconds=30, excusing=True)


def restarts(count):
    """So many of a worker, and as many of the service."""
    return Plan(["kill", "kill_console"] * count, calm_every=1, stall_seconds=25, excusing=False)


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


def item(id_, items, rng):
    """Each account has ten, and one account in twenty is the banned author. Some share a link."""
    account = int(id_) % max(items // 10, 1)
    words = text(rng, "qrstuvwxyz") if account % 20 == 0 else text(rng)
    return {
        "id": id_,
        "author": f"user {account}",
        "text": words + " win.example" * (account % 20 == 1),
    }


class Installation:
    def __init__(self, folder, stack, rng, exactly_once, brokers):
        self.folder, self.stack, self.rng, self.ports = folder, stack, rng, free_ports(2)
        self.brokers = Brokers(folder, stack, rng, brokers)
        self.redis = ReplicatedRedis(folder, stack, rng)
        self.database, self.receiver = Database(stack, rng), Receiver(stack, rng)
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith("HOLUE_")
        } | {
            "OMP_NUM_THREADS": "1",
            "HOLUE_REDIS_URL": self.redis.url,
            "HOLUE_DATABASE_URL": self.database.url,
            "HOLUE_BACKBONE": str(folder / "backbone"),
            "HOLUE_BROKERS": self.brokers.address,
            "HOLUE_EXACTLY_ONCE": str(exactly_once),
            "HOLUE_TRACK_WAVES": "true",
            "HOLUE_TRACK_AUTHORS": "true",
        }
        tiny_backbone(folder / "backbone")
        self.enroll()
        (folder / "rules.toml").write_text(RULES)
        self.set_up("rules", "apply", "rules.toml")
        self.set_up("webhook", "add", WEBHOOK, self.receiver.url)
        self.brokers.create_items(PARTITIONS)
        self.http = stack.enter_context(httpx.Client(trust_env=False, timeout=2))
        self.consoles = [self.start(f"console-{n}", "serve", "--port", n) for n in self.ports]
        self.workers, self.every_worker = [], []
        self.join(), self.join()
        until(lambda: all(map(self.serves, self.consoles)) and all(map(self.ready, self.workers)))

    def set_up(self, *command):
        (process := self.start("setup", *command)).child.wait()
        assert process.child.poll() == 0, process.log.read_text()

    def enroll(self):
        embedder, rng = TextEmbedder(Settings(backbone=self.env["HOLUE_BACKBONE"])), self.rng
        edits = GalleryEdits(Store(self.redis.primary), lambda: embedder, "abuse")
        edits.create({"fpir": 0.05})
        edits.background([Row(text(rng)) for _ in range(300)])
        edits.add([Row(text(rng, "abcdefghij"), "early") for _ in range(20)], always_review=True)
        edits = GalleryEdits(edits.store, lambda: embedder, "evaders")
        edits.create({"kind": "author", "fpir": 0.05})
        edits.background([Row(text(rng), f"other {number % 25}") for number in range(300)])
        edits.add([Row(text(rng, "qrstuvwxyz"), "banned") for _ in range(20)])
        self.token = Accounts(self.redis.primary).add_token("harness", "admin")

    def start(self, name, *command):
        log = self.folder / f"{name}.log"
        return Command(self.stack, log, command, "reading holue.", env=self.env, cwd=self.folder)

    def prepare(self, fault):
        """A part that is still recovering from its last fault gets no other."""
        self.working()
        if (part := self.part(fault)) is not self:
            part.until_whole()

    def part(self, fault):
        parts = self, self.brokers, self.redis, self.database, self.receiver
        return next(each for each in parts if hasattr(each, fault))

    def supervise(self):
        for process in *self.consoles, *self.workers:
            process.supervise()

    def serves(self, console):
        return console.said("the console is at")

    def ready(self, worker):
        worker.supervise()
        with suppress(httpx.HTTPError):
            return self.http.get(f"http://127.0.0.1:{worker.port}/readyz").is_success
        return False

    def working(self):
        """A worker that is ready: a fault in one that is still starting would prove nothing."""
        return self.rng.choice(until(lambda: [*filter(self.ready, self.workers)], CALM_SECONDS))

    def kill(self):
        self.working().restart(RESTART_SECONDS)

    def freeze(self):
        os.kill(pid := self.working().child.pid, signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + self.rng.uniform(1, 3))
        os.kill(pid, signal.SIGCONT)

    def join(self):
        if len(self.workers) == 4:
            self.leave()
        (port,), name = free_ports(1), f"worker-{len(self.every_worker) + 1}"
        worker = self.start(name, "run", "--metrics-port", port)
        worker.port = port
        self.workers.append(worker)
        self.every_worker.append(worker)

    def leave(self):
        if len(self.workers) == 2:
            self.join()
        self.workers.remove(worker := self.working())
        worker.child.terminate()

    def kill_console(self):
        serving = until(lambda: [*filter(self.serves, self.consoles)], CALM_SECONDS)
        self.rng.choice(serving).restart(RESTART_SECONDS)

    def catches_up(self, progress):
        """Whether every group does so in time."""
        began = time.monotonic()
        while (now := time.monotonic()) - began < CALM_SECONDS:
            self.supervise()
            if now - max(progress.idle_since or now, began) > IDLE_SECONDS:
                return True
            time.sleep(0.1)
        return False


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

    def repeat(act, port, pause):
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=30
        ) as api:
            while not stop.wait(pause):
                with suppress(httpx.HTTPError):
                    act(api)

    with ThreadPoolExecutor(2) as threads:
        one, other = site.ports
        jobs = threads.submit(repeat, enroll, one, 10), threads.submit(repeat, moderate, other, 0.2)
        try:
            yield enrolled, verdicts
        finally:
            stop.set()
        for job in jobs:
            job.result()


def run(folder, items, plan, exactly_once, seed=0, brokers=3):
    """What was done, the verifier's counts, and each group's longest wait in seconds."""
    rng, faults, progress = random.Random(seed), plan.faults, Progress(plan.stall_seconds)
    with ExitStack() as stack:
        site = Installation(folder, stack, rng, exactly_once, brokers)
        producer = Producer(site.brokers.options | SENDER)
        texts, sent = random.Random(seed + 1), [str(number) for number in range(items)]

        def send(ids, seconds):
            partitions = len(site.brokers.partitions())
            answer(
                lambda: len(producer.list_topics(ITEMS, 5).topics[ITEMS].partitions) >= partitions
            )
            for count, id_ in enumerate(ids):
                value = json.dumps(item(id_, items, texts))
                producer.produce(ITEMS, value, id_, count % partitions)
                time.sleep(seconds / len(ids))

        def strike(fault):
            if plan.excusing:
                progress.excuse(math.inf)
            getattr(site.part(fault), fault)()
            if plan.excusing:
                progress.excuse(time.monotonic())

        with (
            watching(site.brokers, progress),
            using_the_console(site, random.Random(seed + 2)) as (enrolled, verdicts),
            ThreadPoolExecutor(1) as sender,
        ):
            for number, fault in enumerate(faults):
                print(time.strftime("%X"), number + 1, fault, file=sys.stderr, flush=True)
                site.prepare(fault)
                ids = sent[number :: len(faults)]
                sending = sender.submit(send, ids[len(ids) // 5 :], 2.5)
                time.sleep(rng.uniform(0.5, 1.5))
                strike(fault)
                sending.result()
                send(ids[: len(ids) // 5], 0)
                site.supervise()
                if fault == "add_partition" or (len(faults) - 1 - number) % plan.calm_every == 0:
                    assert producer.flush(300) == 0
                    assert site.catches_up(progress), f"stalled for good: {progress.stalls}"
            until(lambda: site.supervise() or (enrolled and verdicts))

        # The last review records and verdicts have yet to arrive. A fault is one that stays.
        for _ in range(20):
            site.supervise()
            site.redis.until_whole(), site.database.until_whole()
            stores = site.brokers.address, site.redis.primary, site.database.url
            found, counts = verify(*stores, set(site.receiver.received), sent, verdicts, enrolled)
            if not any(found[each] for each in ARRIVING):
                break
            time.sleep(3)
        found["stalls"] = len(progress.stalls)
        found["exits"] = sum(each.exits for each in [*site.consoles, *site.every_worker])
        copies = site.brokers.replicas().values()
        found["topics with too few replicas"] = sum(each < brokers for each in copies)
    done = {"items": items, **counts, "verdicts": len(verdicts), "examples": len(enrolled)}
    return done | Counter(faults), found, dict(progress.longest)


def passed(found, exactly_once):
    return not any(count for name, count in found.items() if exactly_once or "repeated" not in name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, help="200,000, or 1,000 for each restart")
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=[*FAULTS], metavar="FAULT")
    parser.add_argument("--restarts", type=int, help="only kill and restart, each so many times")
    parser.add_argument("--brokers", type=int, default=3, help="killing one takes three")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--exactly-once", action="store_true")
    parser.add_argument("--keep", type=Path, help="an empty folder for the logs and data")
    args = parser.parse_args()
    plan = restarts(args.restarts) if args.restarts else mixed(args.faults, args.seed, args.only)
    items = args.items or (1000 * len(plan.faults) if args.restarts else 200_000)
    with TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        done, found, waits = run(folder, items, plan, args.exactly_once, args.seed, args.brokers)
    print(done, found, "The longest that a partition waited:", sep="\n")
    for group, seconds in sorted(waits.items()):
        print(f"{seconds:7.1f} s  {group}")
    sys.exit(not passed(found, args.exactly_once))
