"""Word evidence: its n-grams, its regression, and what it does to decisions."""

import random

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit

from galleries import HARMLESS, SCAM, filler
from holue_gallery.contents import Row
from holue_gallery.editing.editor import Editor
from holue_gallery.fit.config import FitConfig
from holue_gallery.ngram_regression import (
    BIAS_VARIANCE,
    NgramRegression,
    Problems,
    places_of,
    prior_variance,
    solve,
)
from holue_gallery.policy import Policy
from holue_gallery.probes import Probes
from holue_gallery.storage.snapshot import load_snapshot
from holue_gallery.words.ngrams import Ngrams
from holue_gallery.words.splitting import SplitTexts
from worlds import Synthetic, rows, texts


def whole(*plain):
    words = SplitTexts(plain)
    return Ngrams.of(words, words.starts[:-1], words.starts[1:])


def cells(ngrams, row):
    found = (ngrams.stretches.matrix[[row]] @ ngrams.terms.matrix).tocoo()
    return dict(zip(found.col.tolist(), found.data.round(5).tolist(), strict=True))


def unrepeated(characters):
    words = filler(20_000).split()
    return " ".join(random.Random(0).choices(words, k=characters))[:characters]


def worded(word, count, first=0):
    """Their vectors are those of ordinary texts: only a word gives them away."""
    return [
        f"{text[:16]} {word or text[-6:][::-1]}{'s' * (n % 3)} {text[16:]}"
        for n, text in enumerate(texts("", count, first))
    ]


def test_a_texts_ngrams_do_not_depend_on_its_batch():
    batch = ["Win £500 NOW!", "", "İstanbul 你好 win", "a", "now now now"]
    assert [cells(whole(*batch), row) for row in range(5)] == [cells(whole(t), 0) for t in batch]
    assert cells(whole("win £500"), 0) == cells(whole("win £972"), 0) != cells(whole("£500 win"), 0)


def test_each_probe_reads_the_words_that_it_covers(embedder):
    long, encoder = (
        filler(1200) + "unquestionably antidisestablishmentarian " + filler(300, 1),
        embedder._encoder(),
    )
    encoded = encoder.encode([[HARMLESS], ["", SCAM, long], [""]])
    ngrams = encoded.with_ngrams.ngrams
    for row in range(2, len(encoded.probes.owner) - 1):
        _, start, end = encoded.place(row)
        plain = f" {encoded.plain[1][2]} "
        covered = plain[plain.rindex(" ", 0, start + 1) + 1 : plain.index(" ", end + 1)]
        assert cells(ngrams, row) == cells(whole(covered), 0)
    stored = embedder.ngrams([HARMLESS, SCAM, encoded.plain[1][2], ""])
    assert all(cells(stored, row) == cells(ngrams, row) for row in range(len(ngrams.covered.first)))


def test_a_regression_scores_as_its_fit_reads():
    ngrams, rng = whole(SCAM, "", HARMLESS, "win win win"), np.random.default_rng(0)
    buckets = np.unique(ngrams.terms.columns.values)[::2]
    weights = rng.normal(size=(3, len(buckets) + 1)).astype(np.float32).T
    regression = NgramRegression(buckets, weights, np.float32([1, 2, 3]))
    known = ngrams.within(places_of(buckets), len(weights))
    known.unweighted()  # it must leave the cells that it shares with `ngrams` as they are
    found = regression.score(Probes(torch.zeros(4, 1), *[torch.zeros(4)] * 3, 4, ngrams))
    np.testing.assert_allclose(found, known.by_row(weights) + regression.bias, atol=1e-5)


