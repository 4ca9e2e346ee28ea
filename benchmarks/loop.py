"""The worker on Kafka without its backbone, which is what limits a process that feeds a GPU.

It has a GPU worker's batches and one thread for arithmetic. The backlog is in the topic beforehand,
so the sender takes none of the machine. An earlier commit takes turns with this code.
"""

import argparse
import sys
import time
import uuid
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil

from holue.pipeline.scorer import BATCH_CHARACTERS, BATCH_SIZE
from posts import distinct_posts
from rig import Installation, Platform, local_kafka
from timing import machine
from versions import NO_BACKBONE, THIS, compare, installations
from workloads import as_items

WARM_UP, TIMED = 15_000, 45_000
LIMITS = {
    "HOLUE_BATCH_SIZE": str(BATCH_SIZE["cuda"]),
    "HOLUE_BATCH_CHARACTERS": str(BATCH_CHARACTERS["cuda"]),
    "HOLUE_REPEAT_CACHE": "0",
    "OMP_NUM_THREADS": "1",
}
QUIET_SECONDS, QUIET_SHARE = 1.5, 0.05  # of a core, under which a worker has nothing left to do


def cpu_seconds_when_idle(processes: list[psutil.Process]) -> float:
    """So that what runs behind the decisions, such as the search for waves, is counted whole."""
    before, used = -1.0, 0.0
    while used - before > QUIET_SECONDS * QUIET_SHARE:
        time.sleep(QUIET_SECONDS)
        before, used = used, sum(sum(each.cpu_times()[:2]) for each in processes)
    return used


def run(brokers: str, items: list, holue: Installation, flags: list[str]) -> dict[str, float]:
    """For each item: the time until its decision, and the worker's and Redis's CPU time."""
    holue.env |= LIMITS
    program = [sys.executable, "-c", NO_BACKBONE]
    with (
        holue.redis() as redis,
        closing(Platform(brokers, uuid.uuid4().hex[:8])) as platform,
        holue.worker(*platform.flags, *flags, program=program) as started,
    ):
        worker, server = psutil.Process(started.pid), psutil.Process(redis.info()["process_id"])
        platform.send(items[:WARM_UP])
        platform.await_decisions()
        used_before = cpu_seconds_when_idle([worker, server])
        worker.suspend()
        platform.send(items[WARM_UP:])
        worker.resume()
        began = time.perf_counter()
        platform.await_decisions(every=0.05)
        elapsed = time.perf_counter() - began
        used = cpu_seconds_when_idle([worker, server]) - used_before
    return {"µs": elapsed / TIMED * 1e6, "µs of CPU time": used / TIMED * 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--against", default="fe2d344", help="a commit")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(machine())
    items = as_items(distinct_posts(args.data)[: WARM_UP + TIMED])
    with local_kafka() as brokers, installations(args.data, args.against) as each:
        run(brokers, items, *each["plain", THIS])  # it warms the broker up
        print("For each item")
        compare(each, args.rounds, partial(run, brokers, items))


if __name__ == "__main__":
    main()
