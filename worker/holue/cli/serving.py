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

from holue.cli.flags import STREAM, FormatFlag, shared_flags
from holue.cli.session import session, stop_on_signals
from holue.extras import require_extra
from holue.settings import Settings
from holue_gallery.errors import HolueError

app = typer.Typer()

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@app.command()
@shared_flags(settings="port backbone device")
def demo(
    settings: Settings,
    serve: Annotated[bool, typer.Option("--serve", help="Open the console on them.")] = False,
) -> None:
    """Watch a worker moderate sample posts and learn a new scam. Touches none of your data."""
    if serve:
        require_extra("console", "`holue demo --serve`")
    from holue.demo.script import demo_settings, run_demo

    with (
        TemporaryDirectory(prefix="holue-demo-") as home,
        session(demo_settings(settings, Path(home))) as (settings, redis, store),
    ):
        if not serve:
            return run_demo(settings, redis, store)
        from holue.demo.live import run_live_demo

        stop_on_signals(stop := Event())
        return run_live_demo(settings, redis, stop)


@app.command()
@shared_flags(settings="galleries text_field track_authors kernel device backbone")
def score(
    file: Annotated[Path, typer.Argument(help="A file of texts; - is standard input.")],
    settings: Settings,
    kind: FormatFlag = None,
) -> None:
    """Write a decision for each text of a file to standard output, in order."""
    from holue.cli.score_file import score_file

    with session(settings) as (_, _, store):
        score_file(file, kind, settings, store)


@app.command()
@shared_flags(
    settings=f"{STREAM} items_topic galleries batch_size exactly_once processes metrics_port "
    "track_waves track_authors max_dead_share kernel device backbone"
)
def run(
    settings: Settings,
    since: Annotated[
        str | None, typer.Option(help="Decide again on the last 30m, 6h, 2d..., then exit.")
    ] = None,
) -> None:
    """Run the worker: items in; decisions, review records and dead letters out."""
    start = _milliseconds_ago(since) if since else None
    if since:  # a replay's items were sampled when they first came
        settings = settings.model_copy(update={"sample_rate": 0, "processes": 1})
    if settings.exactly_once and not settings.brokers:
        raise HolueError("--exactly-once needs Kafka; give --brokers")
    with session(settings) as (_, redis, store):
        stop = Event()
        stop_on_signals(stop)
        from holue.admin.embedder import TextEmbedder
        from holue.admin.migrating import migrate
        from holue.pipeline.scorer import Scorer
        from holue.pipeline.worker.running import run_worker

        def migrate_galleries(scorer: Scorer) -> None:
            migrate(store, TextEmbedder(settings, scorer.encoder), settings.galleries, stop)

        sys.exit(run_worker(settings, redis, store, stop, start, migrate_galleries))


@app.command("replay-dead")
@shared_flags(settings=STREAM)
def replay_dead(settings: Settings) -> None:
    """Send the dead letters that can now be read back to the items topic. The rest stay."""
    from holue.pipeline.worker.dead_letters import replay
    from holue.transport.opening import open_transport

    with (
        session(settings) as (_, redis, _),
        closing(open_transport(settings, redis, source="dead")) as transport,
    ):
        counts = replay(transport, settings)
    print("Replayed {replayed}; {kept} still cannot be read, and stay.".format(**counts))


def _milliseconds_ago(duration: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", duration.lower())):
        raise HolueError(f"--since takes a time such as 90s, 30m, 6h or 2d, not {duration!r}")
    return max(round((time.time() - float(found[1]) * SECONDS[found[2]]) * 1000), 1)
