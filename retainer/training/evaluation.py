"""Measures of how well scores rank, and a search for columns that give the label away."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from retainer.features.drift import bins_of, reference_of
from retainer.training.examples import Examples

Flags: TypeAlias = NDArray[np.bool_]
Scores: TypeAlias = NDArray[Any]

PAPER_RECALL = 0.135  # at which the MRPM paper compares precision
GIVEAWAY_AUC = 0.95
_GIVEAWAY_BINS = 50


def ranking_metrics(positive: Flags, scores: Scores) -> dict[str, float]:
    precision, recall, _ = precision_recall_curve(positive, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    top_2, top_10 = lift(positive, scores, np.array([0.02, 0.1]))
    return {
        "auc": float(roc_auc_score(positive, scores)),
        "average_precision": float(average_precision_score(positive, scores)),
        "lift_top_2": float(top_2),
        "lift_top_10": float(top_10),
        "precision_at_paper_recall": float(precision[recall >= PAPER_RECALL][-1]),
        "best_f1": float(f1.max()),
    }


def lift(positive: Flags, scores: Scores, shares: NDArray[np.floating]) -> NDArray[np.float64]:
    """The rate among those top shares of the scores, over everyone's. Ties share their hits."""
    _, level = np.unique(-scores, return_inverse=True)
    reached = np.r_[0, np.bincount(level).cumsum()] / len(scores)
    found = np.r_[0, np.bincount(level, positive).cumsum()] / positive.sum()
    return np.asarray(np.interp(shares, reached, found) / shares)


def giveaways(fitting: Examples, validation: Examples) -> dict[str, float]:
    """The AUC of each column that nearly tells the label alone, by value or by being missing."""
    found, later = {}, validation.columns
    for name, values in fitting.columns.items():
        reference = reference_of(values, _GIVEAWAY_BINS)
        bins, size = bins_of(reference, values), len(reference.shares)
        hits = np.bincount(bins, fitting.positive, size) + fitting.positive.mean()
        rates = hits / (np.bincount(bins, minlength=size) + 1)
        found[name] = roc_auc_score(validation.positive, rates[bins_of(reference, later[name])])
    return {name: float(auc) for name, auc in found.items() if auc >= GIVEAWAY_AUC}
