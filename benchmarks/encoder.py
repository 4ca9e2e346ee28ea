"""The encoder against sentence-transformers, from texts to vectors. Needs no Kafka or Redis.

With DATA it reads real posts with the real model. Without, it needs no network either: BERT-base
with random weights reads random words, in texts as long as those posts are.
"""

import argparse
from collections.abc import Callable
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from more_itertools import chunked, flatten
from sentence_transformers import SentenceTransformer

from holue.encoder import DEFAULT_BACKBONE
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from peers import PLAIN, load_peers
from posts import mixed_posts
from random_bert import random_model
from timing import interleaved, machine, matmul_ceiling


def without_spans(encoder: Encoder) -> Encoder:
    other = copy(encoder)
    other.tokenizer = encoder.tokenizer._replace(
        cutting=encoder.tokenizer.cutting._replace(spans=())
    )
    return other


def narrowed(name: str) -> list[str]:
    """The precision that an encoder's name gives, if it is below the model's own."""
    return [each for each in ("int8", "f16") if each in name]


def compare(name: str, draws: list[list[str]], device: str, call: int, scratch: Path) -> None:
    """Prints each encoder's speed, and its ratio to the peer's.

    The first draw of texts warms up, and each round has a new one. Traffic never repeats a batch's
    shape, so a cost for each new shape must be in the time.
    """
    first, *timed = draws
    files = find_backbone(name)
    others = load_peers(str(files.folder), device, scratch, first)
    encoders = {"holue": Encoder(files, device)}
    if device == "cpu":
        encoders["holue, int8"] = Encoder(files, device, precision="int8")

    def job(encode: Callable[[list[str]], torch.Tensor]) -> Callable[[], torch.Tensor]:
        unseen = iter(draws)
        return lambda: torch.cat([encode(some) for some in chunked(next(unseen), call)]).float()

    def ours(encoder: Encoder) -> Callable[[], torch.Tensor]:
        return job(lambda some: encoder.encode([[t] for t in some]).probes.pooled().vectors)

    def theirs(peer: SentenceTransformer) -> Callable[[], torch.Tensor]:
        options = {"convert_to_tensor": True, "normalize_embeddings": True}
        options |= {"batch_size": 256} if device == "cuda" else {}
        return job(lambda some: peer.encode(some, **options))

    jobs = {k: theirs(v) for k, v in others.items()} | {k: ours(v) for k, v in encoders.items()}
    jobs["holue, no spans"] = ours(without_spans(encoders["holue"]))
    vectors = {key: each() for key, each in jobs.items()}
    cosines = {key: (each * vectors[PLAIN]).sum(1) for key, each in vectors.items()}
    assert cosines["holue"].median() > 0.999, "the encoders disagree"
    seconds = interleaved(jobs, len(timed))

    tokens = sum(map(len, others[PLAIN].tokenizer([*flatten(timed)]).input_ids)) / len(timed)
    d, config = files.hidden_size, files.config
    work = (
        2 * config["num_hidden_layers"] * (4 * d * d + 2 * d * config["intermediate_size"]) * tokens
    )
    ceiling = matmul_ceiling(device, torch.float16 if device == "cuda" else torch.float32)
    print(f"{machine()}; {ceiling / 1e9:,.0f} GFLOP/s; {tokens / len(first):.0f} tokens a text")
    for key, time in seconds.items():
        print(
            f"{key:44} {len(first) / time:9,.0f} texts/s, {tokens / time:11,.0f} tokens/s, "
            f"ratio {seconds[PLAIN] / time:.2f}, "
            f"{work / time / ceiling:.0%} of the ceiling, median cosine {cosines[key].median():.4f}"
        )
    for key in encoders:
        if rivals := [each for each in others if narrowed(each) == narrowed(key)]:
            best = min(rivals, key=seconds.__getitem__)
            print(f"{key}: {seconds[best] / seconds[key]:.2f} times its fastest peer, {best}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder of public data")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--texts", type=int, help="in a round: 512, or 16,384 on a GPU")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    count, call = (16_384, 4096) if args.device == "cuda" else (512, 256)
    count, draws = args.texts or count, args.rounds + 1
    with TemporaryDirectory() as folder:
        if args.data:
            name, texts = args.backbone, next(mixed_posts(args.data, count * draws))
        else:
            print("BERT-base with random weights, on random words")
            name, texts = folder, random_model(Path(folder), count * draws)
        compare(name, list(chunked(texts, count)), args.device, call, Path(folder, "peers"))


if __name__ == "__main__":
    main()
