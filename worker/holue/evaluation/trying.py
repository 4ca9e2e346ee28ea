"""Fits a gallery at each FPIR, and tries every method of uncertainty on the same decisions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from holue.evaluation.metrics import Results
from holue.evaluation.protocols import Probe
from holue_gallery.calibration.config import FitConfig
from holue_gallery.calibration.fit import fit
from holue_gallery.editing.build import Embedder, Text, fold_models, prepare, read_probes
from holue_gallery.model.matcher import Matched
from holue_gallery.model.model import Model, Outcomes, Rules
from holue_gallery.policy import Policy
from holue_gallery.probes import Probes

OURS, PAPER = "holue", "HolUE (paper)"
AT_ONCE = 2048  # probes
Threshold = Literal["beforehand", "on the test"]


class Trial(NamedTuple):
    target: float
    threshold: Threshold
    results: Results
    doubts: dict[str, np.ndarray]  # by method; higher is less sure
    probabilities: dict[str, np.ndarray]  # the doubts that claim to be one
    given: list[str | None]  # the label that each probe got


class Test:
    """Probes, encoded for a gallery, in pieces of bounded size."""

    def __init__(self, probes: Sequence[Probe], policy: Policy, embedder: Embedder) -> None:
        numbers = {label: number for number, label in enumerate([None, *policy.live])}
        self.truth = torch.tensor([numbers[probe.label] for probe in probes])
        self.rules, d = Rules.of(policy, policy.live), embedder.dimension(policy.view)
        self.pieces: list[tuple[Probes, Tensor | None]] = []
        packed = embedder.embed([text for probe in probes for text in probe.texts], policy.view)
        for start in range(0, len(probes), AT_ONCE):
            some = probes[start : start + AT_ONCE]
            sizes = torch.tensor([len(probe.texts) for probe in some])
            texts = read_probes(policy, [next(packed) for _ in range(int(sizes.sum()))], d)
            if policy.reads_words:
                plain = [embedder.plain(text) for probe in some for text in probe.texts]
                texts = replace(texts, ngrams=embedder.ngrams(plain))
            items = texts.regroup(torch.repeat_interleave(sizes), len(sizes))
            self.pieces.append(items.averaged() if policy.kind == "author" else (items, None))

    def decide(self, model: Model) -> dict[str, Tensor]:
        found = [_columns(*model.decide(probes, self.rules, size)) for probes, size in self.pieces]
        return {name: torch.cat([each[name] for each in found]) for name in found[0]}

    def results(self, outcome: Tensor) -> Results:
        error = self.rules.differ(outcome, self.truth)
        return Results((self.truth > 0).numpy(), (outcome > 0).numpy(), error.numpy())


def try_gallery(
    policy: Policy,
    texts: Sequence[Text],
    probes: Sequence[Probe],
    embedder: Embedder,
    targets: Sequence[float],
) -> Iterator[Trial]:
    """Nothing is fitted on the probes but, in the second trial of each FPIR, the threshold."""
    labels = policy.live
    config = FitConfig()
    data = prepare(policy, labels, texts, embedder, config).data
    models = fold_models(data, policy, embedder, config)
    test = Test(probes, policy, embedder)

    def trial(target: float, how: Threshold, found: dict[str, Tensor], paper: Model) -> Trial:
        probabilities = {PAPER: test.decide(paper)["p_error"], OURS: found["p_error"]}
        doubts = {name: found[name] for name in ("AccScr", "SCF", "GalUE")} | probabilities
        return Trial(
            target,
            how,
            test.results(found["outcome"]),
            {name: doubt.numpy() for name, doubt in doubts.items()},
            {name: doubt.numpy() for name, doubt in probabilities.items()},
            [labels[outcome - 1] if outcome else None for outcome in found["outcome"].tolist()],
        )

    for target in targets:
        ours, paper = (
            fit(models, policy.model_copy(update={"fpir": target, "fuser": fuser})).model
            for fuser in ("full", "kl")
        )
        found = test.decide(ours)
        yield trial(target, "beforehand", found, paper)
        if len(unknown := found["margin"][test.truth == 0]):
            shift = float(unknown.quantile(1 - target))
            yield trial(
                target, "on the test", test.decide(_raised(ours, shift)), _raised(paper, shift)
            )


def _raised(model: Model, shift: float) -> Model:
    return replace(
        model, matcher=replace(model.matcher, thresholds=model.matcher.thresholds + shift)
    )


def _columns(seen: Matched, outcomes: Outcomes) -> dict[str, Tensor]:
    # What the largest posterior leaves, summed from the others where it would round to nothing.
    unknown, best = seen.scores.unknown, seen.scores.posteriors[:, 0]
    others = seen.scores.posteriors[:, 1:].sum(1) + torch.minimum(unknown, best)
    return {
        "outcome": outcomes.outcome,
        "p_error": outcomes.p_error,
        "margin": seen.features["margin"],
        "AccScr": -seen.features["margin"].abs(),
        "SCF": -seen.kappa,
        "GalUE": torch.where(others < 1e-5, others, 1 - torch.maximum(unknown, best)),
    }
