"""Figures of decisions, and of rankings by uncertainty. docs/evaluating.md defines them."""

from collections.abc import Mapping
from typing import NamedTuple
from warnings import catch_warnings

import numpy as np
from scipy.stats import bootstrap

DROPPED = np.linspace(0, 0.5, 20)
BUDGETS = (0.001, 0.005, 0.02, 0.1)
BINS = 10
RESAMPLES = 200


class Results(NamedTuple):
    """A value for each probe."""

    known: np.ndarray
    accepted: np.ndarray
    error: np.ndarray

    def take(self, rows: np.ndarray) -> "Results":
        return Results(*(column[rows] for column in self))


class Estimate(NamedTuple):
    value: float | None  # None where it is undefined, such as FPIR with no unknown texts
    low: float | None  # the middle 95% of the resamples
    high: float | None


def curves(safest_first: Results) -> dict[str, np.ndarray]:
    """Each figure of what is left, as the least safe probes are dropped."""
    known, accepted, error = safest_first
    last = np.maximum(np.round(len(known) * (1 - DROPPED)).astype(int), 1) - 1
    knowns, hits, unknowns, false_accepts, misnamed = (
        mask.cumsum()[last]
        for mask in (known, known & ~error, ~known, ~known & error, known & accepted & error)
    )
    with np.errstate(invalid="ignore"):
        return {
            "f1": 2 * hits / np.maximum(hits + false_accepts + knowns, 1),
            "fnir": 1 - hits / knowns,
            "fpir": false_accepts / unknowns,
            "misidentifications": misnamed,
        }


def ranked(results: Results, doubt: np.ndarray) -> Results:
    return results.take(doubt.argsort(kind="stable"))


def reliability(p_error: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The predicted and the real error rate in each of ten bins of equal size."""
    bins = np.array_split(p_error.argsort(kind="stable"), min(BINS, len(error)))
    return np.array([(p_error[rows].mean(), error[rows].mean()) for rows in bins])


def figures(
    results: Results, doubts: Mapping[str, np.ndarray], probabilities: Mapping[str, np.ndarray]
) -> dict[tuple[str, ...], float]:
    """Keyed by the figure's name, then the method, then the budget."""
    best, errors = curves(ranked(results, results.error)), results.error.sum() or np.nan
    table: dict[tuple[str, ...], float] = {
        (name,): best[name][0] for name in ("fpir", "fnir", "f1")
    }
    room = best["f1"].mean() - best["f1"][0]  # dropping at random leaves F1 as it is
    for method, doubt in doubts.items():
        order = ranked(results, doubt)
        gain = curves(order)["f1"].mean() - best["f1"][0]
        table["prr", method] = gain / room if room > 1e-9 else np.nan
        caught = np.concatenate([[0], order.error[::-1].cumsum()])
        for budget in BUDGETS:  # a fraction of a probe counts as that fraction
            share = np.interp(budget * len(doubt), np.arange(len(caught)), caught) / errors
            table["caught", method, f"{budget:g}"] = share
    for method, p_error in probabilities.items():
        table["ece", method] = np.abs(np.diff(reliability(p_error, results.error))).mean()
    return table


def estimates(
    results: Results, doubts: Mapping[str, np.ndarray], probabilities: Mapping[str, np.ndarray]
) -> dict[tuple[str, ...], Estimate]:
    """With bootstrap intervals. Ties fall at random, not in the order of the test's labels."""
    rng, count = np.random.default_rng(0), len(results.error)

    def on(rows: np.ndarray) -> dict[tuple[str, ...], float]:
        parts = ({name: x[rows] for name, x in each.items()} for each in (doubts, probabilities))
        return figures(results.take(rows), *parts)

    whole, values = on(rng.permutation(count)), lambda rows: [*on(rows).values()]
    indices = np.arange(max(count, 2)) % count  # scipy wants two
    with catch_warnings(action="ignore"):  # of figures that are undefined in some resamples
        found = bootstrap([indices], values, n_resamples=RESAMPLES, method="percentile", rng=rng)

    def estimate(value: float, row: np.ndarray) -> Estimate:
        if not (np.isfinite(value) and np.isfinite(row).any()):
            return Estimate(None, None, None)
        return Estimate(float(value), *np.nanpercentile(row, [2.5, 97.5]).tolist())

    table = found.bootstrap_distribution
    return {key: estimate(whole[key], row) for key, row in zip(whole, table, strict=True)}
