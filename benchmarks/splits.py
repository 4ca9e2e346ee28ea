"""The seeded splits of public data behind the headline figures."""

import random
from pathlib import Path
from typing import NamedTuple

from holue.evaluation.protocols import Split
from holue_gallery.contents import Row
from posts import by_label

HARMLESS = {"ham", "neither", "not sexist", "ok", "nothate", "CounterSpeech", "normal"}


class History(NamedTuple):
    """A platform's past removals. Each source is a channel, and its abuse is one class."""

    sources: tuple[str, ...]
    removals: int
    background: int
    fpir: float
    dirty: float = 0.0  # abuse hidden in the background, for each harmless text
    review_on = "action"

    def split(self, data: Path, seed: int) -> Split:
        """The test has up to 2,000 harmless texts and 600 others."""
        rng, split, count = random.Random(seed), Split([], [], []), len(self.sources)
        for source in self.sources:
            good, bad = [], []
            for label, texts in sorted(by_label(data / source).items()):
                (good if label in HARMLESS else bad).extend(texts)
            for texts, most, label in (good, 2000, None), (bad, 600, source):
                rng.shuffle(texts)
                tested = min(most // count, len(texts) // 2)
                split.test.extend(Row(text, label) for text in texts[:tested])
                del texts[:tested]
            del good[self.background // count :]
            hidden = round(self.dirty * len(good))
            split.background.extend(map(Row, good + bad[:hidden]))
            split.examples.extend(
                Row(text, source) for text in bad[hidden:][: self.removals // count]
            )
        rng.shuffle(split.background)
        return split


class FewShot(NamedTuple):
    """Each of a set's labels is a class, but for those that are unknown."""

    source: str
    unknown: str | int  # their label, or how many are left out
    shots: int
    fpir: float
    review_on: str
    dirty: float = 0.0
    novel: bool = False  # half of the unknown labels are the background, and the rest are tested

    def split(self, data: Path, seed: int) -> Split:
        """A background of up to 1,000, and a test of up to 2,000, a third or more unknown."""
        rng, groups = random.Random(seed), by_label(data / self.source)
        labels = sorted(groups)
        rng.shuffle(labels)
        left_out = [self.unknown] if isinstance(self.unknown, str) else labels[: self.unknown]
        examples, background, known, unknown = [], [], [], []
        for place, label in enumerate(labels):
            texts = rng.sample(groups[label], len(groups[label]))
            cut = min(len(texts) // 2, 1000 // len(left_out) if label in left_out else self.shots)
            if label not in left_out:
                examples += [Row(text, label) for text in texts[:cut]]
                known += [Row(text, label) for text in texts[cut:]]
            elif self.novel:
                (background if place % 2 else unknown).extend(
                    texts[: 2 * cut if place % 2 else None]
                )
            else:
                background, unknown = background + texts[:cut], unknown + texts[cut:]
        share = 2000 * len(unknown) // (len(known) + len(unknown))
        hidden, count = round(self.dirty * len(background)), min(len(unknown), max(666, share))
        background += [row.text for row in known[:hidden]]
        del known[:hidden]
        test = [
            *map(Row, rng.sample(unknown, count)),
            *rng.sample(known, min(len(known), 2000 - count)),
        ]
        return Split(examples, [*map(Row, background)], test)


PLATFORM = ("sms_spam", "davidson", "edos", "wiki_toxic")
HISTORIES = {
    "sms-20": History(("sms_spam",), 20, 1000, 0.01),
    "sms-200": History(("sms_spam",), 200, 2000, 0.01),
    "janitr-20": History(("janitr",), 20, 1000, 0.01),
    "wiki-20": History(("wiki_toxic",), 20, 1000, 0.01),
    "wiki-2000": History(("wiki_toxic",), 2000, 4000, 0.01),
    "edos-2000": History(("edos",), 2000, 5000, 0.05),
    "mixed-100": History(PLATFORM, 100, 1500, 0.01, dirty=0.05),
    "mixed-1500": History(PLATFORM, 1500, 1500, 0.01, dirty=0.05),
    # No packaged model has learned from these sets.
    "cad-100": History(("cad",), 100, 1500, 0.02),
    "cad-2000": History(("cad",), 2000, 4000, 0.02),
    "gametox-500": History(("gametox",), 500, 2000, 0.02),
    "dynahate-2000": History(("dynahate",), 2000, 4000, 0.05),
}
FEW_SHOTS = {
    "sms": FewShot("sms_spam", "ham", 20, 0.01, "action"),
    "sms-dirty": FewShot("sms_spam", "ham", 20, 0.01, "action", dirty=0.03),
    "davidson": FewShot("davidson", "neither", 20, 0.05, "action"),
    "edos": FewShot("edos", "not sexist", 200, 0.05, "action"),
    "openai": FewShot("openai_moderation", "ok", 20, 0.05, "action"),
    "clinc": FewShot("clinc150", "oos", 20, 0.1, "class"),
    "banking": FewShot("banking77", 19, 20, 0.1, "class"),
    "banking-novel": FewShot("banking77", 24, 20, 0.1, "class", novel=True),
    "dbpedia": FewShot("dbpedia", 7, 20, 0.1, "class"),
    "agnews": FewShot("agnews", 2, 20, 0.1, "class"),
}
