"""A quick fit of 20 examples, against the version before it and the whole fit after it."""

import argparse
import random
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from holue.admin.edits import GalleryEdits
from holue.evaluation.cache import CachedEmbedder
from holue.messages import Item
from holue.pipeline.scorer import Scorer
from holue.settings import Settings
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.storage.store import Store
from posts import by_label
from rig import installation

EXAMPLES, TESTED, ORDINARY = 20, 130, 1500


def shuffled(folder: Path) -> dict[str, list[str]]:
    """By label, and only from the files that are not kept for a final test."""
    groups = by_label(folder, skipped="test")
    return {label: random.Random(0).sample(each, len(each)) for label, each in groups.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public data")
    parser.add_argument("--background", type=int, default=4000)
    args = parser.parse_args()
    sms, intents, tweets, news = (
        shuffled(args.data / name) for name in ("sms_spam", "clinc150", "davidson", "agnews")
    )
    harmless = sms["ham"][:2500] + tweets["neither"][:2000] + intents["oos"] + news["World"]
    random.Random(0).shuffle(harmless)
    ordinary, background = harmless[:ORDINARY], harmless[ORDINARY:][: args.background]
    insults = tweets["offensive_language"]
    # For each gallery: what it has, and then the edits, of which the last adds to an old class.
    first = {"insults": insults, "transfer": intents["transfer"]}
    new = [("spam", sms["spam"]), ("flights", intents["book_flight"]), ("sport", news["Sports"])]
    galleries = {
        "few": (first, [*new, ("transfer", intents["pay_bill"])]),
        "starter": ({"harassment": insults}, [*new[1:], ("spam", intents["pay_bill"])]),
    }
    embedder = CachedEmbedder(Settings())
    with installation() as holue, holue.redis() as redis:
        store = Store(redis)
        for name, (classes, edits) in galleries.items():
            gallery = GalleryEdits(store, lambda: embedder, name).create({"starter": name != "few"})
            editor, scorer = Editor(gallery, embedder), Scorer(Settings(galleries=[name]), store)
            rows = [Row(text, label) for label in classes for text in classes[label][:EXAMPLES]]
            editor.edit(lambda old, r=rows: old.background(map(Row, background)).add(r), "all")
            others = [text for each in classes.values() for text in each[EXAMPLES:][:TESTED]]
            for label, texts in edits:
                panels = texts[EXAMPLES:][:TESTED], others, ordinary
                print(f"{name}, {label}\n  before: {rates(scorer, label, *panels)}")
                started = time.process_time()
                editor.add([Row(text, label) for text in texts[:EXAMPLES]], {}, "add", force=True)
                seconds = time.process_time() - started
                assert gallery.manifest().provisional
                print(f"  quick:  {rates(scorer, label, *panels)}, in {seconds:.2f} s of CPU")
                editor.complete()
                print(f"  whole:  {rates(scorer, label, *panels)}", flush=True)


def rates(
    scorer: Scorer, label: str, own: list[str], others: list[str], ordinary: list[str]
) -> str:
    scorer.watcher.refresh()

    def labels(texts: list[str]) -> list[str | None]:
        items = [Item("0" * 32, "", datetime.now(UTC), [text]) for text in texts]
        return [decision.matches[0].label for decision in scorer.decide(items)]

    recall = fmean(found == label for found in labels(own))
    kept, alarms = (fmean(map(bool, labels(texts))) for texts in (others, ordinary))
    return f"recall {recall:.2f}, of the first classes {kept:.2f}, FPIR {alarms:.4f}"


if __name__ == "__main__":
    main()
