"""What a gallery would do to a platform's traffic: the figures that an admin reads first."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from holue.messages import Decision
from holue_gallery.policy import SEVERITY

LISTED = 200  # classes, the most frequent


class Treatment(NamedTuple):
    """For each text. Classes count from 1, and 0 is none."""

    given: np.ndarray
    severity: np.ndarray
    reviewed: np.ndarray

    @classmethod
    def of(cls, decisions: Sequence[Decision], labels: Sequence[str]) -> "Treatment":
        numbers = {label: number for number, label in enumerate([None, *labels])}
        return cls(
            # A correction can give an allowed `profanity`, which is none of the labels.
            np.array([numbers.get(each.matches[0].label, 0) for each in decisions]),
            np.array([SEVERITY[each.action] for each in decisions]),
            np.array([each.status == "pending" for each in decisions]),
        )


class Impact:
    """A file's texts, weighted so that `prevalence` of them are in a class."""

    def __init__(self, truth: np.ndarray, prevalence: float) -> None:
        self._truth, self._known = truth, truth > 0
        share = self._known.mean()
        # A file with no ordinary text cannot stand for traffic.
        weights = (prevalence / share, (1 - prevalence) / (1 - share)) if share < 1 else (0, 0)
        self._weight = np.where(self._known, *weights)

    def overall(self, handling: Treatment) -> dict[str, Any]:
        """A text is caught by a match of any class."""
        known, matched, final = self._known, handling.given > 0, ~handling.reviewed
        fates = {
            "blocked": final & (handling.severity == SEVERITY["block"]),
            "flagged": final & (handling.severity == SEVERITY["flag"]),
            "reviewed": handling.reviewed,
            "allowed": final & (handling.severity == SEVERITY["allow"]),
        }
        return {
            "precision": self._of_traffic(known, matched),
            "precision_in_file": _share(known, matched),
            "recall": _share(matched, known),
            "recall_with_review": _share(matched | handling.reviewed, known),
            "fpir": _share(matched, ~known),
            "split": {
                name: {
                    "of_traffic": self._of_traffic(rows, known | ~known),
                    "in_a_class": self._of_traffic(known, rows),
                    "of_the_classes": _share(rows, known),
                }
                for name, rows in fates.items()
            },
        }

    def by_class(self, handling: Treatment, labels: Sequence[str]) -> list[dict[str, Any]]:
        counts = np.bincount([*self._truth, *handling.given], minlength=len(labels) + 1)[1:]
        found = []
        for number in sorted((-counts).argsort(kind="stable")[:LISTED].tolist()):
            truly, named = self._truth == number + 1, handling.given == number + 1
            found.append(
                {
                    "name": labels[number],
                    "texts": int(truly.sum()),
                    "recall": _share(named, truly),
                    "caught": _share(handling.given > 0, truly),
                    "precision": self._of_traffic(truly, named),
                    "fpir": _share(named, ~self._known),
                }
            )
        return found

    def _of_traffic(self, part: np.ndarray, whole: np.ndarray) -> float | None:
        total = self._weight[whole].sum()
        return float(self._weight[part & whole].sum() / total) if total > 0 else None


def average_precision(scores: np.ndarray, known: np.ndarray) -> float | None:
    """The area under the precision-recall curve, at the file's own share. Ties count together."""
    ranked = np.sort(scores), np.sort(scores[known])
    taken, hits = (len(each) - each.searchsorted(scores[known]) for each in ranked)
    return float((hits / taken).mean()) if not known.all() else None


def _share(part: np.ndarray, whole: np.ndarray) -> float | None:
    return float(part[whole].mean()) if whole.any() else None
