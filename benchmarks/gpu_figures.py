"""What gpu.py measures, once it has put the packages in reach."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from more_itertools import chunked, flatten
from redis import Redis

import kernel
from holue.admin.embedder import TextEmbedder
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from holue.redis import connect
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy
from holue_gallery.storage.store import Store
from random_bert import random_model
from timing import interleaved, machine
from wheels import ROOT

TESTS = ["tests/kernels", "tests/worker/encoder/test_packed.py"]
WORKER = [sys.executable, "-c", "from holue.cli import main; main()", "run"]
ROUNDS, EXAMPLES, BACKGROUND = 5, 20, 200
PATIENCE = 300  # seconds
LIMITS = """
What these figures leave out:
- The backbone has random weights, and the texts are random English words.
- The worker reads from the embedded Redis, since Kafka needs Java.
- It has one gallery of one class, and no markup, rules, waves or accounts."""

Figure = tuple[str, str]


class Size(NamedTuple):
    layers: int
    texts: int  # in a round
    call: int  # texts that are encoded at once
    batch: int | None  # the worker's, unless it is the default


SIZES = {"cuda": Size(12, 16_384, 4096, None), "cpu": Size(1, 64, 32, 16)}


def tests(device: str) -> int:
    """Without the suite's fixtures, which need servers."""
    env = os.environ | {"TRITON_INTERPRET": "1" if device == "cpu" else "0"}
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
    return subprocess.call([*command, *TESTS], cwd=ROOT, env=env)


def kernel_figures(device: str) -> Iterator[Figure]:
    for timed in kernel.measure(device):
        yield (
            f"The kernel, at {timed.classes:,} classes",
            f"{timed.seconds * 1e3:.3f} ms, {timed.ratio:.2f} times plain torch's speed, "
            f"{timed.roofline:.0%} of the roofline",
        )


def encoder_figures(encoder: Encoder, draws: list[list[str]], call: int) -> Iterator[Figure]:
    """From texts to vectors. The first draw warms up, and each round has a new one."""
    device = encoder.backbone.device

    def job(encode: Callable[[list[str]], object]) -> Callable[[], object]:
        unseen = iter(draws)
        return lambda: [encode(some) for some in chunked(next(unseen), call)]

    jobs = {"holue": job(lambda some: encoder.encode([[text] for text in some]).probes)}
    if find_spec("sentence_transformers"):
        from peers import load_plain

        peer = load_plain(str(encoder.files.folder), device)
        jobs["peer"] = job(lambda some: peer.encode(some, batch_size=256, convert_to_tensor=True))
    for warm_up in jobs.values():
        warm_up()
    seconds = interleaved(jobs, ROUNDS)

    tokenizer = encoder.tokenizer
    markers = len(tokenizer.prefix) + len(tokenizer.suffix)
    tokens = sum(len(ids) + markers for ids in tokenizer.ids([*flatten(draws[1:])])) / ROUNDS
    backend = type(encoder.backbone).__name__
    yield "The encoder", f"{tokens / seconds['holue']:,.0f} tokens a second, on {backend}"
    against = "Not measured: it is not installed here, and is too large to carry"
    if "peer" in seconds:
        against = f"{seconds['peer'] / seconds['holue']:.2f} times its speed"
    yield "The encoder against sentence-transformers", against


def worker_figure(encoder: Encoder, texts: list[str], size: Size, scratch: Path) -> Figure:
    """From a backlog of texts that the worker has not seen. The first round's warm it up."""
    chosen = {
        "home": scratch / "home",
        "backbone": encoder.files.name,
        "device": encoder.backbone.device,
        "backend": "packed",
    } | ({"batch_size": size.batch} if size.batch else {})
    env = os.environ | {f"HOLUE_{name.upper()}": str(value) for name, value in chosen.items()}
    taught, items = texts[: EXAMPLES + BACKGROUND], texts[EXAMPLES + BACKGROUND :]
    log = scratch / "worker.log"
    with connect(None, scratch / "home") as redis, log.open("w") as out:
        teach(Store(redis), TextEmbedder(Settings(**chosen), encoder), taught)
        with redis.pipeline(transaction=False) as pipeline:
            for text in items:
                pipeline.xadd("holue.items", {"value": json.dumps({"text": text})})
            pipeline.execute()
        with subprocess.Popen(WORKER, env=env, stderr=out) as worker:
            try:
                first, last = (reached(n, redis, worker) for n in (size.texts, len(items)))
            finally:
                worker.terminate()
                print(log.read_text())
    rate = (last.decisions - first.decisions) / (last.at - first.at)
    warned = ", with a warning in its log" if "WARNING" in log.read_text() else ""
    return "One worker", f"{rate:,.0f} items a second{warned}"


def teach(store: Store, embedder: TextEmbedder, texts: list[str]) -> None:
    examples = [Row(text, "spam") for text in texts[:EXAMPLES]]
    background = [Row(text) for text in texts[EXAMPLES:]]
    editor = Editor(store.create("spam", Policy(unknown_share=0.87)), embedder)
    editor.edit(lambda old: old.background(background).add(examples), "taught", force=True)


class Mark(NamedTuple):
    decisions: int
    at: float


def reached(count: int, redis: Redis, worker: subprocess.Popen[bytes]) -> Mark:
    """Waits until there are so many decisions."""
    deadline = time.monotonic() + PATIENCE
    while worker.poll() is None and time.monotonic() < deadline:
        mark = Mark(redis.xlen("holue.decisions"), time.perf_counter())
        if mark.decisions >= count:
            return mark
        time.sleep(0.01)
    sys.exit("the worker has stopped, or is stuck")


def main(device: str, scratch: Path) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU; --device cpu goes through the same steps without one")
    size, status = SIZES[device], tests(device)
    figures = [("The kernel's and the packed encoder's tests", "Failed" if status else "Passed")]
    figures += kernel_figures(device)

    drawn = size.texts * (ROUNDS + 1)
    texts = random_model(scratch / "model", 2 * drawn + EXAMPLES + BACKGROUND, size.layers)
    encoder = Encoder(find_backbone(str(scratch / "model")), device, "packed")
    figures += encoder_figures(encoder, [*chunked(texts[:drawn], size.texts)], size.call)
    print(*(f"{what}: {result}" for what, result in figures), sep="\n")  # in case the worker fails
    figures.append(worker_figure(encoder, texts[drawn:], size, scratch))

    print(f"On the device {device}, with {machine()}, and {size.layers} of BERT-base's 12 layers:")
    print("\n| What | Result |\n|---|---|")
    print(*(f"| {what} | {result} |" for what, result in figures), LIMITS, sep="\n")
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
