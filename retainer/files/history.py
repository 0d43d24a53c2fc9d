"""Reads a history folder, or any files, once; then serves it by subscriber or as messages."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from retainer.features.builder import training_inputs
from retainer.files.daily_totals import DailyTotals
from retainer.files.fields import DIGEST, STAMPS
from retainer.files.intake import Intake
from retainer.files.record_keys import as_records
from retainer.files.record_sums import WHO
from retainer.files.spill import open_spill, stacked
from retainer.files.subscriber_rows import attribute_updates, consents, sightings
from retainer.history.simulator import MARKER
from retainer.profiles.calendar import DayCounts, newest_days
from retainer.profiles.changes import AttributeUpdate, Changes, Counting, Usage
from retainer.profiles.codes import encode
from retainer.profiles.volumes import FilledCounts, Volumes, volume_changes
from retainer.profiles.windows import window_totals
from retainer.schemas.attributes import LEFT
from retainer.schemas.days import today
from retainer.schemas.events import DESCRIPTIONS
from retainer.schemas.feeds import Feed
from retainer.settings.root import Settings

_MESSAGE_ROWS = 100_000
_CACHED_ROWS = 65_536  # columns become rows in slices that fit the processor's cache
_DAY = pl.col("date").to_physical()


@contextmanager
def open_history(paths: Sequence[Path], settings: Settings) -> Iterator["History"]:
    with open_spill() as spill:
        daily_totals = DailyTotals(spill, settings.time_zone)
        intake = Intake(daily_totals, settings)
        intake.read(paths)
        near = {up for read in intake.report.files for up in read.file.path.absolute().parents[:2]}
        simulated = any((folder / MARKER).exists() for folder in near)
        yield History(daily_totals, intake, settings, simulated=simulated)


class History:
    def __init__(
        self, daily_totals: DailyTotals, intake: Intake, settings: Settings, *, simulated: bool
    ) -> None:
        self._daily_totals, self._settings, self._ids = daily_totals, settings, daily_totals.ids()
        self.simulated = simulated
        self.report = intake.report
        self.undated_attributes = intake.undated_attributes
        self.subscriber_count = len(self._ids)
        self.filled: FilledCounts = intake.filled
        self.feeds = [feed for feed in settings.all_feeds if self.rows_by_day(feed.name)]
        self.record_feeds = [feed for feed in self.feeds if feed.name in daily_totals.with_records]
        self.first_day = min((day for _, day in self.filled), default=None)
        self.last_day = max((day for _, day in self.filled), default=None)
        self._distrusted: list[int] = []
        self._left_out = np.zeros(len(self._ids), bool)

    @cached_property
    def counts(self) -> DayCounts:
        """All that the calendar is built from. The volumes take another pass over the usage."""
        volumes: Volumes = Counter()
        for feed in self.feeds:
            for rows in self._daily_totals.parts(feed.name):
                usage = _usage(feed, rows)
                for key, fields in feed.windows.items():
                    codes = encode(window_totals(usage.totals, fields))
                    volumes.update(volume_changes(key, usage.day, np.zeros_like(codes), codes))
        return DayCounts(self._settings.all_feeds, self.filled, volumes)

    def leave_out(self, erased_ids: Iterable[str]) -> None:
        """From `chunks`. All of a number goes, even if it has been reissued since."""
        self._left_out = self._ids.is_in(list(erased_ids)).to_numpy()
        if count := int(self._left_out.sum()):
            self.subscriber_count = len(self._ids) - count
            self.report.notes.append(f"Left out {count:,} erased subscribers.")

    def distrust_undated(self, erased_ids: Iterable[str]) -> None:
        """Leaves out their undated rows, unless usage dates those. They may predate the erasure."""
        if self.last_day is None:
            self._distrusted = self._ids.is_in(list(erased_ids)).arg_true().to_list()

    def ignored_by_training(self) -> list[str]:
        """Model inputs that have undated values, and are not declared unchanging."""
        attributes = self._settings.attributes
        undated = self.undated_attributes & {column.name for column in training_inputs(attributes)}
        return sorted(name for name in undated if not attributes[name].unchanging)

    def rows_before(self, source: str, day: int) -> int:
        """Good rows of the files, before they are summed into days."""
        return sum(rows for of, rows in self.rows_by_day(source).items() if of < day)

    def rows_by_day(self, source: str) -> Counter[int]:
        return self._daily_totals.rows_by_day[source]

    def ids(self) -> pl.Series:
        return self._ids

    def ids_in(self, source: str) -> pl.Series:
        numbers = [rows[WHO].unique().sort() for rows in self._daily_totals.parts(source)]
        return self._ids.gather(pl.concat(numbers)) if numbers else self._ids.clear()

    def chunks(
        self,
        subscribers: int = 20_000,
        *,
        unchanging_from: int | None = None,
        records_through: int | None = None,
    ) -> Iterator[Changes]:
        """All events of that many subscribers at a time, in the order of their first rows.

        Undated attributes are dated on the last day. With `unchanging_from`, only those declared
        unchanging are kept, dated on that day, and `left`, dated on its own value.

        Single records are summed. With `records_through`, the last day that will be loaded, they
        come singly too, so that profiles remember the recent ones.
        """
        for start in range(0, len(self._ids), subscribers):
            people, handsets = (self._rows(source, start, subscribers) for source in DESCRIPTIONS)
            usage = {feed: self._rows(feed.name, start, subscribers) for feed in self.feeds}
            changes = Changes(
                self._ids.slice(start, subscribers).to_list(),
                {feed: _usage(feed, rows) for feed, rows in usage.items() if rows is not None},
                [] if people is None else self._updates(people, unchanging_from),
                [] if handsets is None else sightings(handsets, handsets[WHO].to_list()),
                consents=[] if people is None else consents(people, self._settings),
            )
            if records_through is not None:
                self._add_records(changes, start, records_through)
            kept = ~self._left_out[start : start + subscribers]
            if kept.any():
                yield changes if kept.all() else changes.only(kept)

    def messages(
        self,
        source: str,
        first_day: int | None = None,
        last_day: int | None = None,
        *,
        stamped: bool = False,
        as_given: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """Rows dated in that span; usage oldest day first. Undated rows count as the last day's.

        Their `date` stays null, as does an attribute that is not set. `stamped` adds `STAMPS`.
        `as_given` leaves out what single records add, which are the source `records.NAME`.
        """
        day = _DAY.fill_null(self._undated_day())
        span = day.is_between(
            first_day or 0, np.iinfo(np.int32).max if last_day is None else last_day
        )
        stored = self._daily_totals.parts(source, as_given=as_given)
        parts = (self._trusted(rows.filter(span)) for rows in stored)
        hidden = (WHO,) if stamped else (WHO, *STAMPS)
        for rows in parts if source in DESCRIPTIONS else _by_day(parts):
            for some in rows.iter_slices(_MESSAGE_ROWS):
                named = some.select(self._ids.gather(some[WHO]), pl.exclude(hidden))
                yield named.cast({pl.Float32: pl.Float64})

    def _add_records(self, changes: Changes, start: int, last_day: int) -> None:
        settings, summed_before = self._settings, {}
        newest = newest_days(self.filled, self.record_feeds)
        for feed in self.record_feeds:
            closes = min(newest[feed], last_day, today(settings.time_zone) - 1)
            summed_before[feed] = closes - settings.records.late_days
            if (rows := self._rows(feed.records_name, start, len(changes.ids))) is not None:
                who, origin = rows[WHO].to_numpy(), np.empty(len(rows), object)
                changes.records[feed] = as_records(feed, rows, who, origin)
                changes.sums[feed] = changes.usage.pop(feed)
                given = self._rows(feed.name, start, len(changes.ids), as_given=True)
                changes.usage |= {} if given is None else {feed: _usage(feed, given)}
        changes.counting = Counting(settings.time_zone, settings.records.late_days, summed_before)

    def _rows(
        self, source: str, start: int, count: int, *, as_given: bool = False
    ) -> pl.DataFrame | None:
        rows = self._daily_totals.read(source, start, min(start + count, len(self._ids)), as_given)
        if rows is None:
            return None
        return self._trusted(rows).with_columns((pl.col(WHO) - start).cast(pl.Int32))

    def _trusted(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Of a row that is not trusted, only an opt-out is left."""
        if not self._distrusted or DIGEST not in rows.columns:
            return rows
        flag = self._settings.alerts.opt_out_attribute
        doubted = pl.col("date").is_null() & pl.col(WHO).is_in(self._distrusted)
        opt_outs = rows.filter(doubted, flag).select(WHO, flag)
        return pl.concat([rows.filter(~doubted), opt_outs], how="diagonal")

    def _undated_day(self) -> int:
        return today(self._settings.time_zone) if self.last_day is None else self.last_day

    def _updates(self, rows: pl.DataFrame, unchanging_from: int | None) -> list[AttributeUpdate]:
        rows, date = rows.drop_nulls(DIGEST).cast({pl.Date: pl.Int32}), pl.col("date")
        if unchanging_from is not None:
            undated = rows.filter(date.is_null())
            lasting = [name for name, kind in self._settings.attributes.items() if kind.unchanging]
            parts = [
                rows.drop_nulls("date"),
                undated.select(WHO, DIGEST, date.fill_null(unchanging_from), *lasting),
                undated.select(WHO, DIGEST, LEFT, date=LEFT).drop_nulls(),
            ]
            rows = pl.concat(parts, how="diagonal_relaxed")
        return attribute_updates(rows, self.last_day, self._undated_day())


def _by_day(parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    with open_spill() as spill:
        days = set()
        for part in parts:
            for (day,), rows in part.partition_by("date", as_dict=True).items():
                days.add(day)
                spill.add(day, rows)
        for day in sorted(days):
            yield stacked(spill.read(day))


def _usage(feed: Feed, rows: pl.DataFrame) -> Usage:
    totals, done = np.empty((len(rows), len(feed.field_names)), np.float32), 0
    for some in rows.select(feed.field_names).iter_slices(_CACHED_ROWS):
        for at, column in enumerate(some):
            totals[done : done + len(some), at] = column.to_numpy()
        done += len(some)
    who, day = (rows[name].to_physical().to_numpy(writable=True) for name in (WHO, "date"))
    return Usage.of(who, day, totals)
