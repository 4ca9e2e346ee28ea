"""Splits a folder of labelled texts into a gallery and its test."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from holue_gallery.contents import Row
from holue_gallery.errors import HolueError

Protocol = Literal["intents", "topics", "authors"]
Files = Mapping[str, Sequence[Row]]  # by name

TOPIC_EXAMPLES, TOPIC_TESTS = 400, 1000  # texts of each topic
AUTHOR_EXAMPLES = 20  # posts
MIN_AUTHORS = 8


class Probe(NamedTuple):
    texts: list[str]
    label: str | None  # None for unknown


class Split(NamedTuple):
    examples: list[Row]
    background: list[Row]
    test: list[Row]  # with their real labels, enrolled or not

    def probes(self, size: int) -> list[Probe]:
        """Pools of `size` texts with one label, or of all that it has. No text is in two."""
        enrolled = {row.label for row in self.examples}
        return [
            Probe(texts[start : start + size], label if label in enrolled else None)
            for label, texts in by_label(self.test).items()
            for start in range(0, max(len(texts) - size, 0) + 1, size)
        ]


def intents(files: Files, unknown: str) -> Split:
    """The files' own split. Those named test are the test; `unknown` texts are out of scope."""
    rest, test = _apart(files)
    if not test or not rest:
        raise HolueError("this protocol needs a file named test, and another such as train")
    if not any(row.label == unknown for row in rest):
        raise HolueError(f"no training text is labelled {unknown}; name that label with --unknown")
    return Split(
        [row for row in rest if row.label != unknown],
        [Row(row.text) for row in rest if row.label == unknown],
        test,
    )


def topics(files: Files, seed: int) -> Split:
    """Half of the topics are enrolled. The others give the background and the test's unknowns."""
    rng, (rest, test) = random.Random(seed), _apart(files)
    known, held = _shuffled(rest, rng), _shuffled(test, rng)
    if len(known) < 2:
        raise HolueError("this protocol needs two labels or more")
    enrolled, split = rng.sample(sorted(known), len(known) // 2), Split([], [], [])
    for label, texts in known.items():
        cut = min(TOPIC_EXAMPLES, len(texts) if test else len(texts) // 2)
        rows = (Row(text, label) for text in texts[:cut])
        (split.examples if label in enrolled else split.background).extend(rows)
        tested = held.get(label, []) if test else texts[cut:]
        split.test.extend(Row(text, label) for text in tested[:TOPIC_TESTS])
    return split


def authors(files: Files, seed: int, examples: int = AUTHOR_EXAMPLES) -> Split:
    """A quarter of the authors are enrolled, a quarter are impostors, and the rest train."""
    groups = by_label([row for rows in files.values() for row in rows])
    names = sorted(name for name, texts in groups.items() if len(texts) > 1)
    if len(names) < MIN_AUTHORS:
        raise HolueError(f"this protocol needs {MIN_AUTHORS} authors or more, with two texts each")
    random.Random(seed).shuffle(names)
    split = Split([], [], [])
    for number, name in enumerate(names):
        rows = [Row(text, name) for text in groups[name]]
        cut = min(examples, len(rows) // 2)
        if number % 2:
            split.background.extend(rows)
        else:
            split.examples.extend(rows[:cut] if number % 4 else [])
            split.test.extend(rows[cut:])
    return split


def by_label(rows: Sequence[Row]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for text, label in dict(rows).items():
        groups[label or ""].append(text)
    return groups


def _shuffled(rows: Sequence[Row], rng: random.Random) -> dict[str, list[str]]:
    return {label: rng.sample(each, len(each)) for label, each in sorted(by_label(rows).items())}


def _apart(files: Files) -> tuple[list[Row], list[Row]]:
    """The rows of other files, less any text that is also tested, and those of the test files."""
    test = {
        t: label for name in files if name.lower().startswith("test") for t, label in files[name]
    }
    rest = {text: label for rows in files.values() for text, label in rows if text not in test}
    return [Row(*row) for row in rest.items()], [Row(*row) for row in test.items()]
