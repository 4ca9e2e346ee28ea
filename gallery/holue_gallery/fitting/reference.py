"""What a fit leaves behind so that a class can be added without another: a sample of its trials."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from pydantic import BaseModel

from holue_gallery.fitting.data import Data
from holue_gallery.fitting.fit import Fit
from holue_gallery.fitting.geometry import evenly
from holue_gallery.model.handicap import Handicap
from holue_gallery.report import Report

MAX_ORDINARY, MAX_EXAMPLES = 5000, 3000
MIN_CLASSES, MIN_TEXTS = 30, 4000  # under either, a refit is worth its time
GROWTH = 0.1  # of the classes, that may be added before the next refit
MAX_ADDED = 200


class Reference(BaseModel):
    """The lists have an entry for each sampled text."""

    ids: list[str]
    truth: list[str | None]
    best: list[str]
    margin: list[float]  # of the best class, over its threshold
    report: Report  # of the classes that these texts belong to or were given
    handicap: Handicap
    block_margin: float
    room: int  # for more classes
    keeps_tight_classes: bool


def reference(
    data: Data, fit: Fit, report: Report, labels: list[str], ids: Sequence[str], arcface: bool
) -> Reference | None:
    if data.classes < MIN_CLASSES or int(data.examples.sum() + fit.ordinary.sum()) < MIN_TEXTS:
        return None
    ordinary, tested = fit.ordinary.nonzero()[:, 0], fit.tested.nonzero()[:, 0]
    rows = torch.cat([evenly(ordinary, MAX_ORDINARY), evenly(tested, MAX_EXAMPLES)])
    truth = [labels[label] if label >= 0 else None for label in data.label[rows].tolist()]
    best = [labels[label] for label in fit.held_out.best[rows].tolist()]
    seen = {*truth, *best}
    model = fit.model
    return Reference(
        ids=[ids[row] for row in rows.tolist()],
        truth=truth,
        best=best,
        margin=fit.held_out.margin[rows].tolist(),
        report=report.model_copy(
            update={"classes": {name: c for name, c in report.classes.items() if name in seen}}
        ),
        handicap=model.matcher.handicap,
        block_margin=float((model.block_thresholds - model.matcher.thresholds).median()),
        room=min(round(GROWTH * data.classes), MAX_ADDED),
        keeps_tight_classes=not arcface,
    )
