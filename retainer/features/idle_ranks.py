"""A score's percentile among the lines that have been idle for so many days."""

import numpy as np
from numpy.typing import NDArray

from retainer.schemas.days import LONG_SILENT_DAYS

# Fixed, as models store counts by them. They crowd towards 100, where rules fire.
_EDGES = np.concatenate([[0], 100 / (1 + np.exp(-np.linspace(-4, 9, 66))), [100]])


def count_by_idle_days(
    percentile: NDArray[np.floating], idle_days: NDArray[np.floating]
) -> list[list[int]]:
    """[idle days, band of percentiles]: how many lines there are."""
    counts, *_ = np.histogram2d(
        idle_days, percentile, (np.arange(LONG_SILENT_DAYS + 1) - 0.5, _EDGES)
    )
    rows: list[list[int]] = counts.astype(int).tolist()
    return rows


def percentile_among(
    percentile: NDArray[np.float32], counts: list[list[int]], fewest_days: int, most_days: int
) -> NDArray[np.float32]:
    """Unchanged if the version counted no such lines."""
    below = np.array(counts[fewest_days : most_days + 1]).sum(axis=0).cumsum()
    if not below[-1]:
        return percentile
    return np.asarray(np.interp(percentile, _EDGES, [0, *(100 * below / below[-1])]), np.float32)
