"""The quick fit: places a few classes in a model that otherwise stays as it is."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.fit.config import FitConfig
from holue_gallery.fit.data import Data
from holue_gallery.fit.folds import to_siblings
from holue_gallery.fit.geometry import SharpeningConfig, sharpened
from holue_gallery.fit.limits import Floors, Limits, class_floors, class_limits
from holue_gallery.fit.sample import CalibrationSample
from holue_gallery.fit.thresholds import HIGHEST, exceeded_by
from holue_gallery.fit.whole import Fit
from holue_gallery.model.increments import Increment
from holue_gallery.policy import Policy
from holue_gallery.probes import Probes
from holue_gallery.report import ClassReport, Report
from holue_gallery.space.prototypes import Space
from holue_gallery.tensors import evenly

NEAREST = 200  # of the sampled windows, for each class: those that it is sharpened against


class Earlier(NamedTuple):
    """The gallery so far."""

    sample: CalibrationSample
    probes: Probes  # of the sample's texts
    space: Space
    rivals: Tensor | None  # the other classes' prototypes; None if there are too many to read


def take_sample(fit: Fit, report: Report, ids: Sequence[str]) -> CalibrationSample | None:
    """None for a small gallery, which every edit fits whole."""
    data, config, matcher = fit.models.data, fit.models.config.quick, fit.model.matcher
    texts = int(data.examples.sum() + (~data.is_example & ~data.packaged).sum())
    if texts < config.min_texts:
        return None
    sides = fit.models.ordinary, fit.tested
    rows = torch.cat([evenly(side.nonzero()[:, 0], config.sampled) for side in sides])
    # A cohort's scores depend on every class, and the default background calibrates none.
    if matcher.cohort or fit.models.default_background:
        rows = rows[:0]

    def names(numbers: Tensor) -> list[str | None]:
        return [data.labels[number] if number >= 0 else None for number in numbers[rows].tolist()]

    trials = fit.held_out
    named = names(trials.best.masked_fill(trials.margin < 0, -1))
    seen = set(named)
    tried = {name: c for name, c in report.classes.items() if c.recall is not None or name in seen}
    stacked = matcher.stacker.is_stacked.nonzero()[:, 0].tolist() if matcher.stacker else []
    return CalibrationSample(
        ids=[ids[row] for row in rows.tolist()],
        truth=names(data.label),
        named=named,
        score=trials.scores.cosines[rows, 0].tolist(),
        report=report.model_copy(update={"classes": tried}),
        null=matcher.null,
        block_margin=float((fit.model.block_thresholds - matcher.thresholds).median()),
        stacked=[data.labels[number] for number in stacked],
        room=round(config.growth * texts),
    )


def extend(
    old: Earlier, new: Data, policy: Policy, config: FitConfig, moved: Collection[str]
) -> tuple[Increment, CalibrationSample]:
    """The new classes' rows, and the sample as it is with them.

    Their threshold is the shared one, or higher if they would add too many false alarms. No other
    class's changes. `moved` has the ids of texts that may have left the background.
    """
    sample, probes = old.sample, old.probes
    placing = _Placing(old, new, config.sharpening if _sharpens(old, policy, config) else None)
    own, cosines = placing.out_of_fold()
    floors = class_floors(new, own, config.limits, policy.head)
    shift = sample.null.shift(probes)[:, None]

    replaced = set(new.labels) - set(sample.stacked)
    kept = [None if name in replaced else name for name in sample.named]
    is_free = torch.tensor([name is None for name in kept])
    ordinary = torch.tensor([truth is None for truth in sample.truth])
    ordinary &= torch.tensor([key not in moved for key in sample.ids])
    ordinary &= ~_are_variants(probes, cosines, floors)
    before = torch.tensor([name is not None for name in sample.named])
    freed = float((before & is_free)[ordinary].float().mean())

    usable = (cosines.masked_fill(cosines < floors.lowest, 0) - shift).amax(1)
    best = usable[probes.best(usable)].masked_fill(~is_free, 0)
    allowed = freed + config.quick.alarms * policy.fpir
    threshold = exceeded_by(best[ordinary], allowed)
    threshold = min(max(threshold, sample.report.threshold), HIGHEST)
    limits = class_limits(new, floors, threshold, sample.block_margin, config.limits)

    # Of the classes that accept a text, the nearest takes it.
    accepted = cosines.masked_fill(cosines < limits.thresholds + shift, -torch.inf)
    score, number = accepted[probes.best(accepted.amax(1))].max(1)
    old_score = torch.tensor(sample.score)
    takes = score.isfinite() & (is_free | (score > old_score))
    outcomes = zip(kept, number.tolist(), takes.tolist(), strict=True)
    added_alarms = float((takes & is_free)[ordinary].float().mean()) - freed
    later = sample.model_copy(
        update={
            "named": [new.labels[n] if taken else name for name, n, taken in outcomes],
            "score": torch.where(takes, score, old_score).tolist(),
            "added_alarms": sample.added_alarms + added_alarms,
        }
    )
    reports = _reports(new, own, placing.rival, limits, sample, config)
    later.report = sample.report.model_copy(
        update={
            "classes": _shifted(sample.report.classes | reports, sample, later, replaced),
            "estimated_fpir": max(sample.report.estimated_fpir + added_alarms, 0),
        }
    )
    return placing.increment(limits), later


def _sharpens(old: Earlier, policy: Policy, config: FitConfig) -> bool:
    """Among few classes, the shared threshold is one of stacked scores, far too low to aim at."""
    if old.rivals is None or (policy.kind, policy.head) != ("topic", "whitening"):
        return False
    return len(old.rivals) - len(old.sample.stacked) > config.stacker.max_classes


class _Placing:
    """Makes the new classes' prototypes."""

    def __init__(self, old: Earlier, new: Data, sharpening: SharpeningConfig | None) -> None:
        self._old, self._new, self._sharpening = old, new, sharpening
        self._mu = old.space.project(new.vectors)[0]
        self._sampled = old.space.project(old.probes.vectors)[0]
        foreign = torch.tensor([truth not in new.labels for truth in old.sample.truth])
        self._opposed = ~old.probes.is_span & foreign[old.probes.owner]
        self.rival = self._mu.new_full((len(self._mu),), -1)  # each example's best other cosine
        if old.rivals is not None and len(old.rivals):
            self.rival = (self._mu @ old.rivals.T).amax(1)

    def out_of_fold(self) -> tuple[Tensor, Tensor]:
        """Each example's cosine to its class, and each sampled probe's to each class."""
        new, mu, owner = self._new, self._mu, self._old.probes.owner
        own = torch.full_like(new.weight, torch.nan)
        cosines = torch.zeros(len(owner), new.classes)
        for fold in range(new.folds):
            held, away = new.fold == fold, owner % new.folds == fold
            without = self._prototypes(new.weight * ~held, ~away)
            own[held] = (mu * without[new.label])[held].sum(1)
            cosines[away] = self._sampled[away] @ self._prototypes(new.weight, ~away).T
        variants = to_siblings(new, mu, new.weight, new.is_example)
        own = torch.where((new.distinct > 1)[new.label], own, variants)
        return own.masked_fill(new.tuned, torch.nan), cosines

    def increment(self, limits: Limits) -> Increment:
        new, rows = self._new, torch.arange(len(self._mu))
        groups = new.group.unique(return_inverse=True)[1]
        distinct = groups.new_zeros(int(groups.max()) + 1).scatter_(0, groups, rows)
        return Increment(
            prototypes=self._prototypes(new.weight, torch.ones_like(self._opposed)),
            thresholds=limits.thresholds,
            block_thresholds=limits.block_thresholds,
            block_tokens=limits.block_tokens,
            thin=limits.thin,
            examples=self._mu[distinct],
            labels=new.label[distinct],
        )

    def _prototypes(self, weight: Tensor, seen: Tensor) -> Tensor:
        """From examples of these weights, and the sampled probes that are `seen`."""
        new, sample = self._new, self._old.sample
        means = normalize(new.per_class(self._mu * weight[:, None]))
        if not self._sharpening:
            return means
        windows = (self._opposed & seen).nonzero()[:, 0]
        closeness = (self._sampled @ means.T).amax(1)[windows]
        nearest = windows[closeness.topk(min(len(windows), NEAREST * len(means))).indices]
        return sharpened(
            means,
            torch.cat([self._mu, self._sampled[nearest]]),
            torch.cat([new.label, torch.full_like(nearest, -1)]),
            torch.cat([weight, torch.ones(len(nearest))]),
            sample.report.threshold,
            self._sharpening,
            torch.cat([self.rival, torch.tensor(sample.score)[self._old.probes.owner[nearest]]]),
        )


