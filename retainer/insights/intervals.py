"""95% intervals for shares and their difference, where observations come in clusters.

Wilson's interval on the effective sample size, and Newcombe's way of joining two of them
(Statistics in Medicine 17, 1998). Unlike the normal interval, they hold with few or no events.
"""

import math
from statistics import NormalDist

import msgspec
import numpy as np
from numpy.typing import ArrayLike

_Z = NormalDist().inv_cdf(0.975)


class Estimate(msgspec.Struct):
    value: float
    low: float
    high: float


def share(events: ArrayLike, trials: ArrayLike) -> Estimate:
    """One entry per cluster, of which there must be at least one."""
    hits, sizes = np.asarray(events, float), np.asarray(trials, float)
    total, clusters = float(sizes.sum()), len(sizes)
    p = float(hits.sum()) / total
    # The variance of a ratio, from how far whole clusters stray from it.
    variance = float(((hits - p * sizes) ** 2).sum()) / total**2
    n = min(p * (1 - p) / variance, total) if variance > 1e-18 else clusters
    centre = (p + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    reach = _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return Estimate(p, min(max(centre - reach, 0), p), max(min(centre + reach, 1), p))


def difference(one: Estimate, other: Estimate) -> Estimate:
    """`one` less `other`, of two independent groups."""
    gap = one.value - other.value
    return Estimate(
        gap,
        gap - math.hypot(one.value - one.low, other.high - other.value),
        gap + math.hypot(one.high - one.value, other.value - other.low),
    )
