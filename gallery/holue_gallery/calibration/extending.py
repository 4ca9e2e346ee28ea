"""Fits a few classes into a space that stays as it is, and raises the threshold to make room."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.calibration.config import FitConfig
from holue_gallery.calibration.fit import Fit
from holue_gallery.calibration.folds import to_siblings
from holue_gallery.calibration.limits import class_floors, class_limits
from holue_gallery.calibration.sample import CalibrationSample
from holue_gallery.calibration.thresholds import exceeded_by
from holue_gallery.data import Data, evenly
from holue_gallery.model.increments import Increment
from holue_gallery.policy import Policy
from holue_gallery.probes import Probes
from holue_gallery.report import ClassReport, Report
from holue_gallery.space.prototypes import Space, sharpened


class Earlier(NamedTuple):
    """The gallery so far."""

    sample: CalibrationSample
    probes: Probes  # of the sample's texts
    space: Space
    prototypes: Tensor | None  # None if there are too many to read
    sharpen: bool
    config: FitConfig


def take_sample(fit: Fit, report: Report, ids: Sequence[str]) -> CalibrationSample | None:
    """None for a gallery that every edit fits whole: it is small, or its scores are by a cohort."""
    data, config, model = fit.models.data, fit.models.config.increments, fit.model
    ordinary, tested = fit.models.ordinary.nonzero()[:, 0], fit.tested.nonzero()[:, 0]
    small = (
        data.classes < config.min_classes or data.examples.sum() + len(ordinary) < config.min_texts
    )
    if small or fit.models.default_background or model.matcher.cohort:
        return None
    rows = torch.cat([evenly(ordinary, config.max_ordinary), evenly(tested, config.max_examples)])
    truth = [data.labels[label] if label >= 0 else None for label in data.label[rows].tolist()]
    best = [data.labels[label] for label in fit.held_out.best[rows].tolist()]
    seen = {*truth, *best}
    return CalibrationSample(
        ids=[ids[row] for row in rows.tolist()],
        truth=truth,
        best=best,
        margin=fit.held_out.margin[rows].tolist(),
        report=report.model_copy(
            update={"classes": {name: c for name, c in report.classes.items() if name in seen}}
        ),
        null=model.matcher.null,
        block_margin=float((model.block_thresholds - model.matcher.thresholds).median()),
        room=min(round(config.growth * data.classes), config.max_added),
        stacked=[name for name, each in report.classes.items() if len(each.evidence) > 1],
    )


def extend(old: Earlier, new: Data, policy: Policy) -> tuple[Increment, CalibrationSample] | None:
    """None if the classes need a whole fit."""
    sample, probes, config, names = old.sample, old.probes, old.config, new.labels
    margin, threshold, fpir = torch.tensor(sample.margin), sample.report.threshold, policy.fpir
    ordinary = torch.tensor([truth is None for truth in sample.truth])
    mu, tried = old.space.project(new.vectors)[0], old.space.project(probes.vectors)[0]
    foreign = torch.tensor([truth not in names for truth in sample.truth])
    rival = mu.new_full((len(mu),), -1)
    if old.prototypes is not None:
        rival = (mu @ old.prototypes.T).amax(1)

    def prototypes(weight: Tensor, seen: Tensor) -> Tensor:
        means = normalize(new.per_class(mu * weight[:, None]))
        if not old.sharpen:
            return means
        windows = ~probes.is_span & seen & foreign[probes.owner]
        owner, near = probes.owner[windows], tried[windows]
        rows = (near @ means.T).amax(1).topk(min(len(near), 200 * len(means))).indices
        return sharpened(
            means,
            torch.cat([mu, near[rows]]),
            torch.cat([new.label, torch.full_like(rows, -1)]),
            torch.cat([weight, torch.ones(len(rows))]),
            threshold,
            config.sharpening,
            torch.cat([rival, margin[owner[rows]] + threshold]),
        )

    own = torch.full_like(new.weight, torch.nan)
    cosines = torch.zeros(len(tried), new.classes)
    for fold in range(new.folds):
        held, away = new.fold == fold, probes.owner % new.folds == fold
        own[held] = (mu * prototypes(new.weight * ~held, ~away)[new.label])[held].sum(1)
        cosines[away] = tried[away] @ prototypes(new.weight, ~away).T
    variants = to_siblings(new, mu, new.weight, new.is_example)
    own = torch.where((new.distinct > 1)[new.label], own, variants).masked_fill(
        new.tuned, torch.nan
    )
    floors = class_floors(new, own, config.limits, policy.head)

    shift = sample.null.shift(probes)
    margins = cosines - floors.lowest.clamp(min=threshold) - shift[:, None]
    theirs, best = margins[probes.best(margins.amax(1))].max(1)
    if float((theirs[ordinary] >= 0).float().mean()) > config.increments.most_alarms * fpir:
        return None
    before, after = (exceeded_by(x[ordinary], fpir) for x in (margin, margin.maximum(theirs)))
    threshold += (rise := after - before)

    limits = class_limits(new, floors, threshold, sample.block_margin, config.limits)
    thresholds, campaigns = limits.thresholds, limits.campaigns
    distinct = new.group.unique(return_inverse=True)[1]
    first = distinct.new_zeros(int(distinct.max()) + 1).scatter_(0, distinct, torch.arange(len(mu)))
    increment = Increment(
        prototypes=prototypes(new.weight, probes.owner >= 0),
        thresholds=thresholds,
        block_thresholds=limits.block_thresholds,
        block_tokens=limits.block_tokens,
        thin=limits.thin,
        examples=mu[first],
        labels=new.label[first],
        shared_threshold=torch.tensor(threshold),
    )
    winners = zip(sample.best, best.tolist(), (theirs > margin).tolist(), strict=True)
    later = sample.model_copy(
        update={
            "best": [names[number] if won else name for name, number, won in winners],
            "margin": (margin.maximum(theirs) - rise).tolist(),
            "room": sample.room - len(names),
        }
    )
    tested = own.isfinite() & (campaigns | (new.distinct > 1))[new.label]
    caught = tested & (own >= thresholds[new.label]) & (own >= rival)
    hits, trials = (new.per_class(new.weight * rows).tolist() for rows in (caught, tested))
    added = {
        name: ClassReport(
            examples=int(new.examples[n]),
            distinct=int(new.distinct[n]),
            thin=int(new.distinct[n]) < config.limits.min_distinct,
            campaign=bool(campaigns[n]),
            threshold=float(thresholds[n]),
            block_threshold=float(limits.block_thresholds[n]),
            recall=hits[n] / trials[n] if trials[n] else None,
            false_alarms=sample.report.classes[name].false_alarms
            if name in sample.report.classes
            else 0,
            taken_by=None,
            taken=0,
        )
        for n, name in enumerate(names)
    }
    classes = _moved(sample.report.classes | added, sample, later, threshold, names)
    later.report = sample.report.model_copy(update={"threshold": threshold, "classes": classes})
    return increment, later


def _moved(
    classes: dict[str, ClassReport],
    before: CalibrationSample,
    after: CalibrationSample,
    threshold: float,
    refitted: Sequence[str],
) -> dict[str, ClassReport]:
    """Each class's estimates, changed by as much as the sampled texts' outcomes did."""
    old, new = (
        Counter((t, b) for t, b, m in zip(r.truth, r.best, r.margin, strict=True) if m >= 0)
        for r in (before, after)
    )
    sizes = Counter(before.truth)
    taken = {truth: (given, n) for (truth, given), n in reversed((new - old).most_common())}

    def moved(name: str, each: ClassReport) -> ClassReport:
        alarms = (new[None, name] - old[None, name]) / sizes[None]
        changed = each.raised(threshold).model_copy(
            update={"false_alarms": max(each.false_alarms + alarms, 0)}
        )
        if each.recall is not None and sizes[name] and name not in refitted:
            changed.recall = max(each.recall + (new[name, name] - old[name, name]) / sizes[name], 0)
            if name in taken and taken[name][1] / sizes[name] > each.taken:
                changed.taken_by, changed.taken = taken[name][0], taken[name][1] / sizes[name]
        return changed

    return {name: moved(name, each) for name, each in classes.items()}
