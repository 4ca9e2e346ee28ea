"""`holue tune` on 2,000 removals from EDOS: its time, its gain, and what it costs other classes."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import accuracy
import headline
from bench import NAME, Figures, open_bench
from holue.evaluation.cache import CachedEmbedder
from rig import HOLUE, print_means
from splits import HISTORIES
from timing import machine

TASK = HISTORIES["edos-2000"]


def once(data: Path, seed: int) -> Figures:
    split, figures = TASK.split(data, seed), {}
    with TemporaryDirectory() as folder:
        for when, settings in ("before", {}), ("after", {"backbone": folder}):
            with open_bench(**settings) as bench:
                found = headline.run(bench, split, TASK)
                if when == "before":
                    env, started = (
                        os.environ | {"HOLUE_HOME": str(bench.settings.home)},
                        time.monotonic(),
                    )
                    env.pop("HOLUE_REDIS_URL", None)
                    subprocess.run(
                        [HOLUE, "tune", "--gallery", NAME, "-o", folder],
                        env=env,
                        check=True,
                        stdout=sys.stderr,
                    )
                    figures["minutes"] = (time.monotonic() - started) / 60
                found |= accuracy.ten_shot(
                    accuracy.Run(data, seed, bench.store, CachedEmbedder(bench.settings))
                )
            figures |= {f"{when}: {name}": found[name] for name in ("FPIR", "recall", "ECE")}
            figures[f"{when}: BANKING77 ten-shot"] = found["top-1"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with edos and banking77")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print(machine())
    print_means([once(args.data, seed) for seed in range(args.seeds)])


if __name__ == "__main__":
    main()
