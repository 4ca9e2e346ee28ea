"""The stacker and its kinds of evidence, on synthetic texts."""

import re
import sys

import pytest

from holue_gallery import evidence
from holue_gallery.contents import Row, text_id
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import HolueError
from holue_gallery.policy import Policy
from holue_gallery.storage.snapshot import load_snapshot
from worlds import Synthetic, rows, texts

NEW_KIND = """
import torch

from holue_gallery.evidence.kind import Evidence


class Mirrors(Evidence):
    names = [*(f"letter {n}" for n in range(40)), "mirrored"]

    def columns(self, probes):
        table = [[*map(ord, t.ljust(40)[:40]), t[:3] == t[:-4:-1]] for t in probes.texts]
        return torch.tensor(table, dtype=torch.float, device=probes.vectors.device)
"""


@pytest.fixture
def new_kind(tmp_path, monkeypatch):
    (file := tmp_path / "mirrors.py").write_text(NEW_KIND)
    monkeypatch.setattr(evidence, "__path__", [*evidence.__path__, str(tmp_path)])
    evidence.kinds.cache_clear()
    yield file
    sys.modules.pop(f"{evidence.__name__}.mirrors", None)
    evidence.kinds.cache_clear()


def mirrored(count, first):
    """Neither their vectors nor their n-grams tell them from ordinary texts."""
    return [text + text[3:0:-1] for text in texts("", count, first)]


def fitted(store, examples, world, **policy):
    gallery = store.create("g", Policy(fpir=0.02, **policy))
    background = [Row(text + "xyz") for text in texts("", 1500)]
    edit = Editor(gallery, world).edit(lambda old: old.background(background).add(examples), "all")
    return gallery, edit.after


def test_one_new_file_is_weighed_stored_and_served_whatever_its_width(store, new_kind):
    world = Synthetic()
    gallery, report = fitted(store, [Row(t, "mirror") for t in mirrored(150, 5000)], world)
    assert "mirrors" in report.classes["mirror"].evidence
    snapshot = load_snapshot(gallery, "synthetic")
    assert snapshot.live.model.matcher.stacker.names.index("mirrors.mirrored") > 32
    assert world.judge(snapshot, mirrored(100, 9000))[0].count("mirror") > 90

    new_kind.unlink()
    evidence.kinds.cache_clear()
    with pytest.raises(HolueError, match=r"evidence that this holue lacks \(mirrors\)"):
        load_snapshot(gallery, "synthetic")


def test_a_stacked_class_keeps_its_recall_among_many_that_are_not(store):
    world, many = Synthetic(), rows([f"c{n}" for n in range(40)], 10)
    gallery, report = fitted(store, many + rows(["large"], 60), world)
    assert [name for name, each in report.classes.items() if "words" in each.evidence] == ["large"]
    labels, _ = world.judge(load_snapshot(gallery, "synthetic"), texts("large", 200, 100))
    assert labels.count("large") > 180


def test_topics_that_resemble_the_classes_and_were_never_seen_are_seldom_blocked(store):
    class Families(Synthetic):
        """The sources `fN-M` share the direction of `fN`."""

        def probes(self, some):
            own = super().probes(some)
            family = super().probes([re.sub(r"-\d", "", text) for text in some])
            is_member = [[float("-" in text)] for text in some]
            own.vectors.lerp_(family.vectors, own.vectors.new_tensor(is_member) / 2)
            return own

    world, gallery = Families(pull=1.2), store.create("g", Policy(fpir=0.1, unknown_share=0.3))
    examples = rows([f"f{n}-{m}" for n in range(10) for m in range(4)], 15)
    background = [Row(text) for text in texts("", 1000)]
    Editor(gallery, world).edit(
        lambda old: old.background(background).add(examples, action="block"), "all"
    )

    def fates(some):
        found = world.judge(load_snapshot(gallery, "synthetic"), some)[1]
        blocked = (found.severity == 2) & ~found.review
        return float((found.outcome > 0).float().mean()), float(blocked.float().mean())

    matched, blocked = fates([row.text for row in rows([f"f{n}-9" for n in range(10)], 50)])
    assert matched > 0.6 and blocked <= 0.03
    assert fates([row.text for row in rows(["f0-0", "f1-1"], 100, 100)])[1] > 0.5


def test_verdicts_of_another_kind_leave_a_class_its_own(store):
    world = Synthetic(pull=0.5)
    gallery, _ = fitted(store, rows("a", 20), world)

    def caught():
        return world.judge(load_snapshot(gallery, "synthetic"), texts("a", 300, 100))[0].count("a")

    before = caught()
    verdicts = [Row(text, "a") for text in texts("other", 60)]
    Editor(gallery, world).edit(lambda old: old.learn(verdicts), "learn", force=True)
    assert caught() > 0.95 * before > 150


def test_a_class_whose_examples_were_all_tuned_on_keeps_its_prior(store):
    world = Synthetic()
    world.tuned_on = frozenset(text_id(world.plain(row.text)) for row in rows("a", 40))
    gallery, _ = fitted(store, rows("ab", 40), world)
    labels, _ = world.judge(load_snapshot(gallery, "synthetic"), texts("a", 200, 100))
    assert labels.count("a") > 150


def test_one_more_example_in_a_large_gallery_does_not_make_its_class_doubtful(store):
    world, gallery = Synthetic(), store.create("g", Policy(fpir=0.02, unknown_share=0.5))
    editor, background = Editor(gallery, world), [*map(Row, texts("", 4000))]
    editor.edit(lambda old: old.background(background).add(rows("a", 30), action="block"), "all")

    def blocked():
        found = world.judge(load_snapshot(gallery, "synthetic"), texts("a", 200, 100))[1]
        return int(((found.severity == 2) & ~found.review).sum())

    before = blocked()
    assert editor.add(rows("a", 1, 50), {}, "add").published.provisional
    assert blocked() >= before - 4 > 150
