"""Searches and reports on two million records in PostgreSQL, and how fast the records catch up.

A hundredth of the records go through Kafka and the review service, and SQL then multiplies them.
All of them lie within one month, which is the worst case for its report.
"""

import json
import random
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import combinations
from statistics import median, quantiles
from typing import Any

import httpx
import psycopg
from kafka import KafkaProducer
from more_itertools import chunked

from holue.demo import sample_posts
from holue.messages import Candidate, Decision, Item, Match
from holue.pipeline.worker.routing import Router
from holue.records import tables
from holue.review import revising
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.transport.contract import Record
from holue.transport.decoding import decode
from rig import KafkaStream, as_columns, installation, local_kafka, postgresql, until
from timing import machine

SEED, COPIES, KEPT_SHARE = 20_000, 100, 0.1
CLASSES = [f"class_{n}" for n in range(40)]  # the first is 23% of matches, and the last 0.6%
MODERATORS = [f"moderator-{n}" for n in range(20)]
NOW, TRIES = datetime.now(UTC), 20
START = NOW - timedelta(30)


def skewed(rng: random.Random, names: list[str]) -> str:
    return rng.choices(names, [1 / n for n in range(1, len(names) + 1)])[0]


def decide(rng: random.Random, item: Item) -> Decision:
    """A fifth of the kept ones are escalated. Even classes block, and odd ones flag."""
    label = skewed(rng, CLASSES) if rng.random() < KEPT_SHARE else None
    pending = bool(label) and rng.random() < 0.2
    action: Any = "allow" if not label else "flag" if pending or int(label[6:]) % 2 else "block"
    scores: Any = {"score": rng.random(), "threshold": rng.random()}
    candidates = [Candidate(label=x, log_likelihood=rng.random(), **scores) for x in CLASSES[:5]]
    matches = [
        Match(
            gallery=gallery, version=1, label=own, action=action if own else "allow", kappa=400,
            kl1=1, kl2=9, p_error=0.1, reasons=[], candidates=candidates, **scores,
        )
        for gallery, own in [("abuse", label), ("scams", None)]
    ]  # fmt: skip
    at = START + rng.random() * timedelta(29)
    return Decision(
        decision_id=item.decision_id, decided_at=at, id=item.id, item_at=at, context=item.context,
        status="pending" if pending else "final", action=action, p_error=0.1, reasons=[],
        matches=matches, author=item.author,
    )  # fmt: skip


def publish(stream: KafkaStream, settings: Settings, queue: Queue) -> int:
    """Items, their decisions, verdicts and appeals. Gives the number of decisions."""
    rng, posts, count = random.Random(0), sample_posts("background"), 0
    producer, router = (
        KafkaProducer(bootstrap_servers=settings.brokers),
        Router(settings.topics, lambda _: 10**6, 0),
    )
    for numbers in chunked(range(round(SEED / KEPT_SHARE)), 2000):
        sent = []
        for n in numbers:
            author = "prolific" if rng.random() < 0.02 else f"user-{rng.randrange(5000)}"
            item = {"id": f"post-{n}", "author": author, "text": f"{rng.choice(posts)} {n}"}
            value = json.dumps(item | {"context": {"room": "help"}}).encode()
            sent.append((producer.send(settings.topics.items, value, b"%d" % n), value))
        for future, value in sent:
            at = future.get(30)
            record = Record(
                at.topic, at.partition, at.offset, at.timestamp, b"%d" % at.offset, value
            )
            first = decide(rng, item := decode(record, settings))
            (written,) = router.route([record], replace(as_columns([first]), items=[item]))[1]
            first = Decision.model_validate_json(written.value)
            for each in first, *verdicts(rng, first, queue):
                producer.send(
                    settings.topics.decisions, each.model_dump_json().encode(), record.key
                )
                count += 1
    producer.close()
    return count


def verdicts(rng: random.Random, decision: Decision, queue: Queue) -> Iterator[Decision]:
    def log(event: str, by: str, about: Decision) -> None:
        facts = about.model_dump(include={"decision_id", "id", "revision", "action"})
        queue.log.write(event, by, **facts)

    if appealed := decision.action == "block" and rng.random() < 0.05:
        log("appeal", "platform", decision)
    if appealed or decision.status == "pending":
        label, now = rng.choice([None, decision.matches[0].label]), decision.decided_at.timestamp()
        actions: Any = {"abuse": decision.action if label else "allow"}
        now += rng.expovariate(1 / 1800)
        verdict = revising.reviewed(
            decision, {"abuse": label}, actions, "flag", int(now * 1000), now
        )
        log("verdict", skewed(rng, MODERATORS), verdict)
        yield verdict