def test_the_regression_reaches_the_optimum():
    rng = random.Random(0)
    plain = [" ".join(rng.choices("abcdefgh"[: 6 + 2 * (n < 20)], k=4)) for n in range(60)]
    ngrams, positive = whole(*plain), np.arange(60) < 20
    buckets = np.unique(ngrams.terms.columns.values)
    ngrams = ngrams.within(places_of(buckets), len(buckets) + 1)
    target, cost = positive[:, None].astype(np.float32), np.where(positive, 7, 4).astype(np.float32)
    offset = np.linspace(-12, 3, 60, dtype=np.float32)  # far from the truth, where the loss is flat
    problems = Problems(target, cost[:, None], offset[:, None], target, 1 - target)
    weights, bias = solve(ngrams, problems, steps=150)
    spread = np.append(prior_variance(ngrams.unweighted(), problems), BIAS_VARIANCE) ** 0.5
    inputs = np.column_stack([ngrams.by_row(np.eye(len(buckets) + 1)), np.ones(60)]) * spread

    def loss(w):
        odds = offset + inputs @ w
        misfit = cost @ (np.logaddexp(0, odds) - positive * odds)
        return misfit + w @ w / 2, inputs.T @ (cost * (expit(odds) - positive)) + w

    best = minimize(loss, np.zeros(inputs.shape[1]), jac=True, tol=1e-9).x
    assert (ngrams.by_row(weights) + bias)[:, 0] == pytest.approx(inputs @ best, abs=0.05)


def test_words_catch_what_vectors_cannot_at_the_target_rate(store):
    gallery, world = store.create("words", Policy(fpir=0.05, unknown_share=0.5)), Synthetic()
    examples = [
        Row(text, word)
        for word in ("viagra", "casino")
        for text in worded(word, 60, len(word) * ord(word[0]) * 100)
    ]
    editor = Editor(gallery, world)
    report = editor.edit(
        lambda old: old.background(map(Row, worded(None, 2000))).add(examples), "all"
    ).after
    snapshot = load_snapshot(gallery, "synthetic")
    assert report.classes["casino"].evidence == ["prototypes", "words"]
    for word in "viagra", "casino":
        assert world.judge(snapshot, worded(word, 200, 10_000))[0].count(word) > 180
    labels, _ = world.judge(snapshot, worded(None, 4000, 20_000))
    assert 0.02 < sum(map(bool, labels)) / 4000 < 0.065

    Editor(gallery, world, FitConfig(stacker={"max_classes": 0})).edit(lambda old: old, "fit")
    without = load_snapshot(gallery, "synthetic")
    assert (
        without.live.model.matcher.stacker is None
        and "evidence/words" not in without.manifest.parts
    )
    assert sum(map(bool, world.judge(without, worded("casino", 200, 10_000))[0])) < 30


def test_a_quick_fit_joins_a_gallery_that_reads_words(store):
    gallery, world = store.create("large", Policy(fpir=0.05)), Synthetic()
    editor = Editor(gallery, world, FitConfig(quick={"min_texts": 1000}))
    examples = rows([f"c{n}" for n in range(40)], 10) + [
        Row(t, "casino") for t in worded("casino", 200, 5000)
    ]
    first = editor.edit(lambda old: old.background(map(Row, texts("", 1500))).add(examples), "all")
    assert [name for name, c in first.after.classes.items() if "words" in c.evidence] == ["casino"]
    assert "added/0/model" in editor.add(rows(["new"], 15), {}, "add").published.parts
    snapshot = load_snapshot(gallery, "synthetic")
    assert world.judge(snapshot, texts("new", 100, 100))[0].count("new") > 85
    assert world.judge(snapshot, worded("casino", 100, 9000))[0].count("casino") > 85
    grown = editor.add([Row(text, "casino") for text in worded("poker", 40, 7000)], {}, "add")
    assert "added/1/model" in grown.published.parts
    editor.edit(lambda old: old, "fit")
    assert (
        world.judge(load_snapshot(gallery, "synthetic"), worded("poker", 100, 9000))[0].count(
            "casino"
        )
        > 85
    )


def test_a_long_text_counts_as_so_many_ordinary_ones(abuse, embedder):
    """Ordinary texts' best score rises by their tail's scale for each factor of e in number.
    Past eight times the usual length the threshold levels off, or filler would hide anything."""
    matcher = load_snapshot(abuse.gallery, embedder.fingerprint).live.model.matcher
    decisions = abuse.decide(*(unrepeated(size) for size in (300, 1500, 4000, 12_000)))
    short, long, longer, longest = (each.matches[0].threshold for each in decisions)
    assert long - short > matcher.null.scale * np.log(3) > abs(longest - longer)
