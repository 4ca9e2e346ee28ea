"""All that there is to run on a GPU, with no network. It ends with the table for the manual.

The backbone is BERT-base with random weights, and the worker reads from the embedded Redis. With
`--device cpu` it goes through the same steps at a small size, which shows only that they work.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["HF_HUB_OFFLINE"] = "1"  # read as that library is imported

import torch
from more_itertools import chunked

import encoder
import kernel
from rig import installation, until
from timing import machine

TESTS = ["tests/kernels", "tests/worker/encoder/test_packed.py"]
ROUNDS, EXAMPLES, BACKGROUND = 5, 20, 200
TEXTS, CALL = {"cuda": 16_384, "cpu": 32}, {"cuda": 4096, "cpu": 32}  # in a round, and at once


def worker(backbone: str, device: str, texts: list[str], warm_up: int) -> tuple[float, str]:
    """Items a second, from a backlog of texts that it has not seen; and what it ran on."""
    with installation() as holue, holue.redis() as redis:
        holue.env |= {"HOLUE_BACKBONE": backbone, "HOLUE_DEVICE": device}
        holue.env |= {} if device == "cuda" else {"HOLUE_BATCH_SIZE": "16"}
        holue.spam_gallery(texts[:EXAMPLES], texts[EXAMPLES:][:BACKGROUND])
        with redis.pipeline(transaction=False) as pipeline:
            for text in (items := texts[EXAMPLES + BACKGROUND :]):
                pipeline.xadd("holue.items", {"value": json.dumps({"text": text})})
            pipeline.execute()
        with holue.worker():
            marks = []
            for count in warm_up, len(items):
                until(lambda count=count: redis.xlen("holue.decisions") >= count, 600)
                marks.append((redis.xlen("holue.decisions"), time.perf_counter()))
        (log,) = holue.folder.glob("*.log")
        print(said := log.read_text())
    done, elapsed = (last - first for first, last in zip(*marks, strict=True))
    return done / elapsed, "with a warning in its log" if "WARNING" in said else "with no warning"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=[*TEXTS], default="cuda")
    device = parser.parse_args().device
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU; --device cpu goes through the same steps without one")
    root, count = Path(__file__).resolve().parent.parent, TEXTS[device]
    status = subprocess.call([sys.executable, "-m", "pytest", "-q", *TESTS], cwd=root)
    rows = [("The kernel's and the packed encoder's tests", "Failed" if status else "Passed")]
    for classes, seconds, ratio, roofline in kernel.measure(device):
        shares = f"{ratio:.2f} times plain torch's speed, {roofline:.0%} of the roofline"
        rows.append((f"The kernel, at {classes:,} classes", f"{seconds * 1e3:.3f} ms, {shares}"))
    with TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"  # for what is derived from the model
        model, drawn = f"{folder}/model", count * (ROUNDS + 1)
        texts = encoder.random_model(Path(model), 2 * drawn + EXAMPLES + BACKGROUND)
        draws = [*chunked(texts[:drawn], count)]
        tokens, ratio = encoder.compare(model, draws, device, CALL[device], Path(folder, "peers"))
        rows.append(("The encoder", f"{tokens:,.0f} tokens a second, {ratio:.2f} times the peer"))
        rate, how = worker(model, device, texts[drawn:], count)
        rows.append(("One worker, on Redis Streams", f"{rate:,.0f} items a second, {how}"))
    print(f"\nOn the device {device}, with {machine()}:\n\n| What | Result |\n|---|---|")
    print(*(f"| {what} | {result} |" for what, result in rows), sep="\n")
    sys.exit(status)


if __name__ == "__main__":
    main()
