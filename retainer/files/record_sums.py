"""Drops the repeats among a history's single records, and sums the rest into days."""

from datetime import tzinfo

import numpy as np
import polars as pl

from retainer.files.record_keys import (
    HASH,
    KEY,
    READING_MS,
    as_records,
    keys_of,
    mixed,
    thousandths,
)
from retainer.profiles.details import Reading
from retainer.profiles.sessions import session_days
from retainer.schemas.days import start_ms
from retainer.schemas.events import MAX_NUMBER
from retainer.schemas.feeds import Feed

WHO = "_who"  # a subscriber's number, in order of first appearance; no attribute can be so named
SET = "_set"  # equal rows of one set are as many records. Null where an id tells them apart

_DAY = pl.col("date").to_physical()


def distinct(feed: Feed, rows: pl.DataFrame) -> pl.DataFrame:
    """With their `KEY`. Of a session, each day's last reading is left."""
    equals_before = np.zeros(len(rows), np.int64)
    if len(alike := _alike(rows, HASH)):
        count = pl.int_range(pl.len()).over(WHO, "date", HASH, SET)
        counted = rows[alike].select(pl.when(pl.col(SET).is_not_null()).then(count).otherwise(0))
        equals_before[alike] = counted.to_series().to_numpy()
    rows = rows.with_columns(keys_of(rows[HASH], equals_before)).drop(HASH, SET)
    if not len(alike := _alike(rows, KEY)):
        return rows
    is_reading = pl.col(READING_MS) > 0
    latest = [pl.when(is_reading).then(name) for name in (READING_MS, *feed.field_names)]
    some = rows[alike].sort(latest, descending=True, nulls_last=True, maintain_order=True)
    firsts = some.filter(pl.struct(WHO, "date", KEY, is_reading).is_first_distinct())
    return pl.concat([rows.filter(~pl.int_range(pl.len()).is_in(alike.tolist())), firsts])


def summed(feed: Feed, records: pl.DataFrame, zone: tzinfo) -> pl.DataFrame:
    """A total stays unknown if all of its parts are."""
    spans_days = _spans_days(feed, records, zone)
    amounts = records.filter(~spans_days).select(WHO, "date", thousandths(pl.col(feed.field_names)))
    if spans_days.any():
        shares = _shares(feed, records.filter(spans_days), zone)
        amounts = pl.concat([amounts, pl.DataFrame(shares, amounts.schema, orient="row")])
    parts = (pl.col(name) for name in feed.field_names)
    sums = (pl.when(part.count() > 0).then(part.cast(pl.Int128).sum()) for part in parts)
    totals = pl.col(feed.field_names).cast(pl.Float64) / 1000
    return amounts.group_by(WHO, "date").agg(sums).with_columns(totals.clip(0, MAX_NUMBER))


def _alike(rows: pl.DataFrame, column: str) -> np.ndarray:
    """The few rows that may have that in common with another of their subscriber's day."""
    line_day = rows.select(pl.col(WHO).cast(pl.Int64) * 2**32 + _DAY).to_series().to_numpy()
    hashes = mixed(mixed(rows[column].to_numpy(), 0), line_day)
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    return pl.Series(hashes).is_in(pl.Series(repeated).implode()).arg_true().to_numpy()


def _spans_days(feed: Feed, records: pl.DataFrame, zone: tzinfo) -> pl.Series:
    """Most sessions begin and end on one day, and add up as any record does."""
    if not (is_reading := records[READING_MS] > 0).any():
        return is_reading
    midnights = {day: start_ms(day, zone) for day in records["date"].to_physical().unique()}
    durations = (thousandths(pl.col(f.name)) for f in feed.fields if f.unit == "seconds")
    began_ms = pl.col(READING_MS) - pl.max_horizontal(0, *durations)
    several = pl.struct(WHO, KEY).is_duplicated()
    began_before = began_ms < _DAY.replace_strict(midnights, return_dtype=pl.Int64)
    return records.select(pl.lit(is_reading) & (several | began_before)).to_series()


def _shares(feed: Feed, readings: pl.DataFrame, zone: tzinfo) -> list[tuple[int | None, ...]]:
    ordered = readings.sort("date")
    who, days, keys, amounts, times, _ = (
        column.tolist()
        for column in as_records(feed, ordered, ordered[WHO].to_numpy(), np.empty(0, object))
    )
    sessions: dict[tuple[int, int], list[Reading]] = {}
    for session, reading in zip(
        zip(who, keys, strict=True), map(Reading, days, times, amounts), strict=True
    ):
        sessions.setdefault(session, []).append(reading)
    return [
        (line, day, *totals)
        for (line, _), own in sessions.items()
        for day, totals in session_days(own, feed, zone).items()
    ]
