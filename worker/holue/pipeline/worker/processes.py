"""Runs several workers on one machine, each with its share of the cores and GPUs."""

import logging
import os
import subprocess
import sys
from threading import Event

from holue.settings import Settings

log = logging.getLogger(__name__)


def supervise(settings: Settings, stop: Event) -> int:
    """One that a signal kills is started again. One that exits ends them all, with its status."""
    import torch

    gpus = 0 if settings.device == "cpu" else torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")

    def start(number: int) -> subprocess.Popen[bytes]:
        env = {
            "HOLUE_PROCESS_NUMBER": str(number),
            "OMP_NUM_THREADS": str(max(torch.get_num_threads() // settings.processes, 1)),
            **({"CUDA_VISIBLE_DEVICES": visible[number % gpus]} if gpus else {}),
        }
        # In a session of their own, or Ctrl-C would reach each twice, which means "at once".
        command = [sys.executable, *sys.orig_argv[1:]]
        return subprocess.Popen(command, env=os.environ | env, start_new_session=True)

    children = [start(number) for number in range(settings.processes)]
    try:
        while not stop.wait(0.5):
            for number, child in enumerate(children):
                status = child.poll()
                if status is not None:
                    if status >= 0:
                        return status
                    log.error("signal %d ended worker %d; starting it again", -status, number)
                    children[number] = start(number)
    finally:
        for child in children:
            child.terminate()
        statuses = [child.wait() for child in children]
    return max(0, *statuses)


def stop_with_parent(stop: Event) -> None:
    """For a thread of a supervised worker: it does not outlive a supervisor that was killed."""
    parent = os.getppid()
    while not stop.wait(1):
        if os.getppid() != parent:
            stop.set()
