"""The encoder against sentence-transformers, from texts to vectors. Needs no Kafka or Redis.

With DATA it reads real posts with the real model. Without, it needs no network either: BERT-base
with random weights reads random words, in texts as long as those posts are.
"""

import argparse
import random
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import transformers
from sentence_transformers import SentenceTransformer

from holue.encoder import DEFAULT_BACKBONE, batch, windows
from holue.encoder.encoder import Encoder
from holue.encoder.files import find_backbone
from peers import PLAIN, load_peers
from posts import mixed_posts
from timing import interleaved, machine, matmul_ceiling

DECILES = [3, 10, 14, 18, 22, 27, 32, 37, 42, 52, 90]  # of the mixed posts' lengths, in tokens


def random_model(folder: Path, count: int) -> list[str]:
    rng, words = random.Random(0), [f"w{number}" for number in range(30_517)]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    transformers.BertTokenizer({word: n for n, word in enumerate(vocabulary)}).save_pretrained(
        folder
    )
    transformers.BertModel(transformers.BertConfig()).save_pretrained(folder)
    tenths = (rng.randrange(10) for _ in range(count))
    return [" ".join(rng.choices(words, k=rng.randint(*DECILES[n : n + 2]))) for n in tenths]


def without_spans(job: Callable[[], object]) -> None:
    for widths in (), windows.SPANS:
        with patch.object(windows, "SPANS", widths):
            windows.plan.cache_clear()
            batch._ranges.cache_clear()
            if not widths:
                job()


def narrowed(name: str) -> list[str]:
    """The precision that an encoder's name gives, if it is below the model's own."""
    return [each for each in ("int8", "f16") if each in name]


def compare(
    name: str, texts: list[str], device: str, call: int, rounds: int, scratch: Path
) -> None:
    calls = [texts[start : start + call] for start in range(0, len(texts), call)]
    files, others = find_backbone(name), load_peers(name, device, scratch, texts)
    encoders = {"holue": Encoder(files, device)}
    if device == "cpu":
        encoders["holue, int8"] = Encoder(find_backbone(name, "int8"), device)

    def ours(encoder: Encoder) -> Callable[[], torch.Tensor]:
        return lambda: torch.cat(
            [encoder.encode([[t] for t in some]).probes.pooled().vectors for some in calls]
        )

    def theirs(peer: SentenceTransformer) -> Callable[[], torch.Tensor]:
        options = {"convert_to_tensor": True, "normalize_embeddings": True}
        options |= {"batch_size": 256} if device == "cuda" else {}
        return lambda: torch.cat([peer.encode(some, **options) for some in calls]).float()

    jobs = {k: theirs(v) for k, v in others.items()} | {k: ours(v) for k, v in encoders.items()}
    vectors = {key: job() for key, job in jobs.items()}  # which also warms them up
    cosines = {key: (each * vectors[PLAIN]).sum(1) for key, each in vectors.items()}
    assert cosines["holue"].median() > 0.999, "the encoders disagree"
    seconds = interleaved(jobs | {"holue, no spans": lambda: without_spans(jobs["holue"])}, rounds)

    tokens = sum(map(len, others[PLAIN].tokenizer(texts).input_ids))
    d, config = files.dimension, files.config
    work = (
        2 * config["num_hidden_layers"] * (4 * d * d + 2 * d * config["intermediate_size"]) * tokens
    )
    ceiling = matmul_ceiling(device, torch.float16 if device == "cuda" else torch.float32)
    print(f"{machine()}; {ceiling / 1e9:,.0f} GFLOP/s; {tokens / len(texts):.0f} tokens a text")
    for key, time in seconds.items():
        agreement = f", median cosine {cosines[key].median():.4f}" if key in cosines else ""
        print(
            f"{key:44} {len(texts) / time:9,.0f} texts/s, {tokens / time:11,.0f} tokens/s, "
            f"ratio {seconds[PLAIN] / time:.2f}, "
            f"{work / time / ceiling:.0%} of the ceiling{agreement}"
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
    count = args.texts or count
    with TemporaryDirectory() as folder:
        if args.data:
            name, texts = args.backbone, next(mixed_posts(args.data, count))
        else:
            print("BERT-base with random weights, on random words")
            name, texts = folder, random_model(Path(folder), count)
        compare(name, texts, args.device, call, args.rounds, Path(folder, "peers"))


if __name__ == "__main__":
    main()
