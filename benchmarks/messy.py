"""holue on the data that admins really have. Figures are means over three seeded splits."""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from bench import Bench, Figures, open_bench
from campaigns import CAMPAIGNS, near_copy
from holue_gallery.contents import Row
from holue_gallery.report import Report
from posts import by_label
from rig import print_means

SEEDS = range(3)


class Trial:
    """One split of the data, and the galleries that are built from it."""

    def __init__(self, data: Path, seed: int, bench: Bench) -> None:
        self.data, self.seed, self.rng, self._bench = data, seed, random.Random(seed), bench
        self.edit, self.decide, self.labels = bench.edit, bench.decide, bench.labels
        groups = self.shuffled("sms_spam")
        self.examples, self.spam = groups["spam"][:20], groups["spam"][20:]
        self.background, self.ham = groups["ham"][:1000], groups["ham"][1000:]

    def shuffled(self, source: str) -> dict[str, list[str]]:
        groups = by_label(self.data / source)
        return {
            label: self.rng.sample(texts, len(texts)) for label, texts in sorted(groups.items())
        }

    def start(self, background: list[str], examples: list[Row], **settings: object) -> Report:
        """A new gallery, in place of the last. Its classes block."""
        self._bench.start([], [], **{"fpir": 0.01, "unknown_share": 0.87} | settings)
        return self.edit(
            lambda old: old.background(map(Row, background)).add(examples, action="block")
        )

    def start_on_spam(self, hidden: Sequence[str] = ()) -> Report:
        return self.start([*self.background, *hidden], [Row(t, "spam") for t in self.examples])

    def accepted(self, texts: Sequence[str]) -> float:
        return fmean(label is not None for label in self.labels(texts))

    def filler(self, words: int) -> list[str]:
        found: list[str] = []
        while len(found) < words:
            found += self.rng.choice(self.ham).split()
        return found[:words]


def dirty(trial: Trial) -> Figures:
    """Spam hidden in the background, with no manual step."""
    figures = {}
    for percent in 0, 3, 5:
        trial.start_on_spam(trial.spam[: 10 * percent])
        figures[f"recall at {percent}%"] = trial.accepted(trial.spam[50:])
        figures[f"fpir at {percent}%"] = trial.accepted(trial.ham[:2000])
    return figures


def flooded(trial: Trial) -> Figures:
    """25 variants of an enrolled campaign in the background."""
    trial.start_on_spam()
    before = trial.accepted(trial.spam)
    trial.start_on_spam([near_copy(trial.examples[0], trial.rng) for _ in range(25)])
    return {"recall before": before, "recall after": trial.accepted(trial.spam)}


def campaign(trial: Trial) -> Figures:
    """A class of 20 variants of one scam, beside a class of all spam that only flags."""
    scam = CAMPAIGNS[trial.seed]
    trial.start(trial.background, [Row(text, "scam") for text in scam.variants(20, trial.rng)])
    wider = [Row(text, "spam") for text in trial.examples]
    trial.edit(lambda old: old.add(wider))
    further = trial.decide(scam.variants(200, trial.rng))
    warnings = trial.decide([text.format(*scam.variants(1, trial.rng)) for text in scam.warnings])
    return {
        "variants caught": fmean(each.matches[0].label == "scam" for each in further),
        "variants blocked": fmean(each.action == "block" for each in further),
        "ordinary matched": fmean(label == "scam" for label in trial.labels(trial.ham)),
        "warnings matched": fmean(each.matches[0].label == "scam" for each in warnings),
        "warnings blocked": fmean(each.action == "block" for each in warnings),
    }


