"""The worker on Kafka without its backbone, which is what limits a process that feeds a GPU.

It has a GPU worker's batches and one thread for arithmetic. The backlog is in the topic beforehand,
so the sender takes none of the machine. An earlier commit takes turns with this code.
"""

import argparse
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from statistics import median

import psutil

from holue.pipeline.scorer import BATCH_CHARACTERS, BATCH_SIZE
from posts import distinct_posts
from rig import Installation, Platform, installation, local_kafka
from timing import machine
from workloads import as_items, everything, plain

WARM_UP, ITEMS = 15_000, 45_000
LIMITS = {
    "HOLUE_BATCH_SIZE": str(BATCH_SIZE["cuda"]),
    "HOLUE_BATCH_CHARACTERS": str(BATCH_CHARACTERS["cuda"]),
    "HOLUE_REPEAT_CACHE": "0",
    "OMP_NUM_THREADS": "1",
}
# The command, with random vectors in place of the backbone's. Tokenising and scoring stay.
NO_BACKBONE = """
import random, torch
from holue.cli import main
from holue.encoder.backbone import Backbone
vectors = torch.nn.functional.normalize(torch.randn(200_000, 384))
Backbone.pool = lambda _, rows, ranges: vectors[random.randrange(150_000):][: sum(map(len, ranges))]
main()
"""


def check_out(commit: str, holue: Installation) -> None:
    """From now on, this installation runs that commit's code."""
    root = Path(__file__).resolve().parent.parent
    archive = subprocess.check_output(["git", "archive", commit], cwd=root)
    subprocess.run(["tar", "x"], input=archive, cwd=holue.folder, check=True)
    packages = (str(holue.folder / each) for each in ("worker", "gallery", "kernels"))
    holue.env["PYTHONPATH"] = os.pathsep.join(packages)


def run(holue: Installation, flags: list[str], brokers: str, items: list) -> tuple[float, float]:
    """Items a second, and the CPU time of each in µs."""
    holue.env |= LIMITS
    with closing(Platform(brokers, uuid.uuid4().hex[:8])) as platform:
        platform.send(items)
        program, marks = [sys.executable, "-c", NO_BACKBONE], []
        with holue.worker(*platform.flags, *flags, program=program) as worker:
            for count in WARM_UP, platform.sent:
                platform.await_decisions(count)
                used = sum(psutil.Process(worker.pid).cpu_times()[:2])
                marks.append((platform.count("decisions"), time.perf_counter(), used))
    done, elapsed, used = (last - first for first, last in zip(*marks, strict=True))
    return done / elapsed, used / done * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--against", default="fe2d344", help="a commit")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(machine())
    items = as_items(distinct_posts(args.data)[:ITEMS])
    with ExitStack() as stack, local_kafka() as brokers:
        workers = {}
        for set_up, commit in product([plain, everything], [args.against, "this code"]):
            holue = stack.enter_context(installation())
            if commit == args.against:
                check_out(commit, holue)
            workers[set_up.__name__, commit] = holue, set_up(holue, args.data)
        run(*workers["plain", "this code"], brokers, items)  # it warms the broker up
        rounds = [
            {name: run(*each, brokers, items) for name, each in workers.items()}
            for _ in range(args.rounds)
        ]
    for name in workers:
        rate, used = map(median, zip(*(each[name] for each in rounds), strict=True))
        ratios = sorted(each[name][0] / each[name[0], args.against][0] for each in rounds)
        print(
            f"{', '.join(name)}: {rate:,.0f} items/s, {used:.0f} µs of CPU time for each, "
            f"ratio {median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


if __name__ == "__main__":
    main()
