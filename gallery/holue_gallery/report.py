"""What a fit found out about a gallery. Rates are out-of-fold estimates, from 0 to 1."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
from pydantic import BaseModel, model_validator

from holue_gallery.policy import Policy

MIN_BACKGROUND = 50  # distinct texts; with fewer, the default background is added
KINDS, GOOD_EXAMPLES = 3, 10  # distinct examples: for more than one campaign, and enough
POOLED = 20  # posts of an author: advice gives the recall from so many, if it is known
MARGIN_STEP, MARGIN_BINS = 0.05, 20  # of score less threshold, centred on 0; the ends are open


class ClassReport(BaseModel):
    examples: int
    distinct: int
    thin: bool  # too few distinct examples to calibrate
    campaign: bool  # so alike that it has a threshold of its own
    threshold: float
    block_threshold: float
    recall: float | None
    missed: float = 0  # the share of its examples that match no class at all
    false_alarms: float  # the share of ordinary texts that it accepts
    taken_by: str | None  # the class that most of its misnamed examples go to
    taken: float  # the share that goes there
    evidence: list[str] = ["prototypes"]  # the kinds that make up its score

    @model_validator(mode="after")
    def _a_campaign_is_not_thin(self) -> Self:
        """Its variants calibrate it, and it acts."""
        self.thin = self.thin and not self.campaign
        return self

    @classmethod
    def unfitted(cls, examples: int) -> Self:
        """Of a class that the starter scores, and that nothing matches."""
        return cls(
            examples=examples, distinct=examples, thin=False, campaign=False, threshold=0,
            block_threshold=0, recall=None, false_alarms=0, taken_by=None, taken=0,
            evidence=["starter"],
        )  # fmt: skip


class Rates(BaseModel):
    """Shares of all traffic."""

    blocks: float
    flags: float
    false_alarms: float
    false_blocks: float
    reviews: float


class Report(BaseModel):
    dimension: int
    sharpness: float
    threshold: float
    background_distinct: int
    background_set_aside: int
    stand_in: bool  # the default background was used
    estimated_fpir: float
    stranger_fpir: float | None
    rates: Rates
    classes: dict[str, ClassReport]
    largest_pool: float | None  # of an author gallery: the most texts that it has tried
    pooled_recall: dict[int, float] = {}  # of its authors, by the number of texts read together
    margins: list[float]  # the share of traffic expected in each of `MARGIN_BINS`


class Suspect(BaseModel):
    """A text that may be in the wrong place."""

    id: str
    current: str | None
    suggested: str | None
    why: str
    doubt: float


def margin_bins(margins: np.ndarray) -> np.ndarray:
    return (np.floor(margins / MARGIN_STEP) + MARGIN_BINS // 2).clip(0, MARGIN_BINS - 1).astype(int)


def figure(value: float | None, style: str) -> str:
    return "n/a" if value is None else format(value, style)


def read_report(part: Callable[[str], bytes | None]) -> Report | None:
    """The live model's report, with the shadow classes as they would do if they acted."""
    live, trial, later = (
        Report.model_validate_json(stored) if (stored := part(name)) else None
        for name in ("report", "shadow/report", "added/report")
    )
    if live and later:
        live = later.model_copy(update={"classes": live.classes | later.classes})
    if live and trial:
        return live.model_copy(update={"classes": trial.classes | live.classes})
    return live or trial


def _of_pooled_recall(recalls: dict[int, float]) -> str:
    single = "A class's recall is from one post, which says little of its author."
    sizes = [size for size in sorted(recalls) if 1 < size <= POOLED]
    if not sizes:
        return f"{single} Several posts together say far more."
    most = sizes[-1]
    return f"{single} From {most} posts together, about {recalls[most]:.0%} of authors are found."


def advice(policy: Policy, report: Report | None) -> list[str]:
    """What to add, most useful first."""
    if report is None or not policy.live:
        acting = " that is not a shadow" if policy.classes else ""
        return [f"Add examples of a class{acting}: `holue gallery add`."]
    lines, wanted = [], max(math.ceil(10 / policy.fpir), 200)
    more = f"for an FPIR of {policy.fpir:g}, bring it to {wanted:,}: `holue gallery background`."
    if report.stand_in and policy.starter:
        lines.append(
            "These rates are estimates from packaged, model-written texts, and yours may be far "
            "from them. Matches of classes that you add go to review. Add your own ordinary "
            f"traffic as a background; {more}"
        )
    elif report.stand_in:
        lines.append(
            f"The background has {report.background_distinct} distinct texts, so the default "
            f"background is used and every match goes to review. Add ordinary traffic; {more}"
        )
    elif report.background_distinct < wanted / 2:
        lines.append(f"The background has only {report.background_distinct} distinct texts; {more}")
    if policy.starter and not report.stand_in:
        lines.append(
            "Recall is measured on each class's examples, and the starter's are easier than real "
            "posts. Add posts that you have removed: `holue gallery add`."
        )
    if report.background_set_aside:
        lines.append(
            f"{report.background_set_aside} background texts seem to belong to a class and were "
            "set aside. Check them with `holue gallery audit`."
        )
    if policy.kind == "author":
        lines.append(_of_pooled_recall(report.pooled_recall))
    if report.largest_pool == 1:
        lines.append(
            "Matches of several `texts` go to review uncalibrated. Give the background a label "
            "column that names its authors: 20 or more, with a dozen texts each."
        )
    classes = report.classes.items()
    for names, problem in [
        (
            [name for name, c in classes if c.thin],
            "too few distinct examples to calibrate, so matches go to review. Add more",
        ),
        (
            [name for name, c in classes if c.campaign and c.distinct < KINDS],
            "variants of one message, so only that campaign is caught. To catch its kind, add "
            "different examples",
        ),
        (
            [name for name, c in classes if KINDS <= c.distinct < GOOD_EXAMPLES],
            f"the estimates are rough. Add examples, to {GOOD_EXAMPLES} distinct ones or more",
        ),
    ]:
        if names:
            rest = f" and {len(names) - 5} more" if len(names) > 5 else ""
            lines.append(f"{', '.join(names[:5])}{rest}: {problem}.")
    return lines
