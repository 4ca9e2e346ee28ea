"""Checks that this code decides as an earlier commit does, in float and with everything on.

The earlier commit fits the galleries, and both score the same real posts. It is for changes that
are meant to change no decision.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from campaigns import CAMPAIGNS, near_copy
from posts import by_label, distinct_posts
from rig import installation
from versions import check_out
from workloads import as_items, everything

TOLERANCE = 1e-5  # of a number, or of its size if that is over 1
TIMES = {"decided_at", "item_at"}
OTHERS = ["github_incivility", "wiki_toxic", "tg_spam", "germeval2018", "cold", "hatemoji"]


def varied(data: Path, count: int) -> list[dict[str, Any]]:
    """Ordinary posts, Markdown, other languages, a campaign, copies of corrections and accounts."""
    rng = random.Random(0)
    corrected = [x for x in by_label(data / "sms_spam")["ham"][1000:2000] if len(x.split()) > 6]
    texts = rng.sample(corrected, 100) + [near_copy(x, rng) for x in rng.sample(corrected, 200)]
    texts += CAMPAIGNS[0].variants(50, rng)
    for name in OTHERS:
        texts += rng.sample([text for some in by_label(data / name).values() for text in some], 150)
    items, authors = as_items(texts), by_label(data / "authors_pan18")
    for name in rng.sample(sorted(authors), 20):
        items += [{"author": name, "text": text} for text in authors[name][-30:]]
    items += as_items(distinct_posts(data)[: count - len(items)])
    rng.shuffle(items)
    return items


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, float]]:
    """For each value, where it is and how far apart the two are: 0 or 1 unless they are numbers."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for name in old.keys() - TIMES:
            yield from differences(old[name], new[name], f"{path}.{name}")
    elif path.endswith("reasons"):
        yield path, sorted(old) != sorted(new)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, path)
    elif isinstance(old, float) and isinstance(new, float):
        yield path, abs(old - new) / max(abs(old), 1)
    else:
        yield path, old != new


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("against", help="a commit whose galleries this code serves as they are")
    parser.add_argument("--posts", type=int, default=5000)
    args = parser.parse_args()
    items, decided = varied(args.data, args.posts), []
    with installation() as holue:
        holue.env["HOLUE_PRECISION"] = "float"
        own = dict(holue.env)
        check_out(args.against, holue)
        everything(holue, args.data)
        # The estimate of a share tells copies by their scores' last bits, so rounding moves it.
        holue("gallery", "set", "abuse", "--unknown-share", 0.9)
        for env in holue.env, own | {"HOLUE_MARKUP": holue.env["HOLUE_MARKUP"]}:
            holue.env = env
            lines = holue("score", "-", "--track-authors", texts=items).split("\n")[:-1]
            decided.append([*map(json.loads, lines)])

    worst, changed = dict[str, float](), 0
    for old, new in zip(*decided, strict=True):
        found = [*differences(old, new)]
        changed += any(gap > TOLERANCE for _, gap in found)
        for path, gap in found:
            worst[path] = max(worst.get(path, 0), gap)
    print(f"{changed} of {len(items):,} decisions differ by more than {TOLERANCE}")
    for path in sorted(filter(worst.get, worst), key=worst.__getitem__, reverse=True):
        print(f"  {worst[path]:.1e}  {path}")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
