"""The worker, end to end on Kafka: its throughput, its latency and its memory.

Throughput is against sentence-transformers' `encode` alone, on the same real posts, in turns. The
worker's time runs from the first item sent to the last decision stored, so it includes the sender's
and the broker's work. Repeated texts are not remembered. On a CPU, a worker at the default
precision takes turns with one in float, on the same galleries.
"""

import argparse
import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import psutil
import torch
from more_itertools import chunked
from sentence_transformers import SentenceTransformer

from holue.encoder import DEFAULT_BACKBONE
from holue.encoder.files import find_backbone
from posts import distinct_posts, mixed_posts
from rig import Installation, Platform, installation, local_kafka
from timing import machine, seconds
from workloads import as_items, everything, plain

CALL = 256  # texts in a call of `encode`
WARM_UP = 5  # seconds
FILLING = 35_000  # posts, after which the caches and the window of waves are full


class Running(NamedTuple):
    platform: Platform
    pid: int


def decide(platform: Platform, posts: list[str]) -> None:
    platform.send(as_items(posts))
    platform.await_decisions(every=0.1)


def theft() -> Callable[[], str]:
    """Says how much of the cores' time a hypervisor has given to others since this call."""

    def stolen() -> float:
        return getattr(psutil.cpu_times(), "steal", 0) / psutil.cpu_count()

    before, began = stolen(), time.monotonic()
    return lambda: f"{(stolen() - before) / (time.monotonic() - began):.0%} stolen"


def peak_memory(pid: int) -> int:
    """In bytes. Linux keeps the peak; elsewhere this is the present size."""
    return _from_status(pid, "VmHWM") or psutil.Process(pid).memory_info().rss


def memory_of(pid: int) -> str:
    """Mapped files, such as libraries, are shared among workers, and the system can drop them."""
    peak, files = peak_memory(pid) / 1e9, _from_status(pid, "RssFile") / 1e9
    mapped = f", with {files:.2f} GB of mapped files at the end" if files else ""
    return f"a peak of {peak:.2f} GB resident{mapped}"


def _from_status(pid: int, name: str) -> int:
    """A size in bytes that Linux reports for a process, or 0 elsewhere."""
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return 0
    return int(status.read_text().partition(f"{name}:")[2].split()[0]) * 1024


def start_worker(
    stack: ExitStack, holue: Installation, brokers: str, flags: list[str], name: str
) -> Running:
    """On topics of its own, which have this name."""
    platform = stack.enter_context(closing(Platform(brokers, name)))
    return Running(platform, stack.enter_context(holue.worker(*platform.flags, *flags)).pid)


def throughput(holue: Installation, brokers: str, args: argparse.Namespace) -> None:
    peer = SentenceTransformer(str(find_backbone(args.backbone).folder), device=args.device)
    draws = mixed_posts(args.data, args.posts)

    def encode(posts: list[str]) -> None:
        for some in chunked(posts, CALL):
            peer.encode(some)

    with ExitStack() as stack:
        workers = {}
        for precision in ["float", "auto"] if args.device == "cpu" else ["auto"]:
            holue.env["HOLUE_PRECISION"] = precision
            workers[precision] = start_worker(stack, holue, brokers, args.flags, precision)
        logs = [path.read_text() for path in holue.folder.glob("*.log")]
        print("auto scores in", "int8" if any("scoring in int8" in x for x in logs) else "float")

        rounds, stolen = [], theft()
        for _ in range(args.rounds + 1):
            posts = next(draws)
            jobs = {name: partial(decide, each.platform, posts) for name, each in workers.items()}
            jobs["encode"] = partial(encode, posts)
            rounds.append({name: len(posts) / seconds(job) for name, job in jobs.items()})
        del rounds[0]  # it warms them up
        rates = {name: median(each[name] for each in rounds) for name in rounds[0]}
        print(f"encode alone: {rates['encode']:.0f} posts/s; {stolen()}")
        for name, worker in workers.items():
            ratios = sorted(each[name] / each["encode"] for each in rounds)
            print(
                f"worker, {name}: {rates[name]:.0f} posts/s, ratio "
                f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}), "
                f"{memory_of(worker.pid)}"
            )
        if len(workers) > 1:
            one, other = (actions(each.platform) for each in workers.values())
            same = sum(one[key] == other[key] for key in one) / len(one)
            print(f"auto gives {same:.2%} the same action as float")
        for _ in range(args.latencies):
            latency(workers["auto"].platform, draws, rates["auto"] / 2)


def actions(platform: Platform) -> dict[str, str]:
    decisions = (json.loads(each.value) for each in platform.read("decisions"))
    return {each["id"]: each["action"] for each in decisions}


def latency(
    platform: Platform, draws: Iterator[list[str]], rate: float, duration: float = 30
) -> None:
    """Items arrive at random. A decision's time is when the worker hands it to its producer.

    The first seconds are not counted: the broker is compiling its code for such small requests.
    """
    rng, sent, due, stolen = random.Random(platform.sent), {}, time.time(), theft()
    posts = (post for draw in draws for post in draw)
    for number in range(-round(rate * WARM_UP), round(rate * duration)):
        due += rng.expovariate(rate)
        time.sleep(max(due - time.time(), 0))
        if number >= 0:
            sent[str(platform.sent)] = time.time()
        platform.send(as_items([next(posts)]), wait=False)
    decide(platform, [])
    stored = {
        json.loads(each.value)["id"]: each.timestamp / 1000 for each in platform.read("decisions")
    }
    cuts = quantiles((stored[key] - at for key, at in sent.items()), n=100)
    print(
        f"latency at {rate:.0f}/s: median {cuts[49] * 1e3:.0f} ms, p99 {cuts[98] * 1e3:.0f} ms; "
        f"{stolen()}"
    )


def memory(holue: Installation, brokers: str, args: argparse.Namespace) -> None:
    """At the default precision, and with the cache of repeated texts."""
    del holue.env["HOLUE_REPEAT_CACHE"]
    with ExitStack() as stack:
        worker = start_worker(stack, holue, brokers, args.flags, "memory")
        for posts in chunked(distinct_posts(args.data)[:FILLING], 5000):
            decide(worker.platform, posts)
        print(f"after {FILLING:,} posts: {memory_of(worker.pid)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--only", choices=["throughput", "memory"])
    parser.add_argument("--plain", action="store_true", help="one class, and nothing else on")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--posts", type=int, default=2048, help="in a round")
    parser.add_argument("--latencies", type=int, default=3, help="runs of 30 s")
    args = parser.parse_args()
    print(machine())
    with installation() as holue, local_kafka() as brokers:
        holue.env |= {
            "HOLUE_DEVICE": args.device,
            "HOLUE_BACKBONE": args.backbone,
            "HOLUE_PRECISION": "auto",
            "HOLUE_REPEAT_CACHE": "0",
        }
        args.flags = (plain if args.plain else everything)(holue, args.data)
        for case in throughput, memory:
            if args.only in (None, case.__name__):
                case(holue, brokers, args)


if __name__ == "__main__":
    main()
