"""The commands that decide on texts."""

import logging
import re
import signal
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Annotated

import typer

from holue.cli.session import BackboneFlag, DeviceFlag, FormatFlag, load_settings, session
from holue.settings import KernelChoice
from holue.stream.transport import Transport
from holue_gallery.errors import HolueError

app = typer.Typer()
log = logging.getLogger("holue")

Galleries = Annotated[
    list[str] | None, typer.Option("--gallery", help="Can be repeated. Default: every gallery.")
]
KernelFlag = Annotated[
    KernelChoice | None, typer.Option(help="auto is Triton on CUDA, and torch on a CPU.")
]
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@app.command()
def demo(backbone: BackboneFlag = None, device: DeviceFlag = None) -> None:
    """Watch a worker moderate sample posts and learn a new scam. Touches none of your data."""
    from holue.demo.script import demo_settings, run_demo

    with TemporaryDirectory(prefix="holue-demo-") as home:
        settings = demo_settings(load_settings(backbone=backbone, device=device), Path(home))
        with session(settings) as (_, redis, store):
            run_demo(settings, redis, store)


@app.command()
def score(
    file: Annotated[Path, typer.Argument(help="A file of texts; - is standard input.")],
    galleries: Galleries = None,
    kernel: KernelFlag = None,
    device: DeviceFlag = None,
    backbone: BackboneFlag = None,
    kind: FormatFlag = None,
) -> None:
    """Write a decision for each text of a file to standard output, in order."""
    from holue.cli.score_file import score_file

    settings = load_settings(galleries=galleries, kernel=kernel, device=device, backbone=backbone)
    with session(settings) as (_, _, store):
        unreadable = score_file(file, kind, settings, store)
    if unreadable:
        sys.exit(f"error: {unreadable} rows could not be read, and have no decision")


@app.command()
def run(
    brokers: Annotated[
        str | None, typer.Option(help="Kafka's HOST:PORT[,...]. Without it, Redis Streams.")
    ] = None,
    galleries: Galleries = None,
    group: Annotated[str | None, typer.Option(help="The consumer group (default: holue).")] = None,
    topic_prefix: Annotated[
        str | None, typer.Option(help="Of the five topics' names (default: holue).")
    ] = None,
    items_topic: Annotated[str | None, typer.Option(help="In place of PREFIX.items.")] = None,
    kafka: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A kafka-python option; can be repeated."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(help="Decide again on the last 30m, 6h, 2d..., then exit.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(help="Items in a batch (default: 256).")] = None,
    kernel: KernelFlag = None,
    device: DeviceFlag = None,
    backbone: BackboneFlag = None,
) -> None:
    """Run the worker: items in; decisions, review records and dead letters out."""
    start = _milliseconds_ago(since) if since else None
    settings = load_settings(
        brokers=brokers,
        galleries=galleries,
        group=group,
        topic_prefix=topic_prefix,
        items_topic=items_topic,
        kafka=dict(map(_option, kafka or [])),
        batch_size=batch_size,
        kernel=kernel,
        device=device,
        backbone=backbone,
        sample_rate=0 if since else None,  # these items were sampled when they first came
    )
    with session(settings) as (_, redis, store):
        stop = Event()
        _stop_on_signals(stop)
        from holue.scorer import Scorer
        from holue.stream.kafka_transport import KafkaTransport
        from holue.stream.redis_transport import RedisTransport
        from holue.stream.worker import Worker, wait_for_galleries

        scorer = Scorer(settings, store)
        log.info("%s on %s, %s kernel", settings.backbone, scorer.device, scorer.kernel)
        if not settings.redis_url:
            log.info("the embedded Redis is at %s", redis.get_connection_kwargs()["path"])
        if since:
            scorer.watcher.refresh()
        elif not wait_for_galleries(scorer, stop):
            return
        transport: Transport = (
            KafkaTransport(settings, start)
            if settings.brokers
            else RedisTransport(settings, redis, start)
        )
        with closing(transport):
            Worker(settings, scorer, transport).run(stop)


def _stop_on_signals(stop: Event) -> None:
    """The first lets the batch finish; the same signal again ends the process at once."""

    def handle(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, handle)
    signal.signal(signal.SIGINT, handle)


def _option(flag: str) -> tuple[str, str]:
    key, equals, value = flag.partition("=")
    if not equals:
        raise HolueError(f"--kafka takes KEY=VALUE, not {key!r}")
    return key, value


def _milliseconds_ago(duration: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", duration.lower())):
        raise HolueError(f"--since takes a time such as 90s, 30m, 6h or 2d, not {duration!r}")
    return max(round((time.time() - float(found[1]) * SECONDS[found[2]]) * 1000), 1)
