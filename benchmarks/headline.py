"""The headline tables: galleries from past removals, from a few examples, and of authors."""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

from bench import Bench, Figures, open_bench
from holue.evaluation import metrics
from holue.evaluation.protocols import Split
from holue.messages import Decision
from holue_gallery.contents import Row
from posts import by_label
from rig import print_means
from splits import FEW_SHOTS, HISTORIES, FewShot, History

TASKS = HISTORIES | FEW_SHOTS
SEEDS = range(3)


def measure(truth: Sequence[str | None], decisions: Sequence[Decision], review_on: str) -> Figures:
    matches, known = [each.matches[0] for each in decisions], np.array([*map(bool, truth)])
    accepted = np.array([bool(match.label) for match in matches])
    misnamed = np.array([match.label != label for match, label in zip(matches, truth, strict=True)])
    results = metrics.Results(
        known, accepted, misnamed if review_on == "class" else known != accepted
    )
    p_error = {"": np.array([match.p_error for match in matches])}
    table = metrics.figures(results, p_error, p_error)
    chances, right = np.transpose(
        [
            (m.candidates[0].probability, m.candidates[0].label == t)
            for m, t in zip(matches, truth, strict=True)
        ]
    )
    return {
        "FPIR": table["fpir",],
        "recall": 1 - table["fnir",],
        "F1": table["f1",],
        "ECE": table["ece", ""],
        "caught at 10%": table["caught", "", "0.1"],
        "PRR": table["prr", ""],
        "top-1": right[known].mean(),
        "ECE of the best candidate's probability": np.abs(
            np.diff(metrics.reliability(chances, right))
        ).mean(),
    }


def run(bench: Bench, split: Split, task: History | FewShot) -> Figures:
    """The gallery is told the test's unknown share, and nothing else of it."""
    texts, truth = zip(*split.test, strict=True)
    share = round(fmean(label is None for label in truth), 3)
    bench.start(
        split.background,
        split.examples,
        fpir=task.fpir,
        unknown_share=share,
        review_on=task.review_on,
    )
    return measure(truth, bench.decide(texts), task.review_on)


def rival(split: Split, fpir: float) -> float:
    """The recall of logistic regression on TF-IDF, with its threshold set on the test."""
    model = make_pipeline(
        make_union(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
        ),
        LogisticRegression(C=4, class_weight="balanced", solver="liblinear"),
    )
    taught = split.examples + split.background
    model.fit([row.text for row in taught], [bool(row.label) for row in taught])
    scores = model.decision_function([row.text for row in split.test])
    known = np.array([bool(row.label) for row in split.test])
    return float(np.mean(scores[known] > np.quantile(scores[~known], 1 - fpir)))


def authors(bench: Bench, data: Path, seed: int) -> Figures:
    """100 authors with 30 posts each, 150 impostors, and a background of 150 with 60 posts each."""
    posts = by_label(data / "authors_pan18")
    names = random.Random(seed).sample(sorted(posts), 400)
    background, examples = (
        [Row(text, name) for name in some for text in posts[name][:count]]
        for some, count in ((names[250:], 60), (names[:100], 30))
    )
    bench.start(
        background, examples, kind="author", fpir=0.05, unknown_share=0.6, review_on="class"
    )
    figures, truth = {}, names[:100] + [None] * 150
    for size in 5, 20, 50:
        found = measure(
            truth, bench.decide([posts[name][30:][:size] for name in names[:250]]), "class"
        )
        figures |= {f"{size} posts: {name}": value for name, value in found.items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("tasks", nargs="*", help=f"of {', '.join(TASKS)}, authors; by default all")
    args = parser.parse_args()
    with open_bench() as bench:

        def once(name: str, seed: int) -> Figures:
            if name == "authors":
                return authors(bench, args.data, seed)
            found = run(bench, split := TASKS[name].split(args.data, seed), TASKS[name])
            return found | (
                {"the rival's recall": rival(split, found["FPIR"])} if name in HISTORIES else {}
            )

        for name in args.tasks or [*TASKS, "authors"]:
            print(name)
            print_means([once(name, seed) for seed in SEEDS])


if __name__ == "__main__":
    main()