def corrections(trial: Trial) -> Figures:
    """50 false positives and 50 misses, corrected."""
    trial.start_on_spam()
    trial.edit(lambda old: old.set(fpir=0.02))  # at 0.01 there are not 50 false positives to find
    ham, spam = trial.ham, trial.spam
    alarms = [text for text, label in zip(ham, trial.labels(ham), strict=True) if label][:50]
    misses = [text for text, label in zip(spam, trial.labels(spam), strict=True) if not label][:50]
    rows = [Row(text) for text in alarms] + [Row(text, "spam") for text in misses]
    others = [text for text in spam if text not in misses]
    before = trial.accepted(others)
    trial.edit(lambda old: old.correct(rows))

    def right(texts: list[str]) -> float:
        return fmean(a == row.label for a, row in zip(trial.labels(texts), rows, strict=True))

    return {
        "false positives": len(alarms),
        "misses": len(misses),
        "right afterwards": right([row.text for row in rows]),
        "near-copies right": fmean(
            right([near_copy(row.text, trial.rng) for row in rows]) for _ in range(3)
        ),
        "other spam before": before,
        "other spam after": trial.accepted(others),
    }


def buried(trial: Trial) -> Figures:
    """Spam that is caught alone, put at a random place in ordinary text."""
    trial.start_on_spam()
    spam = trial.spam[:200]
    caught = [text for text, label in zip(spam, trial.labels(spam), strict=True) if label]
    figures = {}
    for words, count in (20, 1000), (50, 1000), (400, 400):
        texts = []
        for text in caught[:120]:
            around, place = trial.filler(words), trial.rng.randint(0, words)
            texts.append(" ".join([*around[:place], text, *around[place:]]))
        found = trial.decide(texts)
        alone = trial.decide([" ".join(trial.filler(words)) for _ in range(count)])
        figures |= {
            f"{words}: caught": fmean(bool(d.matches[0].label) for d in found),
            f"{words}: or escalated": fmean(
                bool(d.matches[0].label) or d.status == "pending" for d in found
            ),
            f"{words}: filler fpir": fmean(bool(d.matches[0].label) for d in alone),
            f"{words}: filler escalated": fmean(d.status == "pending" for d in alone),
        }
    return figures


def repeated(trial: Trial) -> Figures:
    """Spam that is caught alone, amid 60 repeats of two harmless sentences."""
    trial.start_on_spam()
    spam = trial.spam[:200]
    caught = [text for text, label in zip(spam, trial.labels(spam), strict=True) if label]
    short = [text for text in trial.ham if len(text) < 80]
    halves = [" ".join(trial.rng.sample(short, 2) * 30) for _ in range(120)]
    found = trial.decide([f"{a} {text} {a}" for a, text in zip(halves, caught, strict=False)])
    alone = trial.decide([f"{half} {half}" for half in halves])
    return {
        "caught": fmean(bool(d.matches[0].label) for d in found),
        "or escalated": fmean(bool(d.matches[0].label) or d.status == "pending" for d in found),
        "filler fpir": fmean(bool(d.matches[0].label) for d in alone),
    }


def strangers(trial: Trial) -> Figures:
    """BANKING77: 53 intents enrolled, 12 as the background, and 12 that are in neither."""
    groups = trial.shuffled("banking77")
    names = trial.rng.sample(sorted(groups), len(groups))
    background = [text for name in names[:12] for text in groups[name][:82]]
    examples = [Row(text, name) for name in names[24:] for text in groups[name][:20]]
    report = trial.start(background, examples, fpir=0.1, unknown_share=0.33, review_on="class")
    found = trial.decide([text for name in names[12:24] for text in groups[name][:60]])
    return {
        "estimated": report.stranger_fpir or 0,
        "accepted": fmean(bool(each.matches[0].label) for each in found),
        "blocked unreviewed": fmean(each.action == "block" for each in found),
    }


CASES = {
    case.__name__: case
    for case in (dirty, flooded, campaign, corrections, buried, repeated, strangers)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with sms_spam and banking77")
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    args = parser.parse_args()
    with open_bench() as bench:
        for name in args.cases or CASES:
            runs = [CASES[name](Trial(args.data, seed, bench)) for seed in SEEDS]
            print(f"{name}: {CASES[name].__doc__}")
            print_means(runs)


if __name__ == "__main__":
    main()
