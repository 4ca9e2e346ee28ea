"""Checks what a worker needs, and says how to mend what is wrong."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Literal, NamedTuple

import torch
from kafka import KafkaAdminClient, errors
from redis import RedisError, ResponseError

from holue.admin.embedder import TextEmbedder
from holue.admin.migrating import is_due
from holue.encoder.encoder import Encoder
from holue.encoder.factory import choose_device
from holue.encoder.files import find_backbone
from holue.records.database import Database
from holue.redis import connect
from holue.redis.embedded import MIN_VERSION
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.transport.kafka_options import client_options
from holue.transport.kafka_topics import UNTOLD, partitions_of, size_limit
from holue_gallery.errors import HolueError
from holue_gallery.storage.snapshot import NoClass, load_snapshot
from holue_gallery.storage.store import Store
from holue_kernels import check_triton, choose_kernel


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    what: str
    remedy: str = ""


def _unless(good: bool, what: str, level: Literal["warning", "problem"], remedy: str) -> Finding:
    return Finding("ok", what) if good else Finding(level, what, remedy)


def examine(settings: Settings) -> Iterator[tuple[str, Finding]]:
    """It changes nothing. One part's failure does not stop the checks of the others."""
    broker = "Check --brokers, the broker's advertised.listeners, and the TLS and SASL options."
    parts = [
        ("Model", _model, "Check HOLUE_BACKBONE, and that the hub or that folder can be read."),
        ("Redis", _redis, "Check HOLUE_REDIS_URL, and that the server is running."),
        ("Galleries", _galleries, "Mend the model or Redis first."),
        ("Kafka", _kafka, broker),
        ("Records", _records, "Check HOLUE_DATABASE_URL, and that the server is running."),
    ]
    for name, check, remedy in parts:
        try:
            for finding in check(settings):
                yield name, finding
        except (HolueError, RedisError, errors.KafkaError, OSError, RuntimeError) as error:
            yield name, Finding("problem", str(error), remedy)


def _model(settings: Settings) -> Iterator[Finding]:
    device = choose_device(settings.device)
    files = find_backbone(settings.backbone)
    kernel = choose_kernel(settings.kernel, device)
    encoder = Encoder(files, device, settings.backend, precision=settings.precision)
    backend = type(encoder.backbone).__name__.removesuffix("Backbone").lower()
    finite = bool(encoder.encode([["Is anything wrong?"]]).probes.vectors.isfinite().all())
    what = f"{files.name} ({files.fingerprint}) runs on {device}, with the {backend} backend"
    what += f", and scores in {encoder.backbone.arithmetic}"
    yield _unless(finite, what, "problem", "Its output is not finite; try --device cpu.")
    if device == "cuda":
        fault = check_triton(device) if kernel == "triton" else None
        what = f"{torch.cuda.get_device_name()}, with the {kernel} kernel"
        yield _unless(not fault, what, "warning", f"Triton fails ({fault}), so torch will be used.")
    elif settings.device == "auto" and shutil.which("nvidia-smi"):
        remedy = "Install a torch built for the CUDA version that nvidia-smi shows."
        yield Finding("warning", "there is an NVIDIA driver, and torch finds no GPU", remedy)


