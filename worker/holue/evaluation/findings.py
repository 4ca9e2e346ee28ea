"""What an evaluation found, in the form that is printed as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from holue.evaluation import metrics
from holue.evaluation.protocols import Probe
from holue.evaluation.trying import OURS, Run

LISTED = 15
EXCERPT = 400  # characters

Summary = dict[str, Any]


def summarise(trial: Run, probes: Sequence[Probe]) -> dict[str, Any]:
    results, p_error = trial.results, trial.probabilities[OURS]
    sizes = [len(probe.texts) for probe in probes]
    summary: dict[str, Any] = {
        "texts_per_probe": sorted({min(sizes), max(sizes)}),
        "threshold": trial.threshold,
        "target_fpir": trial.target,
        "probes": len(probes),
        "errors": int(results.error.sum()),
    }
    found = metrics.estimates(results, trial.doubts, trial.probabilities)
    for (*path, last), estimate in found.items():
        place = summary
        for name in path:
            place = place.setdefault(name, {})
        place[last] = estimate._asdict()

    order = np.random.default_rng(0).permutation(len(probes))
    curves = {
        method: metrics.curves(metrics.ranked(results.take(order), doubt[order]))
        for method, doubt in {**trial.doubts, "oracle": results.error}.items()
    }
    wrong = np.flatnonzero(results.error)
    confused = Counter((probes[row].label, trial.given[row]) for row in wrong.tolist())
    return summary | {
        "curves": {
            name: {method: _numbers(each[name]) for method, each in curves.items()}
            for name in curves[OURS]
        },
        "reliability": {
            method: metrics.reliability(claimed, results.error).tolist()
            for method, claimed in trial.probabilities.items()
        },
        "confused": [
            {"truth": truth, "given": given, "count": count}
            for (truth, given), count in confused.most_common(LISTED)
        ],
        "confident_mistakes": [
            {
                "text": "\n".join(probes[row].texts)[:EXCERPT],
                "truth": probes[row].label,
                "given": trial.given[row],
                "p_error": float(p_error[row]),
            }
            for row in wrong[p_error[wrong].argsort()][:LISTED]
        ],
    }


def heading(summary: dict[str, Any]) -> str:
    size = " to ".join(map(str, summary["texts_per_probe"]))
    probes = "Single texts" if size == "1" else f"{size} texts pooled"
    return f"{probes}, threshold set {summary['threshold']}"


def written(estimate: dict[str, float | None], interval: bool = True) -> str:
    if estimate["value"] is None:
        return "n/a"
    return ("{value:.3f} ({low:.2f}–{high:.2f})" if interval else "{value:.3f}").format(**estimate)


def _numbers(values: np.ndarray) -> list[float | None]:
    return [round(value, 5) if np.isfinite(value) else None for value in values.tolist()]
