"""Which scores are high enough for a rule, over whole arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.settings.rules import Rule


class Scores(NamedTuple):
    """One model's view of many subscribers. NaN meets no threshold."""

    probability: NDArray[np.float32]
    percentile: NDArray[np.float32]
    rise: NDArray[np.float32]
    expected_loss: NDArray[np.float32]


def fires(rule: Rule, scores: Scores) -> NDArray[np.bool_]:
    floors = (rule.probability, _percentile(rule.top_percent), rule.rise, rule.expected_loss)
    met = np.ones(len(scores.probability), bool)
    for values, floor in zip(scores, floors, strict=True):
        if floor is not None:
            met &= values >= floor
    return met


def is_idle_as_asked(rule: Rule, idle_days: NDArray[np.float32]) -> NDArray[np.bool_]:
    if rule.idle_days is None:
        return np.ones(len(idle_days), bool)
    return (idle_days >= rule.idle_days.min) & (idle_days <= rule.idle_days.max)


def rearms(rule: Rule, scores: Scores) -> NDArray[np.bool_]:
    below = np.zeros(len(scores.probability), bool)
    if rule.rearm_probability:
        below |= scores.probability < rule.rearm_probability
    if rule.rearm_top_percent:
        below |= scores.percentile < 100 - rule.rearm_top_percent
    return below


def _percentile(top_percent: float | None) -> float | None:
    return None if top_percent is None else 100 - top_percent
