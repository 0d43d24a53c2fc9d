"""Compares a candidate version's scores with the live version's, on the same subscribers."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from retainer.schemas.contract import ModelName
from retainer.schemas.outputs import Score

TOP_PERCENT = 2.0  # what the default rules alert on


class ShadowComparison(Struct):
    model: ModelName
    live_version: int
    shadow_version: int
    subscribers: int
    rank_correlation: float | None  # Spearman's; None if a version gave everyone one score
    live_mean: float
    shadow_mean: float
    mean_shift: float  # shadow less live
    top_percent: float
    top_overlap: float | None  # the share of the live top that is in the candidate's top too


def compare_shadow(scores: Iterable[Score], model: ModelName) -> ShadowComparison | None:
    """On each active line's newest score by the newest pair of versions. None if there is none."""
    paired = [
        (score, live, score.shadow[model])
        for score in scores
        if score.active and score.shadow and model in score.shadow
        if (live := score.of(model))
    ]
    if not paired:
        return None
    paired.sort(key=lambda entry: entry[0].scored_at_ms)
    versions = paired[-1][1].version, paired[-1][2].version
    newest = {
        score.subscriber_id: (live.probability, shadow.probability)
        for score, live, shadow in paired
        if (live.version, shadow.version) == versions
    }
    live, shadow = np.array(list(newest.values())).T
    return compare_probabilities(model, *versions, live, shadow)


def compare_probabilities(
    model: ModelName,
    live_version: int,
    shadow_version: int,
    live: NDArray[np.float64],
    shadow: NDArray[np.float64],
) -> ShadowComparison:
    """`live` and `shadow` hold one probability for each of at least one subscriber."""
    ranked = np.ptp(live) > 0 and np.ptp(shadow) > 0
    return ShadowComparison(
        model=model,
        live_version=live_version,
        shadow_version=shadow_version,
        subscribers=len(live),
        rank_correlation=float(np.corrcoef(_ranks(live), _ranks(shadow))[0, 1]) if ranked else None,
        live_mean=float(live.mean()),
        shadow_mean=float(shadow.mean()),
        mean_shift=float(shadow.mean() - live.mean()),
        top_percent=TOP_PERCENT,
        top_overlap=_top_overlap(live, shadow) if ranked else None,
    )


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Equal values share the mean of their places."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: NDArray[np.float64] = (np.cumsum(sizes) - (sizes - 1) / 2)[group]
    return ranks


def _top_overlap(live: NDArray[np.float64], shadow: NDArray[np.float64]) -> float:
    places = math.ceil(len(live) * TOP_PERCENT / 100)
    return float(np.minimum(_in_top(live, places), _in_top(shadow, places)).sum() / places)


def _in_top(values: NDArray[np.float64], places: int) -> NDArray[np.float64]:
    """1 above the cut and 0 below it. Those tied at the cut share the places that are left."""
    cut = np.partition(values, -places)[-places]
    above, tied = values > cut, values == cut
    shares: NDArray[np.float64] = above + tied * (places - above.sum()) / tied.sum()
    return shares
