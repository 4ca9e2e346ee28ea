"""The worker, end to end, against sentence-transformers' `encode` alone, on the same real posts.

The two take turns, so that both meet the same machine. The worker's time runs from the first item
sent to the last decision stored, and includes the sender's and the broker's work.
"""

import argparse
import json
import random
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import torch
from sentence_transformers import SentenceTransformer

from holue.embedded import connect
from holue.encoder import DEFAULT_BACKBONE
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from rig import Installation, by_label, installation, local_kafka, machine, until

SOURCES = ["sms_spam", "davidson", "edos", "agnews"]
CALL = 256  # texts in a call of `encode`


class Streams:
    """The same as `rig.Platform`, on Redis Streams, for a host with no Java."""

    def __init__(self, redis: Any) -> None:
        self._redis, self.sent, self.flags = redis, 0, list[str]()

    def send(self, texts: Iterable[str]) -> None:
        pipeline = self._redis.pipeline()
        for text in texts:
            pipeline.xadd("holue.items", {"value": json.dumps({"text": text})})
        self.sent += len(pipeline.execute())

    def count(self, topic: str) -> int:
        return self._redis.xlen(f"holue.{topic}")


@contextmanager
def redis_streams(holue: Installation) -> Iterator[Streams]:
    with connect(None, Path(holue.env["HOLUE_HOME"])) as redis:
        yield Streams(redis)


def peak_memory(pid: int) -> int:
    """In bytes. Linux keeps the peak; elsewhere this is the present size."""
    status = Path(f"/proc/{pid}/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return psutil.Process(pid).memory_info().rss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(SOURCES)}")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--transport", choices=["kafka", "redis"], default="kafka")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--posts", type=int, default=1536, help="in a round")
    args = parser.parse_args()

    rng, groups = random.Random(0), [by_label(args.data / source) for source in SOURCES]
    spam, ham = groups[0]["spam"], groups[0]["ham"]
    pools = [[text for texts in each.values() for text in texts] for each in groups]
    peer = SentenceTransformer(args.backbone, device=args.device)
    sample = pools[1][:64]
    ours = Encoder(find_backbone(args.backbone), args.device).encode([[text] for text in sample])
    theirs = peer.encode(sample, convert_to_tensor=True, normalize_embeddings=True)
    agreement = (ours.probes.pooled().vectors * theirs).sum(1).median()
    print(f"{machine()}; median cosine of the two encoders' vectors: {agreement:.5f}")

    with (
        installation() as holue,
        local_kafka() if args.transport == "kafka" else redis_streams(holue) as platform,
    ):
        holue.env |= {"HOLUE_DEVICE": args.device, "HOLUE_BACKBONE": args.backbone}
        holue.spam_gallery(spam[:20], ham[:1000])
        with holue.worker(*platform.flags) as worker:
            rates = []
            for number in range(args.rounds + 1):  # the first warms both up
                posts = [rng.choice(rng.choice(pools)) for _ in range(args.posts)]
                started = time.perf_counter()
                platform.send(posts)
                until(lambda: platform.count("decisions") >= platform.sent)
                middle = time.perf_counter()
                for start in range(0, len(posts), CALL):
                    peer.encode(posts[start : start + CALL])
                rate = len(posts) / (middle - started), len(posts) / (time.perf_counter() - middle)
                if number:
                    rates.append(rate)
                    tokens = sum(map(len, peer.tokenizer(posts).input_ids)) / len(posts)
                    print(
                        f"worker {rate[0]:.0f}/s, encode {rate[1]:.0f}/s, {tokens:.0f} tokens each"
                    )
            memory = peak_memory(worker.pid)
    ratios = sorted(one / other for one, other in rates)
    print(
        f"median: worker {median(rate[0] for rate in rates):.0f} posts/s, "
        f"encode {median(rate[1] for rate in rates):.0f} posts/s, "
        f"ratio {median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}); "
        f"worker's peak resident memory {memory / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
