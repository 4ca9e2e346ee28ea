"""Harmless topics that a gallery has never seen: whether they are listed, and what then helps.

40 intents of BANKING77 are enrolled and 25 are the background. After 3,000 posts like those, the
other 12 arrive, with 60 posts each among 1,500 more.
"""

import argparse
import random
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from bench import Bench, Figures, open_bench
from holue.evaluation.waves import find_waves
from holue.messages import Item
from holue.pipeline.scorer import Scorer
from holue_gallery.contents import Row, text_id
from posts import by_label
from rig import print_means


def once(bench: Bench, intents: dict[str, list[str]], rng: random.Random) -> Figures:
    names = rng.sample(sorted(intents), len(intents))
    posts = {name: rng.sample(intents[name], len(intents[name])) for name in names}
    examples = [Row(text, name) for name in names[:40] for text in posts[name][:20]]
    background = [Row(text) for name in names[40:65] for text in posts[name][:40]]
    usual = [(text, "") for name in names[:65] for text in posts[name][40:]]
    rng.shuffle(usual)
    late = usual[3000:4500] + [(text, name) for name in names[65:] for text in posts[name][:60]]
    stream, now = usual[:3000] + rng.sample(late, len(late)), datetime.now(UTC)
    items = [Item(text_id(str(n)), str(n), now, [text]) for n, (text, _) in enumerate(stream)]

    bench.start(background, examples, fpir=0.1, unknown_share=0.4, review_on="class")
    listed, matching, others = {}, set(), Counter()
    for wave in find_waves(items, Scorer(bench.settings, bench.store), True):
        ((name, _),) = Counter(stream[int(id_)][1] for id_ in wave.ids).most_common(1)
        others[bool(wave.label)] += not name
        if name:
            listed.setdefault(name, []).extend(wave.examples)
            matching |= {name} if wave.label else set()
    later = [text for name in listed for text in posts[name][60:]]

    def matched() -> float:
        return fmean(label in names[:40] for label in bench.labels(later))

    figures = {"new topics listed": len(listed), "as a surge or a drift": len(matching)}
    figures |= {"other waves": others[False], "other surges and drifts": others[True]}
    figures["the listed topics' later posts that match"] = matched()
    rows = {text: f"new {name}" for name, texts in listed.items() for text in texts}
    for way, change in {
        "in the background": lambda old: old.background(map(Row, rows)),
        "as corrections": lambda old: old.correct(map(Row, rows)),
        "as classes that allow": lambda old: old.add(map(Row._make, rows.items()), action="allow"),
    }.items():
        bench.start(background, examples, fpir=0.1, unknown_share=0.4, review_on="class")
        bench.edit(change)
        figures[f"with the examples {way}"] = matched()
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    banking = by_label(parser.parse_args().data / "banking77")
    with open_bench() as opened:
        print_means([once(opened, banking, random.Random(seed)) for seed in range(3)])
