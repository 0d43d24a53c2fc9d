"""Splits simulated days of calls into the single records that add up to them."""

import numpy as np
import polars as pl

_FIRST_S, _LAST_S = 7 * 3600, 24 * 3600  # clocks change at night


def single_calls(rng: np.random.Generator, days: pl.DataFrame) -> pl.DataFrame:
    """Rows of `who`, `day`, `second` of the day, `direction` and `seconds`."""
    ways = pl.concat(
        days.select(
            "who", "day", direction=pl.lit(way), calls=f"{way}_calls", total=f"{way}_seconds"
        )
        for way in ("out", "in")
    ).filter(pl.col("calls") > 0)
    counts = ways["calls"].to_numpy().astype(int)
    group, ends = np.repeat(np.arange(len(ways)), counts), np.cumsum(counts)
    weights = rng.exponential(size=len(group))
    shares = weights / np.bincount(group, weights)[group]
    seconds = np.floor(shares * ways["total"].to_numpy()[group])
    seconds[ends - 1] += ways["total"].to_numpy() - np.bincount(group, seconds)
    calls = ways[group].drop("calls", "total")
    return calls.with_columns(second=rng.integers(_FIRST_S, _LAST_S, len(group)), seconds=seconds)
