"""Memory over a long run of a worker and the service; then ten times the backlog, and the file."""

import argparse
import random
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import psutil

from posts import by_label, distinct_posts
from rig import Platform, installation, local_kafka
from timing import machine

RATE, NEW = 100, 5  # posts a second, and how many of them have not been seen, as in a spam wave
USUAL = 5000  # items in a backlog or a file
FILL = 10_000  # posts beforehand, or the repeat cache would be growing to its limit throughout


def used(process: psutil.Process) -> float:
    """CPU time, with its ended children's. Other work on the machine disturbs that little."""
    return sum(process.cpu_times()[:4])


def size(process: psutil.Process) -> str:
    return f"{process.memory_info().rss / 1e6:.0f} MB"


def backlog(platform: Platform, worker: psutil.Process, posts: list[str]) -> None:
    platform.await_decisions()
    worker.suspend()
    before = used(worker)
    platform.send(posts)
    worker.resume()
    platform.await_decisions()
    print(f"a backlog of {len(posts):,}: {used(worker) - before:.1f} s of CPU, {size(worker)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--minutes", type=int, default=30)
    args = parser.parse_args()
    print(machine())
    sms, rng = by_label(args.data / "sms_spam"), random.Random(0)
    wave, fresh = sms["ham"][1000:1200] + sms["spam"][100:130], cycle(distinct_posts(args.data))
    with (
        installation() as holue,
        local_kafka() as brokers,
        closing(Platform(brokers, "soak")) as platform,
    ):
        holue.spam_gallery(sms["spam"][:20], sms["ham"][:500])
        with holue.worker(*platform.flags) as one, holue.service(*platform.flags) as (other, _):
            worker, service = psutil.Process(one.pid), psutil.Process(other.pid)
            platform.send(islice(fresh, FILL))
            platform.await_decisions()
            began = time.monotonic()
            for second in range(60 * args.minutes + 1):
                platform.send([*islice(fresh, NEW), *rng.choices(wave, k=RATE - NEW)])
                time.sleep(max(began + second - time.monotonic(), 0))
                if second % 300 == 150:
                    example = sms["spam"][200 + second // 300]
                    holue("gallery", "add", "spam", "-", "--class", "spam", texts=[example])
                if second % 180 == 0:
                    print(
                        f"minute {second // 60}: worker {size(worker)}, service {size(service)}, "
                        f"after {platform.count('decisions'):,} decisions",
                        flush=True,
                    )
            for count in USUAL, 10 * USUAL:
                backlog(platform, worker, rng.choices(wave, k=count))
        for count in len(wave), USUAL, 10 * USUAL:  # the first shows what starting costs
            before = used(psutil.Process())
            holue("score", "-", texts=islice(cycle(wave), count))
            print(f"a file of {count:,}: {used(psutil.Process()) - before:.1f} s of CPU")


if __name__ == "__main__":
    main()
