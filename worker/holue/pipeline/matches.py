"""One gallery's matches for many rows, as columns. No column is changed once it is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from holue.messages import Match, ShadowMatch, Span
from holue.pipeline.reasons import NONE, Bits, Mask, Reason, named
from holue.pipeline.table import Rows
from holue_gallery.policy import SEVERITY
from holue_gallery.storage.snapshot import Snapshot
from holue_kernels import TOP

Floats = NDArray[np.float64]
Objects = NDArray[np.object_]
ACTIONS = list(SEVERITY)
ALLOW, FLAG, BLOCK = SEVERITY.values()
FIGURES = "score", "threshold", "log_likelihood", "probability"  # of a candidate


class Answer(NamedTuple):
    """The part of one match that can be overruled. Its scores always stay, as evidence."""

    label: str | None
    severity: int
    p_error: float
    reasons: Reason
    also: list[str] | None
    profanity: float
    span: Span | None
    shadow: ShadowMatch | None


@dataclass(frozen=True)
class Matches:
    gallery: str
    version: NDArray[np.int64]
    label: Objects  # None for no class
    severity: NDArray[np.int64]  # of its action
    p_error: Floats
    reasons: Bits
    also: Objects
    profanity: Floats  # NaN unless the gallery allows swearing
    span: Objects
    shadow: Objects
    kappa: Floats
    kl1: Floats
    kl2: Floats
    candidates: Objects  # rows × TOP: their labels, or None
    figures: Floats  # rows × TOP × FIGURES

    def __len__(self) -> int:
        return len(self.label)

    @classmethod
    def blank(cls, snapshot: Snapshot, count: int, reason: Reason = NONE) -> Self:
        """Matches with no scores. A reason says why, or else the gallery has no class that acts."""
        zeros, nothing = np.zeros(count), np.empty(count, object)
        return cls(
            gallery=snapshot.gallery,
            version=np.full(count, snapshot.version),
            label=nothing,
            severity=np.full(count, SEVERITY[snapshot.policy.unknown_action]),
            p_error=zeros + bool(reason),
            reasons=np.full(count, reason.value),
            also=nothing,
            profanity=zeros + np.nan,
            span=nothing,
            shadow=nothing,
            kappa=zeros,
            kl1=zeros,
            kl2=zeros,
            candidates=np.empty((count, TOP), object),
            figures=np.zeros((count, TOP, len(FIGURES))),
        )

    @classmethod
    def of(cls, matches: Sequence[Match]) -> Self:
        """The columns of one gallery's matches that were read from their JSON."""
        candidates = np.empty((len(matches), TOP), object)
        figures = np.zeros((len(matches), TOP, len(FIGURES)))
        for row, match in enumerate(matches):
            for rank, candidate in enumerate(match.candidates):
                candidates[row, rank] = candidate.label
                figures[row, rank] = [getattr(candidate, name) for name in FIGURES]

        def column(name: str, kind: type) -> NDArray[Any]:
            return np.fromiter((getattr(each, name) for each in matches), kind)

        return cls(
            gallery=matches[0].gallery,
            version=column("version", int),
            severity=np.array([SEVERITY[each.action] for each in matches]),
            reasons=np.array([named(each.reasons).value for each in matches]),
            candidates=candidates,
            figures=figures,
            **{name: column(name, object) for name in ("label", "also", "span", "shadow")},
            **{n: column(n, float) for n in ("p_error", "profanity", "kappa", "kl1", "kl2")},
        )

    @property
    def labelled(self) -> Mask:
        return self.label.astype(bool)

    @property
    def scored(self) -> Mask:
        return self.candidates[:, 0].astype(bool)

    @property
    def score(self) -> Floats:
        """Of the first candidate."""
        return self.figures[:, 0, 0]

    @property
    def threshold(self) -> Floats:
        return self.figures[:, 0, 1]

    def reached(self, row: int) -> list[str]:
        """The candidates after the first that reach their own thresholds."""
        others = zip(self.candidates[row, 1:], self.figures[row, 1:].tolist(), strict=True)
        return [label for label, (score, threshold, *_) in others if label and score >= threshold]

    def take(self, rows: Rows) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def put(self, rows: Rows, others: "Matches") -> Self:
        """With `others` in place of those rows."""
        columns = {name: getattr(self, name).copy() for name in _COLUMNS}
        for name, column in columns.items():
            column[rows] = getattr(others, name)
        return replace(self, **columns)

    def answer(self, row: int) -> Answer:
        answer = Answer._make(getattr(self, name).item(row) for name in Answer._fields)
        return answer._replace(reasons=Reason(answer.reasons))

    def with_answers(self, answers: Mapping[int, Answer]) -> Self:
        if not answers:
            return self
        columns = {name: getattr(self, name).copy() for name in Answer._fields}
        for row, answer in answers.items():
            for column, value in zip(columns.values(), answer, strict=True):
                column[row] = value
        return replace(self, **columns)


_COLUMNS = [field.name for field in fields(Matches) if field.name != "gallery"]
