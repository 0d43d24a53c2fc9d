"""python prepare.py FILE: makes past.csv to train on, and subscribers.csv to score."""

import sys
import zipfile

import polars as pl

with zipfile.ZipFile(sys.argv[1]) as archive:
    table = pl.read_csv(archive.read("cell2celltrain.csv"), infer_schema=False)

# These gaps are in disguise.
table = table.with_columns(
    pl.col("HandsetPrice").replace("Unknown", None),
    pl.col("AgeHH1", "AgeHH2").replace("0", None),
)
table = table.sample(fraction=1, shuffle=True, seed=0)
held_out = len(table) // 10
table[held_out:].write_csv("past.csv")
table[:held_out].write_csv("subscribers.csv")
