"""Replays a public set through the review loop, with its labels standing in for moderators.

The scorer, the budget, the queue, verdicts and learning are the product's own, on a clock that runs
at 2,000 items an hour. Moderators decide at once, and the gallery learns once an hour.
"""

import argparse
import random
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from holue.evaluation.cache import CachedEmbedder
from holue.messages import Item, ReviewRecord
from holue.pipeline.scorer import Scorer
from holue.pipeline.worker.budget import ReviewBudget
from holue.redis import connect
from holue.review import learning
from holue.review.items import Delivery
from holue.review.policies import Policies
from holue.review.service import ReviewService
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue_gallery.contents import Row, text_id
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy
from holue_gallery.storage.store import Store
from posts import by_label
from rig import as_columns, print_means

PER_HOUR, HOURS, STEPS = 2000, 5, 20  # steps in an hour
LEFT_OUT, SHOTS, BACKGROUND = 38, 10, 1000
BUDGETS = (0.005, 0.1)
NAME = "intents"


def split(data: Path, seed: int) -> tuple[list[Row], list[Row], list[Row]]:
    """BANKING77: half of the intents are enrolled, and the others are the unknown traffic."""
    rng, groups = random.Random(seed), by_label(data / "banking77")
    names, examples, known, unknown = rng.sample(sorted(groups), len(groups)), [], [], []
    for number, name in enumerate(names):
        texts = rng.sample(groups[name], len(groups[name]))
        if number < LEFT_OUT:
            unknown += map(Row, texts)
        else:
            examples += [Row(text, name) for text in texts[:SHOTS]]
            known += [Row(text, name) for text in texts[SHOTS:]]
    rng.shuffle(unknown)
    return (
        examples,
        unknown[:BACKGROUND],
        rng.sample(known + unknown[BACKGROUND:], PER_HOUR * HOURS),
    )


def score(scorer: Scorer, rows: list[Row], now: float) -> list[ReviewRecord]:
    at = datetime.fromtimestamp(now, UTC)
    items = [Item(text_id(text), text_id(text), at, [text]) for text, _ in rows]
    return [
        ReviewRecord(**dict(decision) | {"decided_at": at}, text=text)
        for decision, (text, _) in zip(scorer.decide(items), rows, strict=True)
    ]


def replay(
    redis: Any, scorer: Scorer, embedder: CachedEmbedder, parts: Any, budget: float, how: str
) -> dict[str, float]:
    redis.flushall()
    (examples, background, stream), store, clock = parts, Store(redis), [1.8e9]
    policy = Policy(fpir=0.05, unknown_share=0.5, review_on="class")
    Editor(store.create(NAME, policy), embedder).edit(
        lambda old: old.background(background).add(examples), "all"
    )
    queue = Queue(redis, Settings(), lambda: clock[0])
    reviews = ReviewService(queue, Policies(store), Settings())
    (shared := ReviewBudget(redis, "holue", lambda: clock[0])).set(round(budget * PER_HOUR))
    truth, rng, given, final, size = dict(stream), random.Random(0), {}, {}, PER_HOUR // STEPS
    for step in range(HOURS * STEPS):
        clock[0] += 3600 / STEPS
        records = score(scorer, stream[step * size : (step + 1) * size], clock[0])
        given |= {each.text: each.matches[0].label for each in records}
        shared.share()
        pending = shared.apply(as_columns(records)).pending
        shared.share()
        chosen = list(compress(records, pending))
        if how == "random":  # as many as the budget allows
            chosen = rng.sample(
                records, round((step + 1) * size * budget) - round(step * size * budget)
            )
        queue.enqueue("review", [Delivery(each) for each in chosen])
        while case := reviews.next("labels"):
            members = [case, *case.near_copies]
            reviews.decide(
                "labels", [each.decision_id for each in members], {NAME: truth[case.texts[0]]}
            )
            final |= {each.texts[0]: truth[case.texts[0]] for each in members}
        if how != "no learning" and (step + 1) % STEPS == 0 and step + 1 < HOURS * STEPS:
            learning.learn(queue, store, embedder, NAME, force=True)
    hours = (stream[start : start + PER_HOUR] for start in range(0, len(stream), PER_HOUR))
    return {
        "reviewed": len(final) / len(stream),
        "error left": fmean(final.get(text, given[text]) != label for text, label in stream),
        "false alarms": fmean(
            given[text] is not None for text, label in stream[-PER_HOUR:] if not label
        ),
    } | {
        f"recall in hour {number}": fmean(given[text] == label for text, label in rows if label)
        for number, rows in enumerate(hours, 1)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with banking77")
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    embedder, splits = (
        CachedEmbedder(Settings()),
        [split(args.data, seed) for seed in range(args.seeds)],
    )
    with TemporaryDirectory() as home, connect(None, Path(home)) as redis:
        scorer = Scorer(Settings(repeat_cache=400_000), Store(redis))
        for budget in BUDGETS:
            for how in "by p_error", "random", "no learning":
                print(f"a budget of {budget:.1%}, {how}")
                print_means(
                    [replay(redis, scorer, embedder, parts, budget, how) for parts in splits]
                )


if __name__ == "__main__":
    main()