def multiply(database: Any) -> None:
    """Each copy has ids and authors of its own, but for the prolific one, and is a little later."""
    changed = {
        "decision_id": "md5(decision_id || copy)",
        "id": "id || '-' || copy",
        "author": "CASE author WHEN 'prolific' THEN author ELSE author || '-' || copy END",
        "at": "at + copy * interval '1 second'",
        "term": "md5(term || copy)",
    } | {
        name: f"replace({name}, decision_id, md5(decision_id || copy))"
        for name in ("decision", "entry")
    }
    for table in set(tables.metadata.tables.values()) - {tables.progress}:
        columns = ", ".join(changed.get(each.name, each.name) for each in table.columns)
        copies = f"generate_series(1, {COPIES - 1}) copy"
        database.execute(f"INSERT INTO {table} SELECT {columns} FROM {table}, {copies}")
    database.execute("VACUUM ANALYZE")
    database.execute("CHECKPOINT")


def milliseconds(api: httpx.Client, path: str, **parameters: Any) -> float:
    began = time.perf_counter()
    api.get(path, params=parameters).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def search(api: httpx.Client) -> None:
    """Every combination of the fields, with common values, rare ones and ones that none has."""
    rng = random.Random(1)

    def period() -> dict[str, str]:
        since = START + rng.random() * timedelta(29)
        return {
            "since": since.isoformat(),
            "until": (since + rng.random() * timedelta(20)).isoformat(),
        }

    fields = {
        "id": lambda: {"id": f"post-{rng.randrange(200_000)}-{rng.randrange(COPIES)}"},
        "author": lambda: {"author": rng.choice(["prolific", f"user-{rng.randrange(5000)}-7"])},
        "class": lambda: {
            "label": rng.choice([*CLASSES[:2], f"abuse/{rng.choice(CLASSES)}", "none"])
        },
        "action": lambda: {"action": rng.choice(["allow", "flag", "block"])},
        "moderator": lambda: {"moderator": rng.choice([*MODERATORS[:2], MODERATORS[-1], "nobody"])},
        "time": period,
    }
    times = {}
    for names in (each for size in range(len(fields) + 1) for each in combinations(fields, size)):
        asked = ({k: v for name in names for k, v in fields[name]().items()} for _ in range(TRIES))
        times[" + ".join(names) or "nothing"] = [
            milliseconds(api, "/v1/decisions", **x) for x in asked
        ]
    every = [each for some in times.values() for each in some]
    p95 = {name: quantiles(some, n=20, method="inclusive")[-1] for name, some in times.items()}
    overall = f"median {median(every):.0f} ms, p95 {quantiles(every, n=20)[-1]:.0f} ms"
    print(f"{len(every)} searches: {overall}")
    for name in sorted(p95, key=lambda name: -p95[name])[:5]:
        print(f"  by {name}: p95 {p95[name]:.0f} ms, at worst {max(times[name]):.0f} ms")


def main() -> None:
    print(machine())
    with postgresql() as postgres, local_kafka() as brokers, installation() as holue:
        url = holue.env["HOLUE_DATABASE_URL"] = postgres.create("holue")
        holue.env["HOLUE_RECORD_TEXT_DAYS"] = "185"
        settings, token = (
            Settings(brokers=brokers),
            holue("token", "add", "a", "--role", "admin").strip(),
        )
        with holue.redis() as redis, closing(KafkaStream(redis, "holue", brokers)) as stream:
            for topic in "items", "decisions":
                stream.create(topic, 12)
            count = publish(stream, settings, Queue(redis, settings))
            with (
                holue.service("--brokers", brokers) as (_, address),
                httpx.Client(
                    base_url=address,
                    headers={"Authorization": f"Bearer {token}"},
                    trust_env=False,
                    timeout=60,
                ) as api,
                psycopg.connect(url, autocommit=True) as database,
            ):
                measure(stream, count, api, database)


def measure(stream: KafkaStream, count: int, api: httpx.Client, database: Any) -> None:
    def read() -> int:
        time.sleep(0.5)
        offsets = stream.admin.list_group_offsets("holue.decisions")["holue.decisions"]
        return sum(each.offset for each in offsets.values())

    first, began = until(read), time.monotonic()
    until(lambda: read() == count, 600)
    print(f"Catching up: {(count - first) / (time.monotonic() - began):,.0f} decisions a second")
    multiply(database)
    (records,) = database.execute("SELECT count(*) FROM decisions").fetchone()
    (size,) = database.execute("SELECT pg_database_size('holue')").fetchone()
    print(f"{records:,} records with their texts, in {size / 1e9:.1f} GB", flush=True)
    search(api)
    for name, path, parameters in [
        ("The month's report", "/v1/report", {"since": START.isoformat()}),
        ("The week's overview", "/v1/overview", {"period": "week"}),
    ]:
        times = [milliseconds(api, path, **parameters) for _ in range(5)]
        print(f"{name}: median {median(times):.0f} ms, at worst {max(times):.0f} ms", flush=True)


if __name__ == "__main__":
    main()
