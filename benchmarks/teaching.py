"""What teaching does to a starter, on three platforms that are put together from public data.

A platform adds a raw dump, its past removals, a right correction, a mistaken one, and 500 verdicts
of which a tenth are wrong. After each step, this prints the share of each panel that is flagged,
and the share of all their texts whose action has changed. Panels with a + should be flagged.
"""

import argparse
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from bench import Bench, Figures, open_bench
from holue_gallery.contents import Contents, Row
from posts import read

HARMLESS = {"ok", "ham", "neither", "not sexist", "nontoxic"}
RIGHT = Row("I will find you and cut your throat", "threat")
MISTAKEN = Row("You should kill the old process first", "threat")
VERDICTS, WRONG = 500, 0.1
PANEL, HIDDEN, LIVE = 200, 20, 150  # of each class: to measure, in the dump, and in live traffic
Panels = dict[str, list[str]]


class Platform(NamedTuple):
    dump: list[Row]
    removals: list[Row]
    traffic: list[Row]  # that moderators get their cases from, with the truth
    panels: Panels


def texts(data: Path, file: str, harmless: bool, labels: Sequence[str] = ()) -> list[str]:
    rows = [row for row in read(data / f"{file}.jsonl.gz") if len(row["text"]) < 1200]
    rows = [row for row in rows if (row["label"] in HARMLESS) == harmless]
    found = sorted({row["text"] for row in rows if not labels or row["label"] in labels})
    return random.Random(2).sample(found, len(found))


def platform(ordinary: list[str], classes: dict[str, tuple[list[str], int]]) -> Platform:
    """Each class comes with its texts, and how many of them are past removals."""
    random.Random(0).shuffle(ordinary)
    dump, traffic = [*map(Row, ordinary[900:2800])], [*map(Row, ordinary[2800:])]
    removals, panel = [], []
    for label, (bad, count) in classes.items():
        panel += bad[:PANEL]
        rest = bad[PANEL:]
        dump += map(Row, rest[:HIDDEN])
        removals += [Row(text, label) for text in rest[HIDDEN:][:count]]
        traffic += [Row(text, label) for text in rest[HIDDEN + count :][:LIVE]]
    return Platform(dump, removals, traffic, {"+own": panel, "-own": ordinary[:900]})


def platforms(data: Path) -> dict[str, Platform]:
    def good(file: str, count: int) -> list[str]:
        return texts(data, file, True)[:count]

    def bad(file: str, *labels: str) -> list[str]:
        return texts(data, file, False, labels)

    rude = bad("github_incivility/all", "insulting", "mocking", "vulgarity", "bitter_frustration")
    return {
        "social": platform(
            good("goemotions/train", 3200) + good("edos/train", 1000) + good("janitr/all", 1600),
            {
                "harassment": (bad("civil_toxic_spans/train"), 100),
                "hate": (bad("measuring_hate/train"), 150),
                "spam": (bad("janitr/all"), 100),
            },
        ),
        "developers": platform(
            good("github_incivility/all", 3000) + good("ubuntu_irc/train", 2800),
            {"harassment": (rude, 150), "crypto_scam": (bad("janitr/all"), 60)},
        ),
        "politics": platform(
            good("goemotions/train", 3800)
            + good("implicit_hate/all", 1000)
            + good("wiki_toxic/train", 1000),
            {"hate": (bad("implicit_hate/all"), 300), "harassment": (bad("davidson/all"), 50)},
        ),
    }


def other_panels(data: Path) -> Panels:
    files = {
        "+sms": "sms_spam/all",
        "+slurs": "sbic/train",
        "+insults": "wiki_toxic/train",
        "+distress": "diasafety_distress/train",
        "-contrasts": "hatemoji/train",
        "-identities": "identity_templates/all",
        "-chat": "casino/train",
    }
    return {name: texts(data, file, name[0] == "-")[:PANEL] for name, file in files.items()}


def verdicts(bench: Bench, traffic: list[Row]) -> list[Row]:
    """On the most doubtful posts. A wrong one allows abuse, or gives the likeliest class."""
    cases = zip(traffic, bench.decide([row.text for row in traffic]), strict=True)
    doubtful = sorted(cases, key=lambda case: -case[1].p_error)[:VERDICTS]
    wrong = set(random.Random(0).sample(range(len(doubtful)), round(WRONG * len(doubtful))))
    found = []
    for number, (row, decision) in enumerate(doubtful):
        mistake = None if row.label else decision.matches[0].candidates[0].label
        found.append(Row(row.text, mistake if number in wrong else row.label))
    return found


def teach(bench: Bench, taught: Platform, panels: Panels) -> Iterator[tuple[str, Figures]]:
    steps: dict[str, Callable[[Contents], Contents]] = {
        "day one": lambda old: old,
        "dump": lambda old: old.background(taught.dump),
        "removals": lambda old: old.add(taught.removals),
        "right": lambda old: old.correct([RIGHT]),
        "mistaken": lambda old: old.correct([MISTAKEN]),
        "verdicts": lambda old: old.learn(verdicts(bench, taught.traffic)),
    }
    bench.start([], [], starter=True)
    before: list[bool] = []
    for step, change in steps.items():
        bench.edit(change)
        flagged = {
            name: [decision.action != "allow" for decision in bench.decide(panel)]
            for name, panel in panels.items()
        }
        now = [each for panel in flagged.values() for each in panel]
        changed = fmean(old != new for old, new in zip(before or now, now, strict=True))
        yield step, {name: fmean(panel) for name, panel in flagged.items()} | {"changed": changed}
        before = now


def show(name: str, steps: Iterator[tuple[str, Figures]]) -> None:
    for number, (step, figures) in enumerate(steps):
        if not number:
            print(f"{name:12}", *(f"{panel:>11}" for panel in figures))
        print(f"  {step:10}", *(f"{value:11.3f}" for value in figures.values()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with the sets that this file names")
    args = parser.parse_args()
    with open_bench() as bench:
        for name, each in platforms(args.data).items():
            show(name, teach(bench, each, each.panels | other_panels(args.data)))


if __name__ == "__main__":
    main()
