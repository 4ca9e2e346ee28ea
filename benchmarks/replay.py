"""Replays a public set through the review loop, with its labels standing in for moderators.

The budget, the queue, verdicts and learning are the product's own, on a clock that runs at 2,000
items an hour. Moderators decide at once, and the gallery learns once an hour.
"""

import argparse
import hashlib
import random
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from holue.embedded import connect
from holue.evaluation.cache import CachedEmbedder
from holue.messages import Match, ReviewRecord
from holue.review import learning
from holue.review.arrivals import Delivery, arrivals
from holue.review.desk import Desk
from holue.review.policies import Policies
from holue.review.queue import Queue
from holue.review.traffic import Traffic
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.policy import Policy, View
from holue_gallery.probes import Probes
from holue_gallery.storage.snapshot import Snapshot, load_snapshot
from holue_gallery.storage.store import Store
from posts import by_label
from rig import print_means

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


def score(
    snapshot: Snapshot, embedder: CachedEmbedder, rows: list[Row], now: float
) -> list[ReviewRecord]:
    """From cached vectors, so that all the replays encode each text once."""
    labels, model, rules = snapshot.live
    packed = list(embedder.embed([row.text for row in rows], View()))
    ngrams = embedder.ngrams([embedder.plain(row.text) for row in rows])
    probes = replace(Probes.unpack(packed, embedder.dimension(View())), ngrams=ngrams)
    found, at = model.decide(probes, rules)[1], datetime.fromtimestamp(now, UTC)
    records = []
    for row, outcome, p_error, uncertain in zip(
        rows, *(x.tolist() for x in (found.outcome, found.p_error, found.uncertain)), strict=True
    ):
        label, id_ = (
            labels[outcome - 1] if outcome else None,
            hashlib.sha256(row.text.encode()).hexdigest()[:32],
        )
        if correction := snapshot.corrections.find(embedder.plain(row.text)):
            label, p_error, uncertain = correction.label, 0, False
        shared = {
            "action": snapshot.policy.action(label),
            "p_error": p_error,
            "reasons": ["uncertain"] * uncertain,
        }
        unused = dict.fromkeys(["score", "threshold", "kappa", "kl1", "kl2"], 0)
        match = Match(
            gallery=NAME, version=snapshot.version, label=label, candidates=[], **shared, **unused
        )
        records.append(
            ReviewRecord(
                decision_id=id_, id=id_, decided_at=at, item_at=at, context=None, matches=[match],
                status="pending" if uncertain else "final", text=row.text, **shared,
            )
        )  # fmt: skip
    return records


def replay(
    redis: Any, embedder: CachedEmbedder, parts: Any, budget: float, how: str
) -> dict[str, float]:
    redis.flushall()
    (examples, background, stream), store, clock = parts, Store(redis), [1.8e9]
    policy = Policy(fpir=0.05, unknown_share=0.5, review_on="class")
    Editor(gallery := store.create(NAME, policy), embedder).edit(
        lambda old: old.background(background).add(examples), "all"
    )
    desk = Desk(queue := Queue(redis, Settings(), lambda: clock[0]), Policies(store))
    traffic, truth, rng = (
        Traffic(redis, "holue", clock=lambda: clock[0]),
        dict(stream),
        random.Random(0),
    )
    traffic.set_budget(round(budget * PER_HOUR))
    snapshot, given, final, size = None, {}, {}, PER_HOUR // STEPS
    for step in range(HOURS * STEPS):
        clock[0] += 3600 / STEPS
        snapshot = load_snapshot(gallery, embedder.fingerprint, previous=snapshot)
        records = score(snapshot, embedder, stream[step * size : (step + 1) * size], clock[0])
        given |= {each.text: each.matches[0].label for each in records}
        traffic.share()
        traffic.keep_to_budget(records)
        traffic.share()
        chosen = [each for each in records if each.status == "pending"]
        if how == "random":  # as many as the budget allows
            chosen = rng.sample(
                records, round((step + 1) * size * budget) - round(step * size * budget)
            )
        queue.enqueue(arrivals(queue, "review", [Delivery(each) for each in chosen]))
        while case := desk.next("labels"):
            members = [case, *case.near_copies]
            desk.decide(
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
        for budget in BUDGETS:
            for how in "by p_error", "random", "no learning":
                print(f"a budget of {budget:.1%}, {how}")
                print_means([replay(redis, embedder, parts, budget, how) for parts in splits])


if __name__ == "__main__":
    main()
