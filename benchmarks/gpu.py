"""All that there is to run on a GPU, with no network. It ends with the table for the manual.

holue need not be installed: this runs the code beside it, and takes the packages that this Python
lacks from the folder that wheels.py has gathered. With `--device cpu` it goes through the same
steps at a small size, which shows only that they work.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from wheels import FOLDER, ROOT, WHAT_IS_CUT, unpack

PACKAGES = [ROOT / each for each in ("worker", "gallery", "kernels")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--wheels", type=Path, default=FOLDER, help="a folder")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        site = Path(scratch, "site")
        carried = unpack(args.wheels, site)
        print(f"Taken from {args.wheels}: {', '.join(carried) or 'nothing'}", flush=True)
        env = {name: value for name, value in os.environ.items() if not name.startswith("HOLUE_")}
        env |= {
            "PYTHONPATH": os.pathsep.join(map(str, [*PACKAGES, site])),
            "PYTHONUNBUFFERED": "1",
            "HF_HUB_OFFLINE": "1",
            "XDG_CACHE_HOME": f"{scratch}/cache",  # for what is derived from the model
        }
        command = [sys.executable, ROOT / "benchmarks/gpu_figures.py", args.device, scratch]
        status = subprocess.call(command, env=env, cwd=scratch)
    if "wordfreq" in carried:
        print(f"- {WHAT_IS_CUT}.")
    sys.exit(status)


if __name__ == "__main__":
    main()
