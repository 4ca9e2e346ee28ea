"""Workers, the review service, three Kafka brokers and a replicated Redis, under seeded faults.

    python tests/faults/harness.py --items 200000 --faults 300 [--exactly-once]

Items flow, classes are enrolled and verdicts are given throughout, while waves and accounts are
tracked. The backbone is tiny and random.
"""

import argparse
import json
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

import httpx
from confluent_kafka import Producer

sys.path.insert(0, str(Path(__file__).parent.parent))
from faults.cluster import ITEMS, Brokers, ReplicatedRedis, answer
from faults.commands import Command
from faults.progress import Progress
from faults.verifier import verify
from holue.admin.edits import GalleryEdits
from holue.admin.embedder import TextEmbedder
from holue.settings import Settings
from holue.web.accounts import Accounts
from holue_gallery.contents import Row
from holue_gallery.storage.store import Store
from servers import free_ports, until

PARTITIONS = 6  # at the start
SESSION_SECONDS = 3
CALM_EVERY = 3  # faults: then the workers must catch up, with no further fault to shake them loose
CALM_SECONDS = 180
ARRIVING = "lost", "escalated and not queued", "verdicts lost", "observations not searched"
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
}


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
    def __init__(self, folder, stack, rng, exactly_once, unconfirmed):
        self.folder, self.stack, self.rng, (self.port,) = folder, stack, rng, free_ports(1)
        self.brokers, self.redis = Brokers(folder, stack, rng), ReplicatedRedis(folder, stack, rng)
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith("HOLUE_")
        } | {
            "OMP_NUM_THREADS": "1",
            "HOLUE_REDIS_URL": f"{self.redis.url}?replicas={0 if unconfirmed else 1}",
            "HOLUE_BACKBONE": str(folder / "backbone"),
            "HOLUE_BROKERS": self.brokers.address,
            "HOLUE_EXACTLY_ONCE": str(exactly_once),
            "HOLUE_BATCH_WAIT_MS": "100",
            "HOLUE_TRACK_WAVES": "true",
            "HOLUE_TRACK_AUTHORS": "true",
            "HOLUE_LEARN_MINUTES": "0",
            "HOLUE_AUDITS_PER_HOUR": "0",
            "HOLUE_KAFKA": json.dumps(
                {
                    "session_timeout_ms": 1000 * SESSION_SECONDS,
                    "heartbeat_interval_ms": 300,
                    "metadata_max_age_ms": 3000,
                    "transaction_timeout_ms": 4000,  # less than a freeze, so that some time out
                }
            ),
        }
        tiny_backbone(folder / "backbone")
        self.enroll()
        self.brokers.create_items(PARTITIONS)
        self.http = stack.enter_context(httpx.Client(trust_env=False, timeout=2))
        self.console = self.start("console", "serve", "--port", self.port)
        self.workers, self.every_worker, self.progress = [], [], Progress()
        self.join(), self.join()
        until(lambda: self.console.said("the console is at"))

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
        return next(each for each in (self, self.brokers, self.redis) if hasattr(each, fault))

    def supervise(self):
        for process in self.console, *self.workers:
            process.supervise()

    def ready(self, worker):
        worker.supervise()
        with suppress(httpx.HTTPError):
            return self.http.get(f"http://127.0.0.1:{worker.port}/readyz").is_success
        return False

    def working(self):
        """A worker that is ready: a fault in one that is still starting would prove nothing."""
        return self.rng.choice(until(lambda: [*filter(self.ready, self.workers)], CALM_SECONDS))

    def kill(self):
        self.working().restart()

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
        self.console.restart()

    def catch_up(self):
        def done():
            self.supervise()
            waiting = self.brokers.waiting()
            self.progress.observe(time.monotonic(), waiting, all(map(self.ready, self.workers)))
            return not waiting or time.sleep(0.5)

        until(done, CALM_SECONDS)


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
        jobs = threads.submit(repeat, enroll, 10), threads.submit(repeat, moderate, 0.2)
        try:
            yield enrolled, verdicts
        finally:
            stop.set()
        for job in jobs:
            job.result()


def run(folder, items, faults, exactly_once, seed=0, unconfirmed=False):
    """What was done, and the verifier's counts."""
    rng = random.Random(seed)
    plan = [*FAULTS, *rng.choices([*FAULTS], [*FAULTS.values()], k=faults)][:faults]
    rng.shuffle(plan)
    with ExitStack() as stack:
        site = Installation(folder, stack, rng, exactly_once, unconfirmed)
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

        with (
            using_the_console(site, random.Random(seed + 2)) as (enrolled, verdicts),
            ThreadPoolExecutor(1) as sender,
        ):
            for number, fault in enumerate(plan):
                print(time.strftime("%X"), number + 1, fault, file=sys.stderr, flush=True)
                site.prepare(fault)
                ids = sent[number :: len(plan)]
                sending = sender.submit(send, ids[len(ids) // 5 :], 2.5)
                time.sleep(rng.uniform(0.5, 1.5))
                getattr(site.part(fault), fault)()
                sending.result()
                send(ids[: len(ids) // 5], 0)
                site.supervise()
                if fault == "add_partition" or (len(plan) - 1 - number) % CALM_EVERY == 0:
                    assert producer.flush(300) == 0
                    site.catch_up()
            until(lambda: site.supervise() or (enrolled and verdicts))

        # The last review records and verdicts have yet to arrive. A fault is one that stays.
        for _ in range(20):
            site.supervise()
            site.redis.until_whole()
            found, counts = verify(
                site.brokers.address, site.redis.primary, sent, verdicts, enrolled
            )
            if not any(found[each] for each in ARRIVING):
                break
            time.sleep(3)
        found["ready and stalled"] = len(site.progress.stalls)
        found["exits"] = sum(each.exits for each in [site.console, *site.every_worker])
        found["topics with too few replicas"] = sum(n < 3 for n in site.brokers.replicas().values())
    done = {
        "items": items,
        **counts,
        "verdicts": len(verdicts),
        "examples": len(enrolled),
        "longest wait with all ready": round(site.progress.longest, 1),
    }
    return done | Counter(plan), found


def passed(found, exactly_once):
    return not any(count for name, count in found.items() if exactly_once or "repeated" not in name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=200_000)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--exactly-once", action="store_true")
    parser.add_argument("--unconfirmed", action="store_true", help="wait for no Redis replica")
    parser.add_argument("--keep", type=Path, help="an empty folder for the logs and data")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        done, found = run(
            args.keep or Path(scratch),
            args.items,
            args.faults,
            args.exactly_once,
            args.seed,
            args.unconfirmed,
        )
    print(done, found, sep="\n")
    sys.exit(not passed(found, args.exactly_once))
