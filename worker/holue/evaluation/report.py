"""An evaluation as one HTML file that needs nothing else."""

import base64
import io
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.figure import Figure

from holue.evaluation.findings import heading, written
from holue.evaluation.metrics import DROPPED
from holue.evaluation.trying import OURS, PAPER

CURVES = {"f1": "F1", "fnir": "FNIR", "fpir": "FPIR", "misidentifications": "Misidentifications"}
LINES: dict[str, dict[str, Any]] = {
    "AccScr": {"color": "#e69f00"},
    "SCF": {"color": "#cc79a7"},
    "GalUE": {"color": "#009e73"},
    PAPER: {"color": "#56b4e9"},
    OURS: {"color": "#1f3fb0", "linewidth": 2.2},
    "oracle": {"color": "#777777", "linestyle": "--"},
}


def render(evaluation: dict[str, Any]) -> str:
    def image(summary: dict[str, Any]) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(plot(summary)).decode()}"

    pages = Environment(loader=PackageLoader("holue.evaluation", "."), autoescape=True)
    pages.filters |= {"heading": heading, "written": written, "image": image}
    return pages.get_template("report.html").render(evaluation)


def plot(summary: dict[str, Any]) -> bytes:
    """The four filtering curves and the reliability diagram, as SVG."""
    figure = Figure((15, 3.2))
    figure.subplots_adjust(0.035, 0.16, 0.99, 0.9, wspace=0.28)
    *panels, diagram = figure.subplots(1, 5)
    for panel, (name, title) in zip(panels, CURVES.items(), strict=True):
        for method, values in summary["curves"][name].items():
            panel.plot(DROPPED, np.array(values, float), label=method, **LINES[method])
        panel.set(title=title, xlabel="Share dropped")
    panels[0].legend(fontsize=8, frameon=False)
    highest = max(0.05, *(np.max(bins) for bins in summary["reliability"].values()))
    diagram.plot([0, highest], [0, highest], **LINES["oracle"])
    for method, bins in summary["reliability"].items():
        diagram.plot(*np.transpose(bins), marker="o", markersize=4, **LINES[method])
    diagram.set(title="Reliability", xlabel="p_error", ylabel="Error rate")
    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "holue"}):
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return svg.getvalue()
