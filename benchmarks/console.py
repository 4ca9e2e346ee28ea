"""The review service under load, over HTTP: adding a class, a long queue, a crowd of callers."""

import argparse
import json
import random
import select
import socket
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median, quantiles
from threading import Event
from typing import Any

import httpx

from campaigns import CAMPAIGNS
from holue.demo import sample_posts
from holue.evaluation.cache import CachedEmbedder
from holue.redis import connect
from holue.settings import Settings
from holue.web.accounts import Accounts
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy
from holue_gallery.storage.store import Store
from posts import by_label, distinct_posts
from rig import Installation, installation, until
from splits import HISTORIES
from timing import machine

MODERATORS, QUEUED = 20, 100_000
THINKING = 1.0  # seconds on an item, on average: far quicker than any person
CALLERS, LONG_WORDS, HALF_SENT, CROWD_SECONDS = 100, 2500, 300, 25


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


def large_background(data: Path, redis: Any, admin: httpx.Client) -> None:
    """Galleries with a background of 20,000, which take a small edit before they are fitted."""
    spam, topics = by_label(data / "sms_spam")["spam"], by_label(data / "banking77")
    background = [Row(text) for text in distinct_posts(data) if text not in spam][:20_000]
    embedder, labels = CachedEmbedder(Settings()), iter(sorted(topics))
    for name, starter in ("large", False), ("large-starter", True):
        admin.post("/v1/galleries", json={"name": name, "starter": starter}).raise_for_status()
        Editor(gallery := Store(redis).open(name), embedder).edit(
            lambda old: old.background(background).add(Row(text, "spam") for text in spam[:20]),
            "all",
            force=True,
        )
        decide(redis, "warm up")
        for number in range(1, 4):
            label = next(labels)
            for what, path, rows in [
                ("a correction", "corrections", [(spam[-number], "spam")]),
                ("a new class", "examples", [(text, label) for text in topics[label][:20]]),
                ("more examples", "examples", [(x, "spam") for x in spam[20 * number :][:20]]),
            ]:
                started, texts = time.perf_counter(), [{"text": t, "label": c} for t, c in rows]
                answer = admin.post(f"/v1/galleries/{name}/{path}", json={"texts": texts})
                (match,) = (m for m in decide(redis, rows[0][0])["matches"] if m["gallery"] == name)
                assert match["version"] == answer.raise_for_status().json()["version"]
                assert path == "examples" or "corrected" in match["reasons"]
                live = time.perf_counter() - started
                until(lambda gallery=gallery: not gallery.manifest().provisional)
                print(
                    f"{name}, {what}: in a decision after {live:.2f} s, fitted whole after "
                    f"{time.perf_counter() - started:.1f} s",
                    flush=True,
                )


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


def scam_queue(redis: Any, admin: httpx.Client) -> None:
    """A small gallery, and its scams waiting for review."""
    scams = sample_posts("crypto_scam")
    admin.post("/v1/galleries", json={"name": "abuse"}).raise_for_status()
    texts = [{"text": text, "label": "scam"} for text in scams[:20]]
    body = {"texts": texts, "always_review": True}
    admin.post("/v1/galleries/abuse/examples", json=body).raise_for_status()
    decision = admin.post("/v1/score", json={"text": scams[0]}).raise_for_status().json()
    rng, posts = random.Random(0), sample_posts("background")
    for number in range(500):
        text = " ".join([rng.choice(scams), *rng.sample(posts, 3)])
        record = decision | {"decision_id": f"{number:032x}", "id": str(number), "text": text}
        redis.xadd("holue.review", {"value": json.dumps(record)})
    until(lambda: redis.zcard("holue:review:holue:deadlines") == 500)


