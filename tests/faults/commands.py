"""The `holue` command in a process of its own, forked from one that has imported torch already."""

import multiprocessing
import os
import sys

from faults.cluster import Process

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["holue.cli", "holue.pipeline.worker.running", "holue.web.serving", "onnxruntime"]
)


class Command(Process):
    def spawn(self, out):
        (child := _Child(target=_run, args=[self.command, self.log], kwargs=self.options)).start()
        return child


class _Child(FORKS.Process):
    """With the names that a subprocess has."""

    def poll(self):
        return self.exitcode

    def wait(self):
        self.join()


def _run(arguments, log, env, cwd):
    import torch

    from holue.cli import main

    with log.open("a") as out:
        os.dup2(out.fileno(), 1), os.dup2(out.fileno(), 2)
    os.environ.clear(), os.environ.update(env), os.chdir(cwd)
    torch.set_num_threads(1)
    sys.argv = ["holue", *arguments]
    main()
