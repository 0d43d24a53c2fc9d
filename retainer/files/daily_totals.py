"""Files clean rows by subscriber, and sums usage into days, a bucket of subscribers at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import tzinfo
from itertools import pairwise

import numpy as np
import polars as pl

from retainer.files.batch import run_starts
from retainer.files.fields import ID
from retainer.files.record_sums import WHO, distinct, summed
from retainer.files.spill import Spill, stacked
from retainer.schemas.feeds import Feed

BUCKET_SUBSCRIBERS = 5000
_RECORDS_AT_ONCE = 2_000_000

_SLICE_ROWS = 2000  # slices shorter than this on average cost more than copying the rows
_DAY_BITS = 20  # days since 1970 fit
_GIVEN, _UNSUMMED = "given", "unsummed"  # a feed's own totals; its records as they came
_KEY = (pl.col(WHO).cast(pl.Int64) * 2**_DAY_BITS + pl.col("date").to_physical()).alias("key")


class DailyTotals:
    def __init__(self, spill: Spill, zone: tzinfo) -> None:
        self._spill, self._zone = spill, zone
        self._numbering = pl.Categories.random()
        self._alive = pl.Series(dtype=pl.Categorical(self._numbering))  # or Polars forgets them
        self.rows_by_day: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self.days_in_conflict: Counter[Feed] = Counter()  # given more than one total
        self.repeats: Counter[Feed] = Counter()  # records that were dropped as such
        self.with_records: set[str] = set()

    def ids(self) -> pl.Series:
        return self._numbering.to_series().alias(ID)

    def add(self, source: str, rows: pl.DataFrame, *, records: bool = False) -> None:
        self.with_records |= {source} if records else set()
        self.rows_by_day[source].update(count_days(rows["date"]))
        starts = run_starts(rows[ID]).arg_true()
        numbers = rows[ID][starts].rechunk().cast(self._alive.dtype).to_physical().to_numpy()
        lengths = np.diff(starts.to_numpy(), append=len(rows))
        numbered = rows.drop(ID).with_columns(pl.Series(WHO, numbers.repeat(lengths)))
        for bucket, part in _by_bucket(numbered):
            self._spill.add((source, _UNSUMMED if records else None, bucket), part)

    def consolidate(self, feed: Feed) -> Counter[int]:
        """Leaves one row for each subscriber's day, and returns how many rows each day has."""
        days: Counter[int] = Counter()
        for bucket in self._buckets():
            days.update(self._consolidate_bucket(feed, bucket))
        return days

    def parts(self, source: str, *, as_given: bool = False) -> Iterator[pl.DataFrame]:
        """All rows, a bucket at a time. `as_given` leaves out the sums of records."""
        kind = self._kind(source, as_given)
        for bucket in self._buckets():
            if frames := self._spill.read((source, kind, bucket)):
                yield stacked(frames)

    def read(self, source: str, start: int, stop: int, as_given: bool) -> pl.DataFrame | None:
        """The rows of the subscribers numbered from `start` up to `stop`."""
        kind = self._kind(source, as_given)
        buckets = range(start // BUCKET_SUBSCRIBERS, (stop - 1) // BUCKET_SUBSCRIBERS + 1)
        parts = [part for bucket in buckets for part in self._spill.read((source, kind, bucket))]
        if not parts:
            return None
        rows = stacked(parts)
        return rows.filter(rows[WHO].is_between(start, stop - 1))

    def _kind(self, source: str, as_given: bool) -> str | None:
        return _GIVEN if as_given and source in self.with_records else None

    def _buckets(self) -> range:
        return range(len(self.ids()) // BUCKET_SUBSCRIBERS + 1)

    def _consolidate_bucket(self, feed: Feed, bucket: int) -> Counter[int]:
        key = feed.name, None, bucket
        given, sums = self._spill.read(key), list(self._sum_records(feed, bucket))
        if not given and not sums:
            return Counter()
        if given and feed.name in self.with_records:
            self._spill.add((feed.name, _GIVEN, bucket), stacked(given))
        rows = stacked([part.select("date", *feed.field_names, WHO) for part in (*sums, *given)])
        if sums or not _rises(rows):
            rows = rows.sort(_KEY)
            rows = rows if _rises(rows) else self._one_a_day(feed, rows)
            self._spill.remove(key)
            self._spill.add(key, rows)
        return count_days(rows["date"])

    def _sum_records(self, feed: Feed, bucket: int) -> Iterator[pl.DataFrame]:
        frames = self._spill.read((feed.name, _UNSUMMED, bucket))
        slices = -(-sum(map(len, frames)) // _RECORDS_AT_ONCE)
        for number in range(slices):
            rows = stacked([frame.filter(pl.col(WHO) % slices == number) for frame in frames])
            records = distinct(feed, rows)
            self.repeats[feed] += len(rows) - len(records)
            self._spill.add((feed.records_name, None, bucket), records)
            yield summed(feed, records, self._zone)
        self._spill.remove((feed.name, _UNSUMMED, bucket))

    def _one_a_day(self, feed: Feed, rows: pl.DataFrame) -> pl.DataFrame:
        """A day given twice keeps its largest totals or its lowest levels, as in a profile."""
        totals = [pl.col(name) for name in feed.field_names]
        if feed.is_level:
            lowest = rows.group_by(WHO, "date", maintain_order=True).agg(t.min() for t in totals)
            return lowest.select(rows.columns)
        # Zeros are no conflict: a row for one direction has them for the other.
        differs = (total.max() != pl.when(total > 0).then(total).min() for total in totals)
        days = rows.group_by(WHO, "date", maintain_order=True).agg(
            *(total.max() for total in totals), differs=pl.any_horizontal(differs)
        )
        self.days_in_conflict[feed] += int(days["differs"].sum())
        return days.select(rows.columns)


def count_days(dates: pl.Series) -> Counter[int]:
    counts = np.bincount(dates.drop_nulls().to_physical().to_numpy())
    days = np.flatnonzero(counts)
    return Counter(dict(zip(days.tolist(), counts[days].tolist(), strict=True)))


def _by_bucket(rows: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    buckets = (rows[WHO] // BUCKET_SUBSCRIBERS).alias("_bucket")
    starts = run_starts(buckets).arg_true()
    if len(starts) * _SLICE_ROWS < len(rows):
        for start, stop in pairwise([*starts, len(rows)]):
            yield buckets[start], rows[start:stop]
    else:
        for part in rows.with_columns(buckets).partition_by(buckets.name):
            yield part[0, buckets.name], part.drop(buckets.name)


def _rises(rows: pl.DataFrame) -> bool:
    keys = rows.select(_KEY).to_series().to_numpy()
    return bool((keys[1:] > keys[:-1]).all())
