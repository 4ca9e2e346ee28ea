"""How well p_error is calibrated when abuse is 0.5%, 5% or 20% of traffic, and nothing is set.

The share is estimated from 5,000 posts, as workers do it, and p_error is measured on the next
2,500. No set's test file is read.
"""

import argparse
import random
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from bench import open_bench
from holue.encoder import DEFAULT_BACKBONE
from holue.encoder.hub import ENGLISH_BASE
from holue.messages import Item
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.live_shares import LiveShares
from holue_gallery.contents import Row
from holue_gallery.storage.shares import ObservedShare
from holue_gallery.storage.snapshot import Snapshot
from posts import read
from splits import HARMLESS

RATES = 0.005, 0.05, 0.2
SEEN, MEASURED, SPOT_CHECKS = 5000, 2500, 500
BACKGROUND, REMOVALS = 1000, 200
LONGEST = 400  # characters


class Platform(NamedTuple):
    sources: tuple[str, ...]
    starter: bool


PLATFORMS = {
    "taught": Platform(("sms_spam", "davidson"), starter=False),
    "taught-hard": Platform(("edos",), starter=False),
    "starter": Platform(("sms_spam", "wiki_toxic"), starter=True),
    # Its labels say only what is sexist, so other abuse counts as harmless.
    "starter-unsuited": Platform(("edos",), starter=True),
}


def posts_of(data: Path, sources: Sequence[str]) -> tuple[list[Row], list[Row]]:
    """The harmless posts and the others, distinct and shuffled. Each source is one class."""
    labels: dict[str, str | None] = {}
    for source in sources:
        for path in sorted((data / source).glob("*.jsonl.gz")):
            rows = [] if path.name.startswith("test") else read(path)
            for row in (each for each in rows if len(each["text"]) <= LONGEST):
                labels[row["text"]] = None if row["label"] in HARMLESS else source
    posts = [Row(text, label) for text, label in labels.items()]
    random.Random(0).shuffle(posts)
    return [post for post in posts if not post.label], [post for post in posts if post.label]


def mixed(harmless: list[Row], abuse: list[Row], rate: float, count: int) -> list[Row]:
    abusive = round(rate * count)
    posts = abuse[:abusive] + harmless[: count - abusive]
    if len(posts) < count:
        raise SystemExit("the data folder has too few posts")
    random.Random(0).shuffle(posts)
    return posts


def as_items(posts: Iterable[Row]) -> list[Item]:
    return [Item("", "", datetime.now(UTC), [post.text]) for post in posts]


def ece(scorer: Scorer, snapshot: Snapshot, posts: Sequence[Row]) -> float:
    """The mean gap between p_error and the rate of errors, over the tenths of p_error."""
    matches = [each.matches[0] for each in scorer.decide(as_items(posts), [snapshot])]
    p_error = np.array([match.p_error for match in matches])
    errors = [bool(m.label) != bool(post.label) for m, post in zip(matches, posts, strict=True)]
    gaps = (p_error - errors)[np.argsort(-p_error)]
    return fmean(abs(tenth.mean()) for tenth in np.array_split(gaps, 10))


def run(data: Path, name: str) -> None:
    sources, starter = PLATFORMS[name]
    harmless, abuse = posts_of(data, sources)
    # The packaged backbone has learned from these sets, which would flatter a taught gallery.
    with open_bench(backbone=DEFAULT_BACKBONE if starter else ENGLISH_BASE) as bench:
        if starter:
            bench.start([], [], starter=True)
        else:
            bench.start(harmless[:BACKGROUND], abuse[:REMOVALS])
            del harmless[:BACKGROUND], abuse[:REMOVALS]
        scorer, redis = Scorer(bench.settings, bench.store), bench.store.redis
        (snapshot,) = scorer.watcher.refresh()
        for rate in RATES:
            seen = mixed(harmless, abuse, rate, SEEN)
            later = mixed(harmless[SEEN:], abuse[round(max(RATES) * SEEN) :], rate, MEASURED)
            prefix = f"rate-{rate}"
            live, observed = LiveShares(redis, prefix), ObservedShare(redis, prefix, snapshot.uuid)
            for batch in scorer.batches(as_items(seen)):
                live.count(scorer.score(batch)[0].evidence)
            live.share()
            shares = [snapshot.unknown_share, observed.estimate()]
            observed.note_checks(sum(not post.label for post in seen[:SPOT_CHECKS]), SPOT_CHECKS)
            shares.append(observed.estimate())
            cells = [
                f"{1 - x:.1%} | {ece(scorer, snapshot.at_share(x), later):.3f}" for x in shares
            ]
            print(f"| {name} | {rate:.1%} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("platforms", nargs="*", help=f"of {', '.join(PLATFORMS)}; by default all")
    args = parser.parse_args()
    print(f"| Gallery | Abuse | Fixed | ece | Estimated | ece | {SPOT_CHECKS} spot checks | ece |")
    for name in args.platforms or PLATFORMS:
        run(args.data, name)


if __name__ == "__main__":
    main()
