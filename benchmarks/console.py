"""The review service under load, over HTTP: adding a class, and leasing from a long queue."""

import argparse
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import quantiles
from typing import Any

import httpx

from campaigns import CAMPAIGNS
from holue.connection import connect
from holue.evaluation.cache import CachedEmbedder
from holue.settings import Settings
from holue.web.accounts import Accounts
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy
from holue_gallery.storage.store import Store
from posts import by_label
from rig import installation, until
from splits import HISTORIES
from timing import machine

MODERATORS, QUEUED = 20, 100_000
THINKING = 1.0  # seconds on an item, on average: far quicker than any person


def client(redis: Any, address: str, name: str) -> httpx.Client:
    token = Accounts(redis).add_token(name, "admin")
    return httpx.Client(
        base_url=address, headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False
    )


def decide(redis: Any, text: str) -> dict[str, Any]:
    last = redis.xrevrange("holue.decisions", count=1)
    redis.xadd("holue.items", {"value": json.dumps({"text": text})})
    ((_, entries),) = redis.xread({"holue.decisions": last[0][0] if last else 0}, 1, 30_000)
    return json.loads(entries[0][1][b"value"])


def enrolling(data: Path, redis: Any, admin: httpx.Client) -> dict[str, Any]:
    """CLINC150's intents, 20 examples each; the background is its out-of-scope texts, and SMS."""
    groups, topics = by_label(data / "clinc150"), by_label(data / "banking77")
    background = (groups.pop("oos") + by_label(data / "sms_spam")["ham"])[:5000]
    examples = [Row(text, name) for name, texts in groups.items() for text in texts[:20]]
    editor = Editor(Store(redis).create("intents", Policy()), CachedEmbedder(Settings()))
    editor.edit(lambda old: old.background(map(Row, background)).add(examples), "all")
    decision, rng = decide(redis, "warm up"), random.Random(0)
    classes = {name: topics[name][:20] for name in rng.sample(sorted(topics), 4)}
    for name, texts in (classes | {"scam": CAMPAIGNS[0].variants(20, rng)}).items():
        started = time.perf_counter()
        body = {"texts": [{"text": text, "label": name} for text in texts], "force": True}
        version = (
            admin.post("/v1/galleries/intents/examples", json=body)
            .raise_for_status()
            .json()["version"]
        )
        match = decide(redis, texts[0])["matches"][0]
        assert match["version"] == version and name in [
            each["label"] for each in match["candidates"]
        ]
        name += " (enrolled already)" * (name in groups)
        print(f"{name}: in a decision {time.perf_counter() - started:.2f} s after the request")
    return decision


def whole_fits(data: Path, redis: Any, admin: httpx.Client) -> None:
    """Galleries of a few classes, which every edit fits again, with their words."""
    examples, background, _ = HISTORIES["mixed-1500"].split(data, 0)
    topics = by_label(data / "banking77")
    for name, starter, ordinary, removals in [
        ("small", False, 1000, 20),
        ("starter-alone", True, 0, 0),
        ("starter", True, 1000, 0),
        ("history", False, 1500, 1500),
    ]:
        admin.post("/v1/galleries", json={"name": name, "starter": starter}).raise_for_status()
        Editor(gallery := Store(redis).open(name), CachedEmbedder(Settings())).edit(
            lambda old, b=background[:ordinary], e=examples[:removals]: old.background(b).add(e),
            "all",
        )
        decide(redis, "warm up")
        times = []
        for label in sorted(topics)[:3]:
            started = time.perf_counter()
            body = {
                "texts": [{"text": t, "label": label} for t in topics[label][:20]],
                "force": True,
            }
            added = (
                admin.post(f"/v1/galleries/{name}/examples", json=body).raise_for_status().json()
            )
            versions = {
                m["gallery"]: m["version"] for m in decide(redis, topics[label][0])["matches"]
            }
            assert versions[gallery.name] == added["version"]
            times.append(f"{time.perf_counter() - started:.2f}")
        print(f"{name}: in a decision {', '.join(times)} s after the request")


def queueing(data: Path, redis: Any, address: str, decision: dict[str, Any]) -> None:
    sources = (by_label(data / name).values() for name in ("agnews", "davidson", "edos", "dbpedia"))
    texts, rng = [t for groups in sources for each in groups for t in each], random.Random(0)
    started = time.perf_counter()
    for start in range(0, QUEUED, 1000):
        pipeline = redis.pipeline()
        for number in range(start, start + 1000):
            fields = {
                "decision_id": f"{number:032x}",
                "id": str(number),
                "p_error": rng.uniform(0.3, 1),
            }
            record = decision | fields | {"status": "pending", "text": texts[number % len(texts)]}
            pipeline.xadd("holue.review", {"value": json.dumps(record)})
        pipeline.execute()
    until(lambda: redis.zcard("holue:review:holue:deadlines") >= QUEUED, 1200)
    print(f"{QUEUED:,} items queued in {time.perf_counter() - started:.0f} s")
    redis.delete("holue.review")
    until(lambda: not redis.info("persistence")["aof_rewrite_in_progress"])
    print(f"Redis holds {redis.info('memory')['used_memory'] / 1e6:.0f} MB")

    def moderate(number: int) -> list[tuple[list[str], float, float]]:
        seen, luck, end = [], random.Random(number), time.monotonic() + 30
        with client(redis, address, f"moderator-{number}") as api:
            time.sleep(luck.uniform(0, THINKING))
            while (began := time.monotonic()) < end:
                case = api.post("/v1/review/next").raise_for_status().json()
                leased = time.monotonic()
                api.get(f"/v1/review/{case['decision_id']}/examples").raise_for_status()
                time.sleep(luck.expovariate(1 / THINKING))
                first, *rest = ids = [each["decision_id"] for each in [case, *case["near_copies"]]]
                verdict, clicked = (
                    {"decision_id": first, "near_copies": rest, "labels": {"intents": None}},
                    time.monotonic(),
                )
                api.post("/v1/verdicts", json=verdict).raise_for_status()
                seen.append((ids, leased - began, time.monotonic() - clicked))
        return seen

    with ThreadPoolExecutor(MODERATORS) as threads:
        seen = [each for some in threads.map(moderate, range(MODERATORS)) for each in some]
    twice = sum(count > 1 for count in Counter(id_ for ids, *_ in seen for id_ in ids).values())
    for name, column in ("next item", 1), ("verdict", 2):
        cuts = quantiles((each[column] for each in seen), n=100)
        print(f"{name}: median {cuts[49] * 1e3:.0f} ms, p95 {cuts[94] * 1e3:.0f} ms")
    print(f"{len(seen)} cases by {MODERATORS} moderators; items leased twice: {twice}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--no-queue", action="store_true", help="only add classes")
    args = parser.parse_args()
    print(machine())
    with installation() as holue, connect(None, Path(holue.env["HOLUE_HOME"])) as redis:
        holue.env |= {"HOLUE_LEARN_MINUTES": "0", "HOLUE_SAMPLE_RATE": "0"}
        with holue.service() as (_, address), client(redis, address, "admin") as admin:
            with holue.worker(until_logged="waiting"):
                decision = enrolling(args.data, redis, admin)
                whole_fits(args.data, redis, admin)
            if not args.no_queue:
                queueing(args.data, redis, address, decision)


if __name__ == "__main__":
    main()