def _redis(settings: Settings) -> Iterator[Finding]:
    with connect(settings.redis_url, settings.home) as client:
        redis: Any = client
        info = redis.info()
        version, policy = str(info["redis_version"]), info.get("maxmemory_policy")
        recent = int(version.partition(".")[0]) >= MIN_VERSION and not info.get("cluster_enabled")
        yield _unless(
            recent, f"version {version}", "problem", "Use Redis 7 or Valkey, not in cluster mode."
        )
        remedy = "Set maxmemory-policy noeviction, or galleries can vanish."
        yield _unless(policy == "noeviction", f"maxmemory-policy is {policy}", "problem", remedy)
        try:
            Queue(redis, settings).try_script()
        except RedisError as error:
            remedy = "The review queue needs a Redis that takes writes and runs Lua scripts."
            yield Finding("problem", str(error), remedy)
        try:
            sync = redis.config_get("appendfsync")["appendfsync"]
        except (ResponseError, KeyError):
            remedy = "It may be a managed one: see that it has a replica and backups."
            yield Finding("warning", "the server does not tell how it saves", remedy)
            return
        logged = bool(info.get("aof_enabled")) and info.get("aof_last_write_status") == "ok"
        what = f"the append-only file is {'on' if logged else 'off, or failing'}"
        remedy = "Set appendonly yes, and check the disk: Redis has the only copy."
        yield _unless(logged, what, "problem", remedy)
        remedy = (
            "Set appendfsync always, or a crash of its host can lose the last second's verdicts."
        )
        yield _unless(sync == "always", f"appendfsync is {sync}", "warning", remedy)


def _galleries(settings: Settings) -> Iterator[Finding]:
    embedder = TextEmbedder(settings)
    with connect(settings.redis_url, settings.home) as redis:
        store = Store(redis)
        if not (names := settings.galleries or store.names()):
            remedy = "Run `holue gallery create NAME`."
            yield Finding("problem", "there is none, so a worker would wait", remedy)
        for name in names:
            try:
                gallery = store.open(name)
                if is_due(gallery, embedder):
                    remedy = "A worker migrates it when it starts, and `holue migrate` does now."
                    yield Finding("warning", f"an earlier release fitted {name}", remedy)
                    continue
                version = load_snapshot(gallery, embedder.fingerprint).version
                head = gallery.manifest()
            except HolueError as error:
                spare = isinstance(error, NoClass) and not settings.galleries and len(names) > 1
                yield Finding("warning" if spare else "problem", str(error))
                continue
            is_latest = version == head.version or gallery.fit_of(head, embedder.fingerprint)
            remedy = (
                f"Version {head.version} is for another backbone; "
                f"run `holue gallery reencode {name}`."
            )
            yield _unless(bool(is_latest), f"{name}, version {version}", "warning", remedy)
            if gallery.left_behind():
                remedy = "Once none of its workers is left, run `holue migrate --retire`."
                yield Finding("warning", f"{name} keeps a version for an earlier release", remedy)


def _records(settings: Settings) -> Iterator[Finding]:
    with closing(Database(settings)) as database:
        if database.url:
            database.ping()
            yield Finding("ok", f"they are kept in {database.url.set(query={})!r}")
        else:
            remedy = "Set HOLUE_DATABASE_URL, for search, statements of reasons and reports."
            yield Finding("warning", "there is no database, so none are kept", remedy)


def _kafka(settings: Settings) -> Iterator[Finding]:
    if not settings.brokers:
        yield Finding("ok", "no brokers are set, so Redis Streams is used")
        return
    options = {"bootstrap_timeout_ms": 5000} | client_options(
        KafkaAdminClient, settings.brokers, settings.kafka
    )
    with closing(KafkaAdminClient(**options)) as admin:
        yield Finding("ok", f"{settings.brokers} answers")
        for topic in settings.topics:
            try:
                yield from _topic(admin, topic, is_input=topic == settings.topics.items)
            except HolueError as error:
                yield Finding("problem", str(error))


def _topic(admin: Any, name: str, is_input: bool) -> Iterator[Finding]:
    if partitions := partitions_of(admin, name):
        copies = min(len(each["replica_nodes"]) for each in partitions)
        what = f"{name}: {len(partitions)} partitions, {copies} replicas"
        yield _unless(copies > 1, what, "warning", "With one replica, a lost disk loses the topic.")
        if not is_input and not size_limit(admin, name):
            yield Finding("warning", f"cannot read the settings of {name}", UNTOLD)
    elif is_input:
        yield Finding("problem", f"there is no topic {name}", "Create it, or set --topic-prefix.")
