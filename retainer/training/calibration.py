"""Turns a network's logit into a calibrated probability and a percentile."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

# A network that learnt nothing would get a slope of 0 or less, and lose or reverse its ranking.
_LEAST_SLOPE = 0.05
_KNOTS = 201
_LEAST_KNOT_GAP = 1e-2  # closer knots would magnify rounding errors in the logit
_TAIL = 40.0  # this far beyond the logits seen, a percentile is 0 or 100 in float32


@dataclass(frozen=True)
class Calibration:
    """Both maps are continuous and rise strictly, so neither changes the order of subscribers.

    probability = sigmoid(slope * logit + intercept)
    percentile = 100 * sigmoid(interpolate(logit, knots, rank_logits))
    """

    slope: float
    intercept: float
    knots: NDArray[np.float64]
    rank_logits: NDArray[np.float64]

    def probability(self, logits: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.asarray(expit(self.slope * logits.astype(float) + self.intercept))


def calibrate(logits: NDArray[np.floating], positive: NDArray[np.bool_]) -> Calibration:
    """Fit on rows that the network was not trained on, with their classes in true proportion."""
    precise = logits.astype(np.float64)
    return Calibration(*_platt(precise, positive), *_rank_curve(precise))


def _platt(logits: NDArray[np.float64], positive: NDArray[np.bool_]) -> tuple[float, float]:
    """Platt's scaling. His softened targets keep it finite when the classes are fully apart."""
    hits, misses = positive.sum(), (~positive).sum()
    targets = np.where(positive, (hits + 1) / (hits + 2), 1 / (misses + 2))
    line = LogisticRegression(C=1e4, solver="newton-cholesky", tol=1e-8).fit(
        np.tile(logits, 2)[:, None],
        np.repeat([1, 0], len(logits)),
        sample_weight=np.concatenate([targets, 1 - targets]),
    )
    if line.coef_.item() >= _LEAST_SLOPE:
        return line.coef_.item(), line.intercept_.item()
    return _LEAST_SLOPE, float(logit(targets.mean()) - _LEAST_SLOPE * logits.mean())


def _rank_curve(logits: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Knots are evenly spaced in the log-odds of the rank, so they crowd where rules fire."""
    ordered = np.sort(logits)
    reach = np.log(len(ordered))
    knots: list[float] = []
    for knot in np.quantile(ordered, expit(np.linspace(-reach, reach, _KNOTS)), method="nearest"):
        if not knots or knot - knots[-1] >= _LEAST_KNOT_GAP:
            knots.append(knot)
    middle_ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    return _with_tails(np.array(knots)), _with_tails(logit(middle_ranks / len(ordered)))


def _with_tails(points: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.concatenate([[points[0] - _TAIL], points, [points[-1] + _TAIL]])