def moderate_for(seconds: float, api: httpx.Client, title: str) -> None:
    """Every item and text is new to the service, so that none is in its cache."""
    times, end = defaultdict(list), time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        id_ = api.post("/v1/review/next").raise_for_status().json()["decision_id"]
        api.get(f"/v1/review/{id_}/examples").raise_for_status()
        times["next item and its examples, by the API"].append(time.monotonic() - began)
        api.post("/v1/review/skip", json={"decision_id": id_}).raise_for_status()
        began = time.monotonic()
        page = api.get("/review").raise_for_status().text
        id_ = page.partition('data-load="/review/')[2].partition("/")[0]
        api.get(f"/review/{id_}/examples").raise_for_status()
        times["next item and its examples, on the page"].append(time.monotonic() - began)
        api.post("/v1/review/skip", json={"decision_id": id_}).raise_for_status()
        began = time.monotonic()
        api.post("/v1/score", json={"text": f"See you at gate {began}"}).raise_for_status()
        times["a short call of /v1/score"].append(time.monotonic() - began)
        time.sleep(0.2)
    print(title)
    for name, all_ in times.items():
        print(f"  {name}: median {median(all_):.3f} s, worst {max(all_):.3f} s of {len(all_)}")


def crowding(holue: Installation, redis: Any) -> None:
    """One moderator, beside callers who keep sending long texts, and connections that stall."""
    words, over, answers = " ".join(sample_posts("background")).split(), Event(), []

    def call(seed: int) -> None:
        rng, options = random.Random(seed), {"headers": admin.headers, "timeout": None}
        # Plain HTTP, so that no time goes on loading certificates.
        with httpx.Client(verify=False, trust_env=False, **options) as own:
            while not over.is_set():
                body = {"text": " ".join(rng.choices(words, k=LONG_WORDS))}
                with suppress(httpx.TransportError):  # at the end, when the service is stopped
                    answer = own.post(f"{address}/v1/score", json=body)
                    answers.append((answer.status_code, answer.elapsed.total_seconds()))
                    over.wait(float(answer.headers.get("retry-after", 0)))

    with ExitStack() as stack:
        service, address = stack.enter_context(holue.service())
        admin = stack.enter_context(client(redis, address, "admin"))
        scam_queue(redis, admin)
        moderate_for(3, admin, "Alone:")
        place, stalled = (admin.base_url.host, admin.base_url.port), select.poll()
        head = b"POST /v1/score HTTP/1.1\r\nHost: holue\r\nContent-Length: 99\r\n"
        token = f"Authorization: {admin.headers['authorization']}\r\n\r\n{{".encode()
        for number in range(HALF_SENT):
            connection = stack.enter_context(socket.create_connection(place))
            connection.sendall([b"", head, head + token][number % 3])
            stalled.register(connection, select.POLLIN)
        threads = stack.enter_context(ThreadPoolExecutor(CALLERS))
        stack.callback(service.kill)
        stack.callback(over.set)
        for seed in range(CALLERS):
            threads.submit(call, seed)
        time.sleep(2)
        moderate_for(CROWD_SECONDS, admin, f"Beside {CALLERS} callers with long texts:")
        for status in sorted({status for status, _ in answers}):
            waits = [seconds for each, seconds in answers if each == status]
            print(f"  {len(waits)} long calls got {status}: median {median(waits):.3f} s")
        print(f"  {len(stalled.poll(0))} of {HALF_SENT} half-sent connections have been closed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    case = parser.add_mutually_exclusive_group(required=True)
    case.add_argument("data", type=Path, nargs="?", help="a folder of public data")
    case.add_argument("--crowd", action="store_true", help="only review beside a crowd of callers")
    parser.add_argument("--no-queue", action="store_true", help="only add classes")
    args = parser.parse_args()
    print(machine())
    with installation() as holue, connect(None, Path(holue.env["HOLUE_HOME"])) as redis:
        holue.env |= {"HOLUE_LEARN_MINUTES": "0", "HOLUE_SAMPLE_RATE": "0"}
        if args.crowd:
            crowding(holue, redis)
            return
        with holue.service() as (_, address), client(redis, address, "admin") as admin:
            with holue.worker(until_logged="waiting"):
                decision = enrolling(args.data, redis, admin)
                whole_fits(args.data, redis, admin)
                large_background(args.data, redis, admin)
            if not args.no_queue:
                queueing(args.data, redis, address, decision)


if __name__ == "__main__":
    main()
