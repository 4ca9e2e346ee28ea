"""Fits a gallery at each FPIR, and tries every method of uncertainty on the same decisions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from more_itertools import chunked
from torch import Tensor

from holue.evaluation.impact import Treatment
from holue.evaluation.metrics import Results
from holue.evaluation.protocols import Probe
from holue_gallery.editing.build import Embedder, EncodedText, fold_models, prepare, read_probes
from holue_gallery.fit.config import FitConfig
from holue_gallery.fit.whole import fit
from holue_gallery.model.matcher import Matched
from holue_gallery.model.model import ClassActions, Model, Outcomes
from holue_gallery.policy import Policy
from holue_gallery.probes import Probes

OURS, PAPER = "holue", "HolUE (paper)"
AT_ONCE = 2048  # probes
Threshold = Literal["beforehand", "on the test"]


class Run(NamedTuple):
    target: float
    threshold: Threshold
    results: Results
    doubts: dict[str, np.ndarray]  # by method; higher is less sure
    probabilities: dict[str, np.ndarray]  # the doubts that claim to be one
    given: list[str | None]  # the label that each probe got


class TestSet:
    """Probes, encoded for a gallery, in pieces of bounded size."""

    def __init__(self, probes: Sequence[Probe], policy: Policy, embedder: Embedder) -> None:
        numbers = {label: number for number, label in enumerate([None, *policy.live])}
        self.truth = torch.tensor([numbers[probe.label] for probe in probes])
        self.actions, d = ClassActions.of(policy, policy.live), embedder.dimension(policy.view)
        self.pieces: list[tuple[Probes, Tensor | None]] = []
        packed = embedder.embed([text for probe in probes for text in probe.texts], policy.view)
        for some in chunked(probes, AT_ONCE):
            sizes = torch.tensor([len(probe.texts) for probe in some])
            texts = read_probes(policy, [next(packed) for _ in range(int(sizes.sum()))], d)
            plain = (embedder.plain(text) for probe in some for text in probe.texts)
            if policy.reads_words:
                texts = replace(texts, ngrams=embedder.ngrams([*plain]))
            elif policy.reads_vocabulary:
                texts = texts.with_words([*plain])
            items = texts.regroup(torch.repeat_interleave(sizes), len(sizes))
            self.pieces.append(items.averaged() if policy.kind == "author" else (items, None))

    def decide(self, model: Model) -> dict[str, Tensor]:
        found = [
            _columns(*model.decide(probes, self.actions, size)) for probes, size in self.pieces
        ]
        return {name: torch.cat([each[name] for each in found]) for name in found[0]}

    def results(self, outcome: Tensor) -> Results:
        error = self.actions.differ(outcome, self.truth)
        return Results((self.truth > 0).numpy(), (outcome > 0).numpy(), error.numpy())


class Refitting:
    """Nothing is fitted on the probes but, in the second trial of each FPIR, the threshold."""

    def __init__(
        self,
        policy: Policy,
        texts: Sequence[EncodedText],
        probes: Sequence[Probe],
        embedder: Embedder,
    ) -> None:
        data = prepare(policy, policy.live, texts, embedder, FitConfig()).data
        self._policy, self._models = policy, fold_models(data, policy, embedder, FitConfig())
        self._test = TestSet(probes, policy, embedder)

    def handling(self, target: float) -> Treatment:
        found = self._test.decide(self._model(fpir=target))
        return Treatment(*(found[name].numpy() for name in ("outcome", "severity", "review")))

    def trials(self, targets: Sequence[float], unknown_share: float) -> Iterator[Run]:
        for target in targets:
            ours, paper = (
                self._model(fpir=target, share_setting=unknown_share, fuser=fuser)
                for fuser in ("full", "kl")
            )
            found = self._test.decide(ours)
            yield self._trial(target, "beforehand", found, paper)
            if len(unknown := found["margin"][self._test.truth == 0]):
                shift = float(unknown.quantile(1 - target))
                found = self._test.decide(_raised(ours, shift))
                yield self._trial(target, "on the test", found, _raised(paper, shift))

    def _model(self, **settings: Any) -> Model:
        return fit(self._models, self._policy.model_copy(update=settings)).model

    def _trial(self, target: float, how: Threshold, found: dict[str, Tensor], paper: Model) -> Run:
        probabilities = {PAPER: self._test.decide(paper)["p_error"], OURS: found["p_error"]}
        doubts = {name: found[name] for name in ("AccScr", "SCF", "GalUE")} | probabilities
        labels = [None, *self._policy.live]
        return Run(
            target,
            how,
            self._test.results(found["outcome"]),
            {name: doubt.numpy() for name, doubt in doubts.items()},
            {name: doubt.numpy() for name, doubt in probabilities.items()},
            [labels[outcome] for outcome in found["outcome"].tolist()],
        )


def _raised(model: Model, shift: float) -> Model:
    raised = replace(model.matcher, thresholds=model.matcher.thresholds + shift)
    return replace(model, matcher=raised)


def _columns(seen: Matched, outcomes: Outcomes) -> dict[str, Tensor]:
    # What the largest posterior leaves, summed from the others where it would round to nothing.
    unknown, best = seen.scores.unknown, seen.scores.posteriors[:, 0]
    others = seen.scores.posteriors[:, 1:].sum(1) + torch.minimum(unknown, best)
    return {
        "outcome": outcomes.outcome,
        "severity": outcomes.severity,
        "review": outcomes.review,
        "p_error": outcomes.p_error,
        "margin": seen.features["margin"],
        "AccScr": -seen.features["margin"].abs(),
        "SCF": -seen.kappa,
        "GalUE": torch.where(others < 1e-5, others, 1 - torch.maximum(unknown, best)),
    }