def _are_variants(probes: Probes, cosines: Tensor, floors: Floors) -> Tensor:
    """The sampled texts that score as a tight class's own examples do, and so are not ordinary."""
    alike = ((floors.lowest > -1) & (cosines >= floors.usual)).any(1)
    return probes.total(alike.float()) > 0


def _reports(
    new: Data,
    own: Tensor,
    rival: Tensor,
    limits: Limits,
    sample: CalibrationSample,
    config: FitConfig,
) -> dict[str, ClassReport]:
    """Of the new classes, with the false alarms that they had. A stacked class keeps its rates."""
    tested = own.isfinite() & (limits.campaigns | (new.distinct > 1))[new.label]
    matched = tested & (own >= limits.thresholds[new.label])
    caught = matched & (own >= rival)
    trials, matches, hits = (
        new.per_class(new.weight * rows).tolist() for rows in (tested, matched, caught)
    )
    reports = {}
    for n, name in enumerate(new.labels):
        earlier = sample.report.classes.get(name)
        if name in sample.stacked:
            continue
        reports[name] = ClassReport(
            examples=int(new.examples[n]),
            distinct=int(new.distinct[n]),
            thin=int(new.distinct[n]) < config.limits.min_distinct,
            campaign=bool(limits.campaigns[n]),
            threshold=float(limits.thresholds[n]),
            block_threshold=float(limits.block_thresholds[n]),
            recall=hits[n] / trials[n] if trials[n] else None,
            missed=1 - matches[n] / trials[n] if trials[n] else 0,
            false_alarms=earlier.false_alarms if earlier else 0,
            taken_by=None,
            taken=0,
        )
    return reports


