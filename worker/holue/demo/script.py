"""Streams sample posts through a real worker, and enrolls the wave that it finds."""

import json
import textwrap
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event
from typing import Any

from redis import Redis

from holue.admin.edits import GalleryEdits
from holue.admin.embedder import TextEmbedder
from holue.admin.enrolling import enroll_wave
from holue.demo import sample_posts
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.loop import Worker
from holue.review.redeciding import Redeciding
from holue.settings import Settings
from holue.transport.redis_transport import RedisTransport
from holue.waves.listing import Wave
from holue.waves.store import WaveStore
from holue_gallery.contents import Row
from holue_gallery.errors import HolueError
from holue_gallery.policy import Action
from holue_gallery.storage.store import Store

CLASSES: dict[str, Action] = {"crypto_scam": "block", "harassment": "flag", "account_sale": "flag"}
NEW_CLASS = "delivery_scam"
ENROLLED = 20  # of each class's posts; the rest are streamed
ORDINARY = "ordinary"
WAVE_SECONDS = 60
Post = tuple[str, str]  # its text, and what it really is


def demo_settings(user: Settings, home: Path) -> Settings:
    """The user's choice of model, and the defaults for everything else."""
    model = user.model_dump(
        include={"backbone", "device", "kernel", "backend", "precision", "port"}
    )
    return Settings.model_construct(home=home, log_level="error", track_waves=True, **model)


def make_gallery(store: Store, embedder: TextEmbedder) -> GalleryEdits:
    edits = GalleryEdits(store, lambda: embedder, "demo", force=True)
    edits.create({"unknown_share": 0.7})
    edits.background([Row(text) for text in sample_posts("background")])
    for name, action in CLASSES.items():
        edits.add([Row(text, name) for text in sample_posts(name)[:ENROLLED]], action=action)
    return edits


@contextmanager
def running_worker(
    settings: Settings, scorer: Scorer, redis: Redis, stop: Event
) -> Iterator[Future[None]]:
    with closing(RedisTransport(settings, redis)) as transport, ThreadPoolExecutor(1) as thread:
        worker = thread.submit(Worker(settings, scorer, redis).run, transport, stop)
        try:
            yield worker
        finally:
            stop.set()
        worker.result()


def run_demo(settings: Settings, redis: Redis, store: Store) -> None:
    print(f"Loading {settings.backbone} (the first run downloads it).", flush=True)
    scorer, background = Scorer(settings, store), len(sample_posts("background"))
    print(f"\n1. A gallery: {background} ordinary posts, and {ENROLLED} examples each of")
    print(f"   {', '.join(CLASSES)}. All posts here are model-written.", flush=True)
    edits = make_gallery(store, TextEmbedder(settings, scorer.encoder))

    posts = [(text, ORDINARY) for text in sample_posts(ORDINARY)]
    posts += [
        (text, name) for name in [*CLASSES, NEW_CLASS] for text in sample_posts(name)[ENROLLED:]
    ]
    with running_worker(settings, scorer, redis, Event()) as worker:
        print(f"\n2. A worker reads a Redis stream. It has never seen a {NEW_CLASS}.")
        _show(posts[::2], _stream(posts[::2], settings, redis, worker))
        _stream(
            [(text, NEW_CLASS) for text in sample_posts(NEW_CLASS)[:ENROLLED]],
            settings,
            redis,
            worker,
        )
        wave = _await_wave(waves := WaveStore(redis, settings))
        print(f"\n3. {ENROLLED} more accounts send such scams.", end=" ")
        if not wave:
            raise HolueError("with this backbone, the demo's scams are too unlike to form a wave")
        print(f"Unasked, holue lists a wave of {wave.size} posts:")
        print(
            *(f"     {textwrap.shorten(t, 90, placeholder='...')}" for t in wave.examples[:3]),
            sep="\n",
        )

        started = time.monotonic()
        enroll_wave(waves, wave.id, edits, NEW_CLASS, None, action="block")
        print(
            f"\n4. An admin enrolls the wave as {NEW_CLASS}. Version "
            f"{store.open('demo').head()} is published in {time.monotonic() - started:.1f} s."
        )
        caught = Redeciding(settings, redis, scorer).of_wave(wave.id)
        print(f"   Its earlier posts are decided again, and {caught} are caught.")
        print("   The same worker goes on with other posts.")
        _show(posts[1::2], _stream(posts[1::2], settings, redis, worker))

    records = {each["decision_id"]: each for each in _read(redis, settings.topics.review)}
    print(f"\n5. Escalated to human review: {len(records)} of {len(posts) + ENROLLED} posts.")
    for record in records.values():
        print(_line(record, record["text"]))
    print("\nNext: the console, with `holue demo --serve`, or your own `holue gallery --help`.")


def _await_wave(waves: WaveStore) -> Wave | None:
    deadline = time.monotonic() + WAVE_SECONDS
    while waves.unsearched() and time.monotonic() < deadline:
        time.sleep(0.05)
    return next((each for each in waves.listing() if not each.label), None)


def _stream(posts: list[Post], settings: Settings, redis: Any, worker: Future[None]) -> list[Any]:
    before = redis.xlen(settings.topics.decisions)
    for number, (text, _) in enumerate(posts, before):
        item = {"text": text, "author": f"user-{number}"}
        redis.xadd(settings.topics.items, {"value": json.dumps(item)})
    while redis.xlen(settings.topics.decisions) < before + len(posts):
        if worker.done():
            worker.result()
        time.sleep(0.05)
    return _read(redis, settings.topics.decisions)[before:]


def _read(redis: Any, stream: str) -> list[Any]:
    return [json.loads(fields[b"value"]) for _, fields in redis.xrange(stream)]


def _show(posts: list[Post], decisions: list[Any]) -> None:
    for truth in dict.fromkeys(truth for _, truth in posts):
        pairs = [(t, d) for (t, real), d in zip(posts, decisions, strict=True) if real == truth]
        labels = [decision["matches"][0]["label"] for _, decision in pairs]
        verb, right = ("left alone", None) if truth == ORDINARY else ("caught", truth)
        print(f"   {truth}: {labels.count(right)} of {len(pairs)} {verb}")
        for text, decision in pairs[: 3 if truth == NEW_CLASS else 1]:
            print(_line(decision, text), flush=True)


def _line(decision: Any, text: str) -> str:
    label = decision["matches"][0]["label"] or "-"
    verdict = "{action:5} {status:7} p_error {p_error:.2f}".format(**decision)
    return f"     {verdict}  {label:13}  {textwrap.shorten(text, 52, placeholder='...')}"
