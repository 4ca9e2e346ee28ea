"""The commands that decide on texts."""

import re
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Annotated

import typer

from holue.cli.session import (
    BackboneFlag,
    Brokers,
    DeviceFlag,
    FormatFlag,
    Galleries,
    Group,
    KafkaOptions,
    Port,
    TopicPrefix,
    load_settings,
    session,
    settings_from,
    stop_on_signals,
)
from holue.settings import KernelChoice
from holue_gallery.errors import HolueError

app = typer.Typer()

KernelFlag = Annotated[
    KernelChoice | None, typer.Option(help="auto is Triton on CUDA, and torch on a CPU.")
]
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@app.command()
def demo(
    serve: Annotated[bool, typer.Option("--serve", help="Open the console on them.")] = False,
    port: Port = None,
    backbone: BackboneFlag = None,
    device: DeviceFlag = None,
) -> None:
    """Watch a worker moderate sample posts and learn a new scam. Touches none of your data."""
    from holue.demo.script import demo_settings, run_demo

    with TemporaryDirectory(prefix="holue-demo-") as home:
        user = load_settings(backbone=backbone, device=device, port=port)
        with session(demo_settings(user, Path(home))) as (settings, redis, store):
            if not serve:
                return run_demo(settings, redis, store)
            from holue.demo.live import run_live_demo

            stop_on_signals(stop := Event())
            return run_live_demo(settings, redis, stop)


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
    context: typer.Context,
    brokers: Brokers = None,
    galleries: Galleries = None,
    group: Group = None,
    topic_prefix: TopicPrefix = None,
    items_topic: Annotated[str | None, typer.Option(help="In place of PREFIX.items.")] = None,
    kafka: KafkaOptions = None,
    since: Annotated[
        str | None, typer.Option(help="Decide again on the last 30m, 6h, 2d..., then exit.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(help="The most items in a batch.")] = None,
    exactly_once: Annotated[
        bool | None, typer.Option(help="A batch's outputs and offsets in one Kafka transaction.")
    ] = None,
    processes: Annotated[int | None, typer.Option(help="Workers that share this machine.")] = None,
    metrics_port: Annotated[
        int | None, typer.Option(help="Serve /metrics, /healthz and /readyz.")
    ] = None,
    max_dead_share: Annotated[
        float | None, typer.Option(help="Stop if more records are unreadable (default: 0.5).")
    ] = None,
    kernel: KernelFlag = None,
    device: DeviceFlag = None,
    backbone: BackboneFlag = None,
) -> None:
    """Run the worker: items in; decisions, review records and dead letters out."""
    start = _milliseconds_ago(since) if since else None
    # A replay's items were sampled when they first came.
    settings = settings_from(context, **{"sample_rate": 0, "processes": 1} if since else {})
    if settings.exactly_once and not settings.brokers:
        raise HolueError("--exactly-once needs Kafka; give --brokers")
    with session(settings) as (_, redis, store):
        stop = Event()
        stop_on_signals(stop)
        from holue.stream.running import run_worker

        sys.exit(run_worker(settings, redis, store, stop, start))


@app.command("replay-dead")
def replay_dead(
    context: typer.Context,
    brokers: Brokers = None,
    group: Group = None,
    topic_prefix: TopicPrefix = None,
    kafka: KafkaOptions = None,
) -> None:
    """Send the dead letters that can now be read back to the items topic. The rest stay."""
    from holue.stream.dead_letters import replay
    from holue.transport.opening import open_transport

    with (
        session(settings_from(context)) as (settings, redis, _),
        closing(open_transport(settings, redis, source="dead")) as transport,
    ):
        counts = replay(transport, settings)
    print("Replayed {replayed}; {kept} still cannot be read, and stay.".format(**counts))


def _milliseconds_ago(duration: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", duration.lower())):
        raise HolueError(f"--since takes a time such as 90s, 30m, 6h or 2d, not {duration!r}")
    return max(round((time.time() - float(found[1]) * SECONDS[found[2]]) * 1000), 1)