def _shifted(
    classes: dict[str, ClassReport],
    before: CalibrationSample,
    after: CalibrationSample,
    replaced: Collection[str],
) -> dict[str, ClassReport]:
    """Each class's estimates, changed by as much as the sampled texts' outcomes did."""
    old, new = (Counter(zip(each.truth, each.named, strict=True)) for each in (before, after))
    sizes = Counter(before.truth)
    gains = reversed((new - old).most_common())
    taken = {truth: (given, count) for (truth, given), count in gains if given not in (truth, None)}

    def change(truth: str | None, named: str | None) -> float:
        return (new[truth, named] - old[truth, named]) / sizes[truth]

    def shifted(name: str, each: ClassReport) -> ClassReport:
        changed = each.model_copy()
        changed.false_alarms = max(each.false_alarms + change(None, name), 0)
        if each.recall is None or not sizes[name] or name in replaced:
            return changed
        changed.recall = min(max(each.recall + change(name, name), 0), 1)
        changed.missed = min(max(each.missed + change(name, None), 0), 1)
        if name in taken and taken[name][1] / sizes[name] > each.taken:
            changed.taken_by, changed.taken = taken[name][0], taken[name][1] / sizes[name]
        return changed

    return {name: shifted(name, each) for name, each in classes.items()}
