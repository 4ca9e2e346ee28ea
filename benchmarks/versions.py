"""Sets an earlier commit up beside this code, so that the two can take turns."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from statistics import median

from rig import Installation, installation
from workloads import everything, plain

THIS = "this code"
# The command, with random vectors in place of the backbone's. Tokenising and scoring stay.
# The backbone's method is `means` here, and `pool` in the released commit.
NO_BACKBONE = """
import os, random
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # as the command does before it imports torch
import torch
from holue.cli import main
from holue.encoder.backbone import Backbone
vectors = torch.nn.functional.normalize(torch.randn(200_000, 384))
Backbone.pool = lambda _, rows, ranges: vectors[random.randrange(150_000):][: sum(map(len, ranges))]
Backbone.means = lambda _, rows: vectors[random.randrange(150_000):][: len(rows.ranges)]
main()
"""

# By set-up and commit: each with the flags of its worker.
Installations = dict[tuple[str, str], tuple[Installation, list[str]]]


def check_out(commit: str, holue: Installation) -> None:
    """From now on, this installation runs that commit's code."""
    root = Path(__file__).resolve().parent.parent
    archive = subprocess.check_output(["git", "archive", commit], cwd=root)
    subprocess.run(["tar", "x"], input=archive, cwd=holue.folder, check=True)
    packages = (str(holue.folder / each) for each in ("worker", "gallery", "kernels"))
    holue.env["PYTHONPATH"] = os.pathsep.join(packages)


@contextmanager
def installations(data: Path, against: str) -> Iterator[Installations]:
    with ExitStack() as stack:
        found = {}
        for set_up, commit in product([plain, everything], [against, THIS]):
            holue = stack.enter_context(installation())
            if commit != THIS:
                check_out(commit, holue)
            found[set_up.__name__, commit] = holue, set_up(holue, data)
        yield found


def compare(
    each: Installations, rounds: int, run: Callable[[Installation, list[str]], dict[str, float]]
) -> None:
    """Prints the median of each cost that `run` gives by its unit, and how many times it fell."""
    costs = [{name: run(*given) for name, given in each.items()} for _ in range(rounds)]
    for earlier in (name for name in each if name[1] != THIS):
        set_up, commit = earlier
        for unit in costs[0][earlier]:
            pairs = [(one[earlier][unit], one[set_up, THIS][unit]) for one in costs]
            before, now = map(median, zip(*pairs, strict=True))
            ratios = sorted(old / new for old, new in pairs)
            print(
                f"  {set_up}: {now:.4g} {unit}, and {before:.4g} in {commit}; "
                f"{median(ratios):.2f} times as quick ({ratios[0]:.2f} to {ratios[-1]:.2f})",
                flush=True,
            )
