"""Turns a fit's out-of-fold trials into the figures and suspects that admins see."""

from collections import Counter, defaultdict

import torch
from torch import Tensor

from holue_gallery.fit.data import Data
from holue_gallery.fit.whole import Fit
from holue_gallery.model.model import BLOCK, FLAG, ClassActions, Outcomes
from holue_gallery.policy import Policy
from holue_gallery.report import MARGIN_BINS, ClassReport, Rates, Report, Suspect, margin_bins

MAX_SUSPECTS = 500


def estimate(fit: Fit, policy: Policy) -> Report:
    data = fit.models.data
    trials, matcher = fit.held_out, fit.model.matcher
    found = fit.model.judge(
        trials.scores, trials.features, data.tokens, ClassActions.of(policy, data.labels)
    )
    strangers = None
    if fit.strangers is not None:
        weight = data.weight[fit.strangers.rows]
        strangers = float(weight @ (fit.strangers.margin >= 0).float() / weight.sum())
    real = ~data.is_example & (data.weight > 0) & ~data.packaged
    traffic = _traffic(data, fit, policy.unknown_share)
    bins = torch.from_numpy(margin_bins(trials.margin.double().cpu().numpy()))
    # An example that is in its own class beside a nearer one is caught.
    is_in_own = (found.also & (trials.scores.classes == data.label[:, None])).any(1)
    return Report(
        dimension=data.vectors.shape[1],
        sharpness=matcher.prior.sharpness,
        threshold=fit.threshold,
        background_distinct=int(real.sum()),
        background_set_aside=int(fit.models.set_aside[real].sum()),
        stand_in=fit.models.default_background,
        estimated_fpir=float((found.outcome[fit.models.ordinary] > 0).float().mean()),
        stranger_fpir=strangers,
        rates=_rates(traffic, traffic * fit.models.ordinary, found),
        largest_pool=float(fit.model.pools.sizes[-1]) if fit.model.pools else None,
        pooled_recall=fit.pooled_recall,
        margins=bins.bincount(traffic, MARGIN_BINS).tolist(),
        classes=_classes(data, fit, torch.where(is_in_own, data.label, found.outcome - 1)),
    )


def _traffic(data: Data, fit: Fit, unknown_share: float) -> Tensor:
    """The share of traffic that each text stands for."""
    known = data.weight * (fit.tested if fit.tested.any() else data.is_example)
    unknown = fit.models.ordinary * unknown_share / fit.models.ordinary.sum()
    return unknown + known * (1 - unknown_share) / known.sum()


def _rates(traffic: Tensor, unknown: Tensor, found: Outcomes) -> Rates:
    blocks = (found.severity == BLOCK) & ~found.review
    unseen = float(unknown.max()) / 2  # that a sample has no false alarm proves only that few occur
    return Rates(
        blocks=float(traffic[blocks].sum()),
        flags=float(traffic[(found.severity >= FLAG) & ~blocks].sum()),
        false_alarms=max(float(unknown[found.outcome > 0].sum()), unseen),
        false_blocks=float(unknown[blocks].sum()),
        reviews=float(traffic[found.review].sum()),
    )


def _classes(data: Data, fit: Fit, named: Tensor) -> dict[str, ClassReport]:
    weight, labels = data.weight * fit.tested, data.labels
    went_to: defaultdict[int, Counter[int]] = defaultdict(Counter)
    columns = (column[fit.tested].tolist() for column in (data.label, named, weight))
    for label, given, mass in zip(*columns, strict=True):
        went_to[label][given] += mass
    alarms = torch.bincount(named[fit.models.ordinary] + 1, minlength=len(labels) + 1)[1:]
    thresholds, stacker = fit.model.matcher.thresholds, fit.model.matcher.stacker
    cohort = ["cohort"] if fit.model.matcher.cohort else []
    table = zip(
        labels,
        data.examples.tolist(),
        data.distinct.tolist(),
        fit.campaigns.tolist(),
        thresholds.tolist(),
        fit.model.block_thresholds.tolist(),
        (alarms / fit.models.ordinary.sum()).tolist(),
        strict=True,
    )
    reports = {}
    for number, (name, examples, distinct, campaign, threshold, block, alarm) in enumerate(table):
        total = went_to[number].total()
        rivals = [pair for pair in went_to[number].most_common() if pair[0] not in (number, -1)]
        reports[name] = ClassReport(
            examples=examples,
            distinct=distinct,
            thin=distinct < fit.models.config.limits.min_distinct,
            campaign=campaign,
            threshold=threshold,
            block_threshold=block,
            recall=went_to[number][number] / total if total else None,
            missed=went_to[number][-1] / total if total else 0,
            false_alarms=alarm,
            taken_by=labels[rivals[0][0]] if rivals else None,
            taken=rivals[0][1] / total if rivals else 0,
            evidence=stacker.kinds(number) if stacker else ["prototypes", *cohort],
        )
    return reports


def suspects(fit: Fit, ids: list[str]) -> list[Suspect]:
    """The texts that the gallery, fitted without them, would put elsewhere; likeliest first."""
    data, trials, labels = fit.models.data, fit.held_out, fit.models.data.labels
    beliefs = fit.model.fuser.beliefs(trials.features, trials.scores.posteriors)
    best, accepted = trials.best, trials.margin >= 0
    own = (beliefs[:, 1:] * (trials.scores.classes == data.label[:, None])).sum(1)
    # Few of a background's texts are wrong, and as few of the examples: the fuser's prior is the
    # right one for the first, and far too eager to disown the second.
    doubt = torch.where(data.is_example, (1 - own) / (1 + 19 * own), 1 - beliefs[:, 0])
    doubt = torch.where(data.enrolled, 1, doubt)
    misplaced = fit.tested & ~(accepted & (best == data.label))
    listed = (misplaced | (~data.is_example & (data.weight > 0))) & ~data.corrected
    listed &= ~data.packaged
    rows = doubt.masked_fill(~listed, -1).topk(min(MAX_SUSPECTS, int(listed.sum()))).indices

    def describe(row: int) -> Suspect:
        label = labels[data.label[row]] if data.is_example[row] else None
        suggested = labels[best[row]] if accepted[row] or not label else None
        if label:
            why = "closer to another class" if suggested else "unlike its class"
        else:
            enrolled = "by an enrolled author" if fit.model.pools else "near-copy of an example"
            why = enrolled if data.enrolled[row] else "resembles a class"
            why += ", set aside" if fit.models.set_aside[row] else ""
        return Suspect(
            id=ids[row], current=label, suggested=suggested, why=why, doubt=float(doubt[row])
        )

    return [describe(row) for row in rows.tolist()]
