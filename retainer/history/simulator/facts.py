"""Measures the population of a simulated folder, to set beside the MRPM paper's."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from retainer.schemas.days import HORIZON_DAYS

_ID, _DAY = "subscriber_id", pl.col("date").cast(pl.Int32)
_MONTH_DAYS = 365.25 / 12
_PAIRED = 2000  # subscribers whose weeks are compared


def population_facts(folder: Path) -> dict[str, float]:
    """From the files alone, for those with any use in the 30 days before the last cut-off day."""
    sources = ("calls", "data", "subscribers", "handsets")
    calls, data, subscribers, handsets = (pl.scan_parquet(folder / name) for name in sources)
    cutoff = calls.select(_DAY.max()).collect().item() - HORIZON_DAYS
    recent = pl.concat(
        feed.filter(_DAY.is_between(cutoff - 29, cutoff)).select(_ID) for feed in (calls, data)
    )
    past = _DAY.filter(cutoff >= _DAY).sort()
    histories = handsets.group_by(_ID).agg(
        replacements=past.len() - 1, span=past.last() - past.first(), replaces=_DAY.max() > cutoff
    )
    traits = subscribers.group_by(_ID).agg(pl.col("age", "favourite_app").drop_nulls().first())
    people = recent.unique().join(histories, _ID).join(traits, _ID).collect()
    replacers, others = people.filter("replaces"), people.filter(~pl.col("replaces"))
    months, replaced = pl.col("span") / _MONTH_DAYS, pl.col("replacements")
    age = pl.col("age").mean()
    facts = {
        "months, mean of handsets": people.select(months.sum() / replaced.sum()).item(),
        "months, mean of subscribers": people.select((months / replaced).drop_nans().mean()).item(),
        "replacements each": people.select(replaced.mean()).item(),
        "% replacing in 30 days": 100 * len(replacers) / len(people),
        "years younger": others.select(age).item() - replacers.select(age).item(),
    }
    for app in ("games", "reading", "social"):
        share = 100 * (pl.col("favourite_app") == app).mean()
        facts[f"% {app}, replacers"] = replacers.select(share).item()
        facts[f"% {app}, others"] = others.select(share).item()
    count = pl.col("out_calls") + pl.col("in_calls")
    volume = pl.col("up_bytes") + pl.col("down_bytes")
    facts["% of pairs below 0.44, calls"] = _percent_unlike(calls, count, cutoff, 0.44)
    facts["% of pairs below 0.25, data"] = _percent_unlike(data, volume, cutoff, 0.25)
    return facts


def _percent_unlike(feed: pl.LazyFrame, total: pl.Expr, last_day: int, cosine: float) -> float:
    """Among subscribers who used the feed in the week that ends on `last_day`."""
    week = feed.filter(_DAY.is_between(last_day - 6, last_day)).select(_ID, "date", total=total)
    table = week.collect().pivot("date", index=_ID).head(_PAIRED).drop(_ID).fill_null(0).to_numpy()
    unit = table / np.linalg.norm(table, axis=1, keepdims=True)
    return 100 * float(((unit @ unit.T)[np.triu_indices(len(unit), 1)] < cosine).mean())


if __name__ == "__main__":
    for name, value in population_facts(Path(sys.argv[1])).items():
        print(f"{name}: {value:.1f}")
