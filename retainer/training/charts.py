"""The report's curves, each as an SVG image."""

import io
from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import precision_recall_curve

from retainer.training.evaluation import lift
from retainer.training.findings import Findings

_COLOURS = ("#1f5fbf", "#d9822b", "#7a8594", "#3f9d78")
_STYLE = {
    "svg.hashsalt": "retainer",  # so that a seed repeats the report too
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8ebef",
    "axes.prop_cycle": cycler(color=_COLOURS),
}
# Where calibration bins end, as quantiles. They narrow towards the top, where rules fire.
_BIN_ENDS = (0.5, 0.75, 0.9, 0.95, 0.98, 0.99)


def charts(findings: Findings) -> dict[str, bytes]:
    drawers = {
        "Precision and recall": _precision_recall,
        "Lift": _lift,
        "Calibration": _calibration,
    }
    return {title: _svg(draw, findings) for title, draw in drawers.items()}


def _svg(draw: Callable[[Axes, Findings], None], findings: Findings) -> bytes:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(3.7, 3))
        figure.subplots_adjust(0.17, 0.15, 0.95, 0.97)
        axes = figure.subplots()
        draw(axes, findings)
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.legend(frameon=False, fontsize=8)
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()


def _precision_recall(axes: Axes, findings: Findings) -> None:
    recalls = np.linspace(0.01, 1, 100)
    for method, scores in findings.scores.items():
        precision, recall, _ = precision_recall_curve(findings.positive, scores)
        reaching = (recall[:, None] >= recalls).sum(axis=0) - 1  # the last point to reach each
        axes.plot(recalls, precision[reaching], label=method)
    axes.set(xlabel="Recall", ylabel="Precision")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))


def _lift(axes: Axes, findings: Findings) -> None:
    shares = np.linspace(0.01, 0.3, 59)
    for method, scores in findings.scores.items():
        axes.plot(shares, lift(findings.positive, scores, shares), label=method)
    axes.set(xlabel="Top share of subscribers", ylabel="Times the base rate")


def _calibration(axes: Axes, findings: Findings) -> None:
    for method, scores in list(findings.scores.items())[:2]:  # rules give no probabilities
        ends = (np.array(_BIN_ENDS) * len(scores)).astype(int)
        bins = [rows for rows in np.split(np.argsort(scores), ends) if len(rows)]
        observed = [findings.positive[rows].mean() for rows in bins]
        axes.plot([scores[rows].mean() for rows in bins], observed, "o-", ms=3, label=method)
    axes.axline((0, 0), slope=1, color=_COLOURS[2], linestyle=":", linewidth=1)
    axes.set(xlabel="Predicted", ylabel="Observed")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
