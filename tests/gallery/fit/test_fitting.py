"""The statistics, on synthetic vectors whose truth is known and plentiful."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from holue_gallery.contents import Entry
from holue_gallery.fit.config import FitConfig
from holue_gallery.fit.data import arrange
from holue_gallery.fit.estimates import estimate
from holue_gallery.fit.fold_models import fit_fold_models
from holue_gallery.fit.kappa import fit_kappa_head
from holue_gallery.fit.whole import fit
from holue_gallery.model.model import ClassActions
from holue_gallery.policy import ClassPolicy, Policy
from holue_gallery.probes import Probes
from holue_kernels import vmf

D = 96
CONFIG = FitConfig()


class World:
    """Every text shares one direction and has uneven noise, as a backbone's vectors do."""

    def __init__(self, classes, pull, seed=0):
        torch.manual_seed(seed)
        self.common, self.noise = torch.randn(D), torch.logspace(0, -0.5, D)
        self.centres = torch.cat([pull * normalize(torch.randn(classes, D)), torch.zeros(1, D)])
        self.names = [f"c{number:03}" for number in range(classes)]

    def draw(self, labels, windows=1):
        owner = torch.arange(len(labels)).repeat_interleave(windows)
        noise = torch.randn(len(owner), D) * self.noise
        vectors = normalize(self.common + self.centres[labels][owner] + noise)
        return Probes(vectors, torch.full_like(owner, 20 // windows), owner < 0, owner, len(labels))

    def fit(self, shots, background, fpir, hidden=0, among=0, config=CONFIG):
        told = [n for n in range(len(self.names)) for _ in range(shots)] + [-1] * background
        real = told[: len(told) - hidden] + [among] * hidden
        entries = [Entry(self.names[n] if n >= 0 else None) for n in told]
        self.data = arrange(self.draw(real), entries, self.names, np.arange(len(told)), config.data)
        classes = dict.fromkeys(self.names, ClassPolicy())
        self.policy = Policy(fpir=fpir, unknown_share=0.7, review_on="class", classes=classes)
        self.fitted = fit(fit_fold_models(self.data, self.policy, config), self.policy)
        return self

    def judge(self, labels, windows=1):
        model = self.fitted.model
        seen = model.matcher.match(self.draw(labels, windows))
        actions = ClassActions.of(self.policy, self.names)
        return model.judge(seen.scores, seen.features, seen.tokens, actions)

    def accepts(self, label, windows=1):
        return float((self.judge([label] * 10_000, windows).outcome > 0).float().mean())


@pytest.mark.parametrize("classes", [1, 10, 80])
def test_the_false_alarm_rate_is_the_target_at_every_size(classes):
    assert World(classes, 2.2).fit(15, 3000, 0.05).accepts(-1) == pytest.approx(0.05, abs=0.015)


def test_more_windows_buy_no_more_false_alarms():
    assert 0.01 < World(5, 2.2).fit(15, 3000, 0.05).accepts(-1, windows=8) < 0.07


def test_p_error_is_the_rate_of_errors():
    world = World(10, 2.0).fit(30, 2000, 0.05)
    truth = torch.where(torch.rand(20_000) < 0.7, -1, torch.randint(10, (20_000,)))
    found = world.judge(truth)
    wrong = (found.outcome != truth + 1).float()
    tenths = found.p_error.argsort().view(10, -1)
    assert (found.p_error - wrong)[tenths].mean(1).abs().mean() < 0.03
    assert wrong[tenths[-1]].mean() > 3 * wrong.mean() > 0.15


def test_each_candidates_probability_is_how_often_it_is_right():
    world = World(10, 1.8).fit(40, 2000, 0.05)
    truth = torch.where(torch.rand(20_000) < 0.7, -1, torch.randint(10, (20_000,)))
    seen, found = world.fitted.model.decide(
        world.draw(truth), ClassActions.of(world.policy, world.names)
    )
    for rank, tolerance in (0, 0.03), (1, 0.01):
        chance, right = found.probabilities[:, rank], seen.scores.classes[:, rank] == truth
        gaps = (chance - right.float())[chance.argsort().view(10, -1)].mean(1)
        assert gaps.abs().mean() < tolerance
        assert chance[right].mean() > 3 * chance[~right].mean()


def test_a_related_topic_is_not_taken_for_contamination():
    world = World(2, 3.5)
    world.centres[1], world.names = 0.8 * world.centres[0] + 0.9 * world.centres[1], world.names[:1]
    assert world.fit(40, 2000, 0.01, 60, among=1).fitted.models.set_aside.sum() == 0
    assert world.accepts(1) > 0.2  # they score as members do
    assert world.fit(40, 2000, 0.01, 60, among=0).fitted.models.set_aside.sum() > 40


def test_the_report_predicts_recall():
    world = World(3, 2.0).fit(100, 2000, 0.05)
    report = estimate(world.fitted, world.policy)
    recall = float((world.judge([0] * 5000).outcome == 1).float().mean())
    assert 0.5 < recall < 0.95
    assert report.classes["c000"].recall == pytest.approx(recall, abs=0.1)


def test_hidden_examples_are_set_aside_and_a_clean_background_is_not():
    clean, dirty = (World(1, 3.0).fit(20, 2000, 0.01, hidden) for hidden in (0, 80))
    assert clean.fitted.models.set_aside.sum() <= 2
    assert dirty.fitted.models.set_aside[-80:].sum() > 55
    assert dirty.accepts(0) > clean.accepts(0) - 0.1 > 0.7
    assert dirty.accepts(-1) < 0.015


def test_less_is_set_aside_where_a_class_overlaps_ordinary_traffic():
    bold = CONFIG.model_copy(
        update={"contamination": CONFIG.contamination.model_copy(update={"caution": 0})}
    )

    def fitted(pull, config):
        return World(1, pull).fit(20, 2000, 0.01, 80, config=config)

    def spared(pull):
        fewer, more = (fitted(pull, each).fitted.models.set_aside.sum() for each in (CONFIG, bold))
        return 1 - fewer / more

    assert spared(5.0) < 0.05 < spared(2.6) < spared(2.3)
    assert fitted(2.6, CONFIG).accepts(-1) < 0.01 < fitted(2.6, bold).accepts(-1)


def test_the_kappa_head_finds_the_concentration():
    torch.manual_seed(0)
    inputs = torch.stack([torch.randn(3000), torch.ones(3000)], 1)
    cosines = vmf.mean_cosine((inputs @ torch.tensor([0.5, 5.5])).exp(), 384)
    head = fit_kappa_head(
        inputs, cosines + 0.03 * torch.randn(3000), torch.ones(3000), 384, CONFIG.kappa
    )
    assert head.tolist() == pytest.approx([0.5, 5.5], abs=0.02)


def test_strangers_are_foreseen_and_doubted():
    def meet_strangers(config=CONFIG):
        world = World(40, 2.5)
        world.centres[:-1] += 2 * normalize(torch.randn(1, D))  # a field that the background lacks
        world.names = world.names[:20]
        found = world.fit(20, 1000, 0.05, config=config).judge(list(range(20, 40)) * 100)
        report = estimate(world.fitted, world.policy)
        return report, found.outcome > 0, found.p_error

    report, accepted, p_error = meet_strangers()
    # It runs low: the prototypes that remain have been moved away from the class left out.
    assert 0.8 < report.stranger_fpir / float(accepted.float().mean()) < 1.1
    assert report.stranger_fpir > 5 * report.estimated_fpir
    trusting = FitConfig(fuser={"stranger_share": 0})
    assert p_error[accepted].mean() > meet_strangers(trusting)[2][accepted].mean() + 0.05
