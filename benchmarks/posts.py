"""Reads the public data."""

import gzip
import json
import random
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

SOURCES = ["sms_spam", "davidson", "edos", "agnews"]


def read(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def by_label(folder: Path, skipped: str | None = None) -> dict[str, list[str]]:
    """The distinct texts of each label, from a folder of gzipped JSON Lines."""
    labels: dict[str, str] = {}
    for path in sorted(folder.glob("*.jsonl.gz")):
        if path.name == f"{skipped}.jsonl.gz":
            continue
        labels |= {row["text"]: row["label"] for row in read(path)}
    if not labels:
        sys.exit(f"{folder} has no *.jsonl.gz with the fields text and label")
    groups = defaultdict(list)
    for text, label in labels.items():
        groups[label].append(text)
    return groups


def distinct_posts(data: Path) -> list[str]:
    """Every post of the same sources once, shuffled."""
    groups = (by_label(data / source).values() for source in SOURCES)
    posts = [text for each in groups for texts in each for text in texts]
    random.Random(0).shuffle(posts)
    return posts


def mixed_posts(data: Path, count: int) -> Iterator[list[str]]:
    """Draws of so many posts, evenly from SMS, tweets, forum posts and news."""
    groups, rng = (by_label(data / source) for source in SOURCES), random.Random(0)
    pools = [[text for texts in each.values() for text in texts] for each in groups]
    while True:
        yield [rng.choice(rng.choice(pools)) for _ in range(count)]


def interleaved(posts: Mapping[str, list[str]], rng: random.Random) -> list[dict[str, str]]:
    """Items of these accounts in a random order, which keeps the order of each one's own."""
    turns, left = [name for name in posts for _ in posts[name]], {n: iter(posts[n]) for n in posts}
    rng.shuffle(turns)
    return [{"author": name, "text": next(left[name])} for name in turns]
