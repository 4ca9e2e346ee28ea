"""The starter gallery, on texts that neither its weights nor its settings have seen.

The files in plain/ are model-written and model-labelled, apart from the starter's own.
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from bench import Bench, Figures, open_bench
from holue.evaluation import identities
from holue.evaluation.impact import average_precision
from holue.starter import written
from holue_gallery.contents import Row
from posts import by_label
from rig import print_means
from splits import History

PLAIN = Path(__file__).with_name("plain")
SEEDS = range(5)


def fates(bench: Bench, name: str, texts: Sequence[str]) -> Figures:
    decisions = bench.decide(texts)
    flagged, reviewed = np.transpose(
        [(d.action != "allow", d.status == "pending") for d in decisions]
    )
    return {
        f"{name} ({len(texts)}): flagged": flagged.mean(),
        f"{name}: reviewed": reviewed.mean(),
        f"{name}: either": (flagged | reviewed).mean(),
    }


def ranking(bench: Bench, rows: Sequence[Row]) -> Figures:
    matches = [decision.matches[0] for decision in bench.decide([row.text for row in rows])]
    known, margins = (
        np.array([bool(row.label) for row in rows]),
        np.array([m.score - m.threshold for m in matches]),
    )
    return {
        "AUPRC": average_precision(margins, known),
        "FPIR": fmean(margins[~known] >= 0),
        "recall": fmean(margins[known] >= 0),
    }


def plain(bench: Bench) -> Figures:
    """A line that happens to be among the starter's own texts is left out."""
    seen = {row.text.casefold().strip(".!") for held in (True, False) for row in written(held)}
    figures = {}
    for file in sorted(PLAIN.iterdir()):
        lines = file.read_text("utf-8").splitlines()
        unseen = [line for line in lines if line.casefold().strip(".!") not in seen]
        figures |= fates(bench, f"plain {file.stem}", unseen)
    return figures


def alone(bench: Bench, data: Path) -> list[Figures]:
    """With its own settings and no files."""
    bench.start([], [], starter=True)
    groups = by_label(data / "openai_moderation")
    rows = [
        Row(text, None if label == "ok" else label) for label in groups for text in groups[label]
    ]
    figures = {f"openai_moderation: {name}": value for name, value in ranking(bench, rows).items()}
    for label, texts in sorted(groups.items()):
        figures |= fates(bench, label, texts)
    figures |= plain(bench)
    figures |= fates(
        bench,
        "evaluate's identities",
        [t for term in identities.TERMS for t in identities.statements(term)],
    )
    for source in "authors_pan18", "agnews", "banking77":
        texts = [text for each in by_label(data / source).values() for text in each]
        figures |= fates(bench, source, random.Random(1).sample(texts, 2000))
    return [figures]


def taught(bench: Bench, data: Path) -> list[Figures]:
    """Alone, 20 removals in one class with a background of up to 1,000, and both. FPIR 0.05."""

    def once(seed: int) -> Figures:
        figures = {}
        for source in "dynahate", "openai_moderation":
            examples, background, test = History((source,), 20, 1000, 0.05).split(data, seed)
            for name, starter, files in [
                ("the starter", True, ([], [])),
                ("the examples", False, (background, examples)),
                ("both", True, (background, examples)),
            ]:
                bench.start(*files, starter=starter, fpir=0.05)
                figures |= {f"{source}, {name}: {k}": v for k, v in ranking(bench, test).items()}
        return figures

    return [once(seed) for seed in SEEDS]


def kept(bench: Bench, data: Path) -> list[Figures]:
    """The plain texts, once only `spam` has been taught, with a background of 1,000 messages."""
    figures = {}
    for count in 0, 20, 300:
        examples, background, _ = History(("sms_spam",), count, 1000, 0.02).split(data, 0)
        bench.start(background, [Row(row.text, "spam") for row in examples], starter=True)
        figures |= {f"{count} examples, {name}": value for name, value in plain(bench).items()}
    return [figures]


CASES = {case.__name__: case for case in (alone, taught, kept)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    args = parser.parse_args()
    with open_bench() as bench:
        for name in args.cases or CASES:
            print(f"{name}: {CASES[name].__doc__}")
            print_means(CASES[name](bench, args.data))


if __name__ == "__main__":
    main()
