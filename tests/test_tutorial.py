"""Runs the tutorial's commands in one shell, and compares what they print with the page."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from servers import ROOT, free_ports

PAGE = ROOT / "docs/tutorial.md"
INSTALL = "make install\n. .venv/bin/activate\n"
PATIENCE = 400  # seconds for the whole page, on a busy machine
END_OF_STEP = "--- end of step ---"
# However the shell ends, it stops what it started, so that the embedded Redis stops too.
PRELUDE = """set -euo pipefail
trap 'trap "" TERM; kill -- -$$; wait' EXIT
"""
MASKS = {
    r"\b[0-9a-f]{32}\b": "ID",
    r"\d{4}-\d\d-\d\d[T ][\d:.,]+Z?": "TIME",
    r"(?<=revision=)\d{13}\b": "TIME",
}
# Whole numbers are counts and versions, and must be equal.
ESTIMATE = re.compile(r"\d+(?:\.\d+)?%|\d+\.\d+(?:e-\d+)?")


class Step(NamedTuple):
    commands: str
    shown: str  # the text block that follows them; without one, they must print nothing


def read_steps(page):
    steps = []
    for language, body in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.S | re.M):
        if language == "sh":
            steps.append(Step(body, ""))
        else:
            assert language == "text" and not steps[-1].shown, f"no command prints this:\n{body}"
            steps[-1] = steps[-1]._replace(shown=body)
    return steps


def run_steps(steps, folder):
    """What each step printed."""
    for name in "examples", "worker":
        (folder / name).symlink_to(ROOT / name)
    script = "".join(f"{step.commands}echo '{END_OF_STEP}'\n" for step in steps)
    (folder / "page.sh").write_text(PRELUDE + script.replace("8080", str(free_ports(1)[0])))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HOLUE_")} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(folder),  # the page makes its scratch folder, and HOLUE_HOME, there
        "COLUMNS": "120",
        "no_proxy": "127.0.0.1",
        "HOLUE_SAMPLE_RATE": "0",  # or a spot check would now and then join the queue
    }
    with (folder / "stdout").open("w") as stdout, (folder / "stderr.log").open("w") as stderr:
        shell = subprocess.Popen(
            ["bash", "page.sh"],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(PATIENCE)
    finally:
        stop(shell)
    *printed, _ = (folder / "stdout").read_text().split(f"{END_OF_STEP}\n")
    if len(printed) < len(steps):
        logs = [folder / "stderr.log", *folder.glob("tmp.*/*.log")]
        said = "".join(f"\n{log.name}:\n{log.read_text()}" for log in logs)
        pytest.fail(f"This step failed or hung:\n{steps[len(printed)].commands}{said}")
    return printed


def stop(shell):
    shell.terminate()
    try:
        shell.wait(30)
    except subprocess.TimeoutExpired:
        os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def wording_and_estimates(output):
    for pattern, mask in MASKS.items():
        output = re.sub(pattern, mask, output)
    return ESTIMATE.sub("#", output).split(), [*map(value, ESTIMATE.findall(output))]


def value(estimate):
    """With room for another CPU's rounding, which can move a text across a threshold."""
    if estimate.endswith("%"):
        return float(estimate[:-1]), 0.7 if "." in estimate else 2
    return float(estimate), 0.02


def agree(shown, printed):
    (words, estimates), (real_words, real) = map(wording_and_estimates, (shown, printed))
    return words == real_words and all(
        abs(one - other) <= room + 1e-9
        for (one, room), (other, _) in zip(estimates, real, strict=True)
    )


def test_the_tutorial_prints_what_it_shows(tmp_path):
    install, *steps = read_steps(PAGE.read_text())
    assert install == Step(INSTALL, "")  # not run: the tests' own installation takes its place
    wrong = [
        f"{step.commands}\nThe page shows:\n{step.shown}\nIt printed:\n{printed}"
        for step, printed in zip(steps, run_steps(steps, tmp_path), strict=True)
        if not agree(step.shown, printed)
    ]
    assert not wrong, "\n\n".join(wrong)


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("post-2  revision=1798000000999 action=flag p_error=0.17 alarms 1.31%", True),
        ("post-2 revision=1798000000000 action=block p_error=0.16 alarms 0.98%", False),
        ("post-2 revision=1798000000000 action=flag p_error=0.26 alarms 0.98%", False),
        ("post-2 revision=1798000000000 action=flag p_error=0.16 alarms 1.96%", False),
        ("post-2 revision=0 action=flag p_error=0.16 alarms 0.98%", False),
        ("", False),
    ],
)
def test_only_times_spacing_and_last_digits_may_differ(printed, same):
    shown = "post-2 revision=1798000000000 action=flag p_error=0.16 alarms 0.98%"
    assert agree(shown, printed) == same
