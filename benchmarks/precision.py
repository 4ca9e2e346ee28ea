"""Whether a worker in int8 decides as one in float does, on the same galleries and posts.

Every gallery is fitted in float. The two workers differ only in the arithmetic that they score in.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from more_itertools import chunked

from bench import Bench, open_bench
from holue.encoder import DEFAULT_BACKBONE
from holue.messages import Decision
from holue_gallery.contents import Row
from posts import by_label
from splits import FEW_SHOTS, HARMLESS, HISTORIES

BANNED, OTHERS, EXAMPLES = 50, 100, 30  # authors enrolled, authors in the background, posts each


class Tried(NamedTuple):
    """A post, or one account's posts."""

    texts: str | list[str]
    is_unknown: bool


def starter(bench: Bench, data: Path, source: str) -> list[Tried]:
    bench.start([], [], starter=True)
    groups = by_label(data / source, skipped="train")
    return [Tried(text, label in HARMLESS) for label in groups for text in groups[label]]


def taught(bench: Bench, data: Path, name: str) -> list[Tried]:
    case = (HISTORIES | FEW_SHOTS)[name]
    split = case.split(data, seed=0)
    bench.start(split.background, split.examples, fpir=case.fpir)
    return [Tried(row.text, row.label is None) for row in split.test]


def authors(bench: Bench, data: Path, pooled: int) -> list[Tried]:
    """Each item is so many posts of one account."""
    posts = by_label(data / "authors_pan18")
    names = random.Random(0).sample(sorted(posts), len(posts))
    banned, others, strangers = names[:BANNED], names[BANNED:][:OTHERS], names[BANNED + OTHERS :]
    background, examples = (
        [Row(text, name) for name in some for text in posts[name][:EXAMPLES]]
        for some in (others, banned)
    )
    bench.start(background, examples, kind="author", fpir=0.05)
    return [
        Tried(some, name not in banned)
        for name in banned + strangers[: 4 * BANNED]
        for some in chunked(posts[name][EXAMPLES:], pooled)
    ]


CASES: dict[str, Callable[[Bench, Path], list[Tried]]] = {
    "starter-english": partial(starter, source="civil_comments"),
    "starter-german": partial(starter, source="germeval2018"),
    "sms-20": partial(taught, name="sms-20"),
    "cad-100": partial(taught, name="cad-100"),
    "banking": partial(taught, name="banking"),
    "authors-1": partial(authors, pooled=1),
    "authors-5": partial(authors, pooled=5),
}


def compare(tried: Sequence[Tried], exact: list[Decision], rounded: list[Decision]) -> str:
    pairs = list(zip(exact, rounded, strict=True))
    same_action = np.mean([a.action == b.action for a, b in pairs])
    same_status = np.mean([a.status == b.status for a, b in pairs])
    same_label = np.mean([a.matches[0].label == b.matches[0].label for a, b in pairs])
    moved = np.mean([abs(a.matches[0].score - b.matches[0].score) for a, b in pairs])
    unknown = np.array([each.is_unknown for each in tried])
    before, after = (
        np.array([each.matches[0].label is not None for each in decisions])[unknown].sum()
        for decisions in (exact, rounded)
    )
    return (
        f"{len(tried):5,} items: the same action {same_action:.2%}, status {same_status:.2%}, "
        f"class {same_label:.2%}; false alarms {before} then {after} of {unknown.sum():,}, "
        f"ratio {after / before if before else float('nan'):.2f}; scores move by {moved:.4f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--items", type=int, default=2000, help="at most, in each case")
    parser.add_argument("--cases", nargs="+", choices=[*CASES], default=[*CASES])
    args = parser.parse_args()
    with open_bench(backbone=args.backbone, device="cpu", precision="float") as bench:
        for name in args.cases:
            tried = CASES[name](bench, args.data)
            tried = random.Random(0).sample(tried, min(args.items, len(tried)))
            texts = [each.texts for each in tried]
            workers = (bench.with_settings(precision=each) for each in ("float", "int8"))
            exact, rounded = (worker.decide(texts) for worker in workers)
            print(f"{name:16} {compare(tried, exact, rounded)}", flush=True)


if __name__ == "__main__":
    main()
