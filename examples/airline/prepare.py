"""python prepare.py FILE: makes lrfmc.csv, with the paper's five features and its label."""

import sys

import numpy as np
import polars as pl

REMOVED = 0.3  # the file has no gaps of its own


def date(name: str) -> pl.Expr:
    return pl.col(name).str.to_date("%Y/%m/%d")


first_year, second_year = pl.col("P1Y_Flight_Count"), pl.col("L1Y_Flight_Count")
status = (
    pl.when(10 * second_year < 5 * first_year)
    .then(pl.lit("lost"))
    .when(10 * second_year <= 9 * first_year)
    .then(pl.lit("at_risk"))
    .otherwise(pl.lit("retained"))
)
features = {
    "length_days": (date("LOAD_TIME") - date("FFP_DATE")).dt.total_days(),
    "recency_days": pl.col("LAST_TO_END"),
    "flights": pl.col("FLIGHT_COUNT"),
    "kilometres": pl.col("SEG_KM_SUM"),
    "discount": pl.col("avg_discount"),
}

flyers, rng = pl.read_csv(sys.argv[1]), np.random.default_rng(0)
with_gaps = (
    pl.when(pl.Series(rng.random(len(flyers)) >= REMOVED)).then(feature).alias(name)
    for name, feature in features.items()
)
flyers.select(*with_gaps, status=status).with_row_index("flyer").write_csv("lrfmc.csv")
