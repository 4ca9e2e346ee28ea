"""Memory over a long run of a worker and the service; then ten times the backlog, and the file."""

import argparse
import random
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import psutil

from posts import by_label, mixed_posts
from rig import Platform, installation, local_kafka
from timing import machine

RATE, NEW = 100, 5  # posts a second, and how many of them have not been seen, as in a spam wave
USUAL = 5000  # items in a backlog or a file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--minutes", type=int, default=30)
    args = parser.parse_args()
    print(machine())
    sms, rng, fresh = (
        by_label(args.data / "sms_spam"),
        random.Random(0),
        mixed_posts(args.data, NEW),
    )
    wave = sms["ham"][1000:1200] + sms["spam"][100:130]
    with (
        installation() as holue,
        local_kafka() as brokers,
        closing(Platform(brokers, "soak")) as platform,
    ):
        holue.spam_gallery(sms["spam"][:20], sms["ham"][:500])
        with (
            holue.worker(*platform.flags) as worker,
            holue.service(*platform.flags) as (service, _),
        ):
            processes, began = (
                [psutil.Process(each.pid) for each in (worker, service)],
                time.monotonic(),
            )
            for second in range(1, 60 * args.minutes + 1):
                platform.send(next(fresh) + rng.choices(wave, k=RATE - NEW))
                time.sleep(max(began + second - time.monotonic(), 0))
                if second % 300 == 150:
                    holue(
                        "gallery",
                        "add",
                        "spam",
                        "-",
                        "--class",
                        "spam",
                        texts=[sms["spam"][200 + second // 300]],
                    )
                if second % 180 == 0:
                    sizes = (f"{each.memory_info().rss / 1e6:.0f} MB" for each in processes)
                    print(
                        f"minute {second // 60}: worker and service",
                        *sizes,
                        f"after {platform.count('decisions'):,}",
                        flush=True,
                    )

            # In CPU time, which other work on the machine disturbs less.
            for count in USUAL, 10 * USUAL:
                platform.await_decisions()
                processes[0].suspend()
                used = sum(processes[0].cpu_times()[:2])
                platform.send(rng.choices(wave, k=count))
                processes[0].resume()
                platform.await_decisions()
                used, size = (
                    sum(processes[0].cpu_times()[:2]) - used,
                    processes[0].memory_info().rss,
                )
                print(
                    f"a backlog of {count:,}: {used:.1f} s of CPU, {size / 1e6:.0f} MB", flush=True
                )
        for count in len(wave), USUAL, 10 * USUAL:  # the first shows what starting costs
            before = sum(psutil.Process().cpu_times()[2:4])
            holue("score", "-", texts=list(islice(cycle(wave), count)))
            used = sum(psutil.Process().cpu_times()[2:4]) - before
            print(f"a file of {count:,}: {used:.1f} s of CPU")


if __name__ == "__main__":
    main()
