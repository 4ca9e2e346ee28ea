"""Fits a few classes into a space that stays as it is, and raises the threshold to make room."""

from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from holue_gallery.blocks import Block
from holue_gallery.fitting import thresholds as calibrate
from holue_gallery.fitting.data import FOLDS, Data
from holue_gallery.fitting.folds import to_siblings
from holue_gallery.fitting.geometry import sharpened
from holue_gallery.fitting.limits import MIN_DISTINCT, class_limits
from holue_gallery.fitting.reference import Reference
from holue_gallery.model.space import Space
from holue_gallery.probes import Probes
from holue_gallery.report import ClassReport

MOST_ALARMS = 0.5  # of the budget: new classes that would take more may hide in the background


class Earlier(NamedTuple):
    """The gallery so far."""

    reference: Reference
    probes: Probes  # of the reference's texts
    space: Space
    prototypes: Tensor | None  # None if there are too many to read
    sharpen: bool


def extend(
    old: Earlier, new: Data, names: list[str], fpir: float
) -> tuple[Block, Reference] | None:
    """None if the classes need a whole fit."""
    ref, probes = old.reference, old.probes
    margin, threshold = torch.tensor(ref.margin), ref.report.threshold
    ordinary = torch.tensor([truth is None for truth in ref.truth])
    mu, tried = old.space.project(new.vectors)[0], old.space.project(probes.vectors)[0]
    foreign = torch.tensor([truth not in names for truth in ref.truth])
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
            torch.cat([rival, margin[owner[rows]] + threshold]),
        )

    own = torch.full_like(new.weight, torch.nan)
    cosines = torch.zeros(len(tried), new.classes)
    for fold in range(FOLDS):
        held, away = new.fold == fold, probes.owner % FOLDS == fold
        own[held] = (mu * prototypes(new.weight * ~held, ~away)[new.label])[held].sum(1)
        cosines[away] = tried[away] @ prototypes(new.weight, ~away).T
    variants = to_siblings(new, mu, new.weight, new.is_example)
    own = torch.where((new.distinct > 1)[new.label], own, variants)
    floors, usual = calibrate.class_floors(new, own)
    floors = floors if ref.keeps_tight_classes else torch.full_like(floors, -1)

    margins = cosines - floors.clamp(min=threshold) - ref.handicap.shift(probes)[:, None]
    theirs, best = margins[probes.best(margins.amax(1))].max(1)
    if float((theirs[ordinary] >= 0).float().mean()) > MOST_ALARMS * fpir:
        return None
    before, after = (
        calibrate.exceeded_by(x[ordinary], fpir) for x in (margin, margin.maximum(theirs))
    )
    threshold += (rise := after - before)

    limits = class_limits(new, floors, threshold)
    thresholds, campaigns = limits.thresholds, limits.campaigns
    distinct = new.group.unique(return_inverse=True)[1]
    first = distinct.new_zeros(int(distinct.max()) + 1).scatter_(0, distinct, torch.arange(len(mu)))
    block = Block(
        prototypes=prototypes(new.weight, probes.owner >= 0),
        thresholds=thresholds,
        block_thresholds=limits.block_thresholds(usual, ref.block_margin),
        block_tokens=limits.block_tokens,
        thin=limits.thin,
        examples=mu[first],
        labels=new.label[first],
        shared_threshold=torch.tensor(threshold),
    )
    winners = zip(ref.best, best.tolist(), (theirs > margin).tolist(), strict=True)
    later = ref.model_copy(
        update={
            "best": [names[number] if won else name for name, number, won in winners],
            "margin": (margin.maximum(theirs) - rise).tolist(),
            "room": ref.room - len(names),
        }
    )
    tested = own.isfinite() & (campaigns | (new.distinct > 1))[new.label]
    caught = tested & (own >= thresholds[new.label]) & (own >= rival)
    hits, trials = (new.per_class(new.weight * rows).tolist() for rows in (caught, tested))
    added = {
        name: ClassReport(
            examples=int(new.examples[n]),
            distinct=int(new.distinct[n]),
            thin=int(new.distinct[n]) < MIN_DISTINCT,
            campaign=bool(campaigns[n]),
            threshold=float(thresholds[n]),
            block_threshold=float(block.block_thresholds[n]),
            recall=hits[n] / trials[n] if trials[n] else None,
            false_alarms=ref.report.classes[name].false_alarms if name in ref.report.classes else 0,
            taken_by=None,
            taken=0,
        )
        for n, name in enumerate(names)
    }
    classes = _moved(ref.report.classes | added, ref, later, threshold, names)
    later.report = ref.report.model_copy(update={"threshold": threshold, "classes": classes})
    return block, later


def _moved(
    classes: dict[str, ClassReport],
    before: Reference,
    after: Reference,
    threshold: float,
    refitted: list[str],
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
