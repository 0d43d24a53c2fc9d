"""Turns cells into typed, checked rows. Files and messages both pass through here."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

import polars as pl

from retainer.files.batch import Batch, cell_text, sentinels, tidied
from retainer.files.dates import Dates
from retainer.files.fields import (
    ID,
    OPTED_IN_MS,
    PART,
    TIME_MS,
    Kind,
    fields_of,
    find_columns,
    locate,
)
from retainer.files.ids import read_ids
from retainer.files.normalize import Problem, matches, shape
from retainer.files.numbers import Numbers, clock_to_seconds
from retainer.files.record_keys import READING_MS, identify
from retainer.profiles.consent import CLOCK_SKEW_MS, IN_THE_FUTURE
from retainer.schemas.attributes import DECIMAL_ZEROS, OPTED_IN, Attribute
from retainer.schemas.days import day_at, to_date
from retainer.schemas.events import CUMULATIVE, EARLIEST_DATE, MAX_NUMBER, MAX_TEXT_CHARS, RECORD_ID
from retainer.schemas.feeds import Feed
from retainer.schemas.values import EXPECTED, FLAGS
from retainer.settings.files import Layout, Limits
from retainer.settings.root import Settings

TOO_EARLY, TOO_LATE = f"is before {EARLIEST_DATE}", "is after tomorrow"


class Cleaned(NamedTuple):
    """`rows`, `usable`, the cells and the problems all go by the rows of `batch`."""

    batch: Batch  # what `keep` and `drop` have left
    columns: dict[str, int]  # the position of each field that it has
    cells: dict[str, pl.Series]
    rows: pl.DataFrame  # with every field of that kind's messages
    usable: pl.Series
    grave: list[Problem]  # the row is reported as rejected
    minor: list[Problem]  # only that cell is lost


class Cleaner:
    """Reads one file, or one topic, as one kind of rows."""

    def __init__(
        self,
        name: str,
        kind: Kind,
        layout: Layout,
        settings: Settings,
        *,
        of_messages: bool = False,
    ) -> None:
        """What a message means must not depend on which others were fetched with it."""
        self._name, self._kind, self._layout, self._settings = name, kind, layout, settings
        self._of_messages, self._fields = of_messages, fields_of(kind, settings.attributes)
        self._numbers = Numbers(name, layout.decimal, infer=not of_messages)
        is_feed = isinstance(kind, Feed)
        self._dates = Dates(
            name,
            layout,
            settings.time_zone,
            # A month would date a message's opt-out before an opt-in that it came after.
            months=not is_feed and not (of_messages and kind == "subscribers"),
            whole_days=is_feed and not layout.has_records,
            infer=not of_messages,
        )

    def clean(self, batch: Batch, now_ms: int, catalogue: pl.DataFrame | None = None) -> Cleaned:
        batch, tomorrow = self._filtered(batch), day_at(now_ms / 1000, self._settings.time_zone) + 1
        columns = find_columns(self._kind, self._layout, self._fields, batch, self._name)
        cells = self._cells(batch, columns)
        values = self._values(cells, batch)
        problems: list[Problem] = []
        if ID in cells:
            header = None if self._of_messages else batch.names[columns[ID]]
            ids, problems = read_ids(cells[ID], header, self._gaps(ID), self._settings.country)
            values = values.with_columns(ids.alias(ID))
        problems += self._unread(cells, values)
        values = _added_up(values)
        beyond = [p for p in self._beyond_limits(values, to_date(tomorrow)) if p.rows.any()]
        given = self._layout.columns if self._of_messages else columns
        rows, lacking = shape(self._kind, values, self._layout, self._fields, catalogue, given)
        problems = [problem for problem in (*problems, *beyond, *lacking) if problem.rows.any()]

        cleaned = Cleaned(batch, columns, cells, rows, ~_any(problems, len(rows)), problems, [])
        if self._kind == "subscribers":
            return self._subscribers(cleaned, now_ms, to_date(tomorrow))
        if isinstance(self._kind, Feed) and self._layout.has_records and not self._kind.is_level:
            return self._records(self._kind, cleaned, beyond)
        return cleaned

    def advice(self, cleaned: Cleaned, field: str, text: str, rows: pl.Series) -> str | None:
        """For a `Problem` that a setting may solve."""
        is_undated = field == "date" and text == f"is not {EXPECTED['date']}"
        return self._dates.advice(cleaned.cells[field].filter(rows)) if is_undated else None

    def _subscribers(self, cleaned: Cleaned, now_ms: int, tomorrow: date) -> Cleaned:
        """A bad attribute costs that cell. A bad date costs the row, all but an opt-out."""
        rows, cells, flag = cleaned.rows, cleaned.cells, self._settings.alerts.opt_out_attribute
        rows = rows.with_columns(
            self._dates.times_ms(cells[name], rows[name]).alias(stamp)
            if name in cells and rows[name].count()
            else pl.lit(None, pl.Int64).alias(stamp)
            for name, stamp in (("date", TIME_MS), (OPTED_IN, OPTED_IN_MS))
        )
        is_early = (rows[OPTED_IN_MS] > now_ms + CLOCK_SKEW_MS).fill_null(
            rows[OPTED_IN] >= tomorrow
        )
        problems = [*cleaned.grave, *[Problem(OPTED_IN, IN_THE_FUTURE, is_early)] * is_early.any()]
        for name, _, bad in problems:
            if name != ID:
                rows = _without(rows, (name, OPTED_IN_MS) if name == OPTED_IN else (name,), bad)

        bad_id, bad_date = (
            _any([p for p in problems if p.field == name], len(rows)) for name in (ID, "date")
        )
        # Two tables that were joined may each have a column of opt-outs.
        batch, at = cleaned.batch, cleaned.columns.get(flag)
        same = [] if at is None else batch.positions(batch.names[at])
        repeated = [_flags(batch.cells.to_series(n)) for n in same] if len(same) > 1 else []
        opted_out = rows.select(pl.any_horizontal(flag, *repeated).fill_null(False)).to_series()
        if bad_date.any():
            rows = _without(rows, [name for name in rows.columns if name != ID], bad_date)
        keys = (ID, "date", flag)  # an opt-out that cannot be read is as grave as a row that cannot
        return cleaned._replace(
            rows=rows.with_columns(pl.when(opted_out).then(True).otherwise(flag).alias(flag)),
            usable=~bad_id & (opted_out | ~bad_date),
            grave=[problem for problem in problems if problem.field in keys],
            minor=[problem for problem in problems if problem.field not in keys],
        )

    def _records(self, feed: Feed, cleaned: Cleaned, beyond: list[Problem]) -> Cleaned:
        """A call of an impossible length is still a call."""
        rows, amounts = cleaned.rows, list(feed.field_names)
        instants_ms = self._dates.instants_ms(cleaned.cells["date"], rows["date"])
        is_reading = rows[CUMULATIVE].fill_null(self._layout.rows == "sessions")
        # By the amounts as they came, so that other limits do not make it another record.
        rows = rows.with_columns(
            *identify(rows[amounts], rows[RECORD_ID], instants_ms),
            (instants_ms * is_reading).fill_null(0).alias(READING_MS),
        )
        minor = [p for p in beyond if self._fields[p.field].type == "number"]
        grave = [p for p in cleaned.grave if not any(p is other for other in minor)]
        for name, _, bad in minor:
            ways = (f"out_{name}", f"in_{name}") if name in feed.directed else (name,)
            for way in ways:  # the other direction's zero is still known
                rows = _without(rows, [way], bad & (rows[way] != 0))
        usable = ~_any(grave, len(rows))
        if is_reading.any():
            grave.append(Problem(RECORD_ID, "is missing", is_reading & rows[RECORD_ID].is_null()))
            grave.append(Problem("date", "has no time of day", is_reading & instants_ms.is_null()))
            # A session counts from its first reading that holds anything.
            counters = [name for at, name in enumerate(amounts) if at not in feed.counter_places]
            has_begun = rows.select(pl.any_horizontal(pl.col(counters or amounts) > 0)).to_series()
            usable = ~_any(grave, len(rows)) & (~is_reading | has_begun.fill_null(False))
        return cleaned._replace(rows=rows, usable=usable, grave=grave, minor=minor)

    def _filtered(self, batch: Batch) -> Batch:
        layout = self._layout
        for keep, filters in ((True, layout.keep), (False, layout.drop)):
            for column, listed in filters.items():
                at = locate((layout.columns_of(column) or [column])[0], batch, self._name)
                batch = batch.where(matches(cell_text(batch.cells.to_series(at)), listed) == keep)
        return batch

    def _field(self, name: str) -> Attribute:
        return self._fields[name.partition(PART)[0]]

    def _gaps(self, name: str) -> tuple[str, ...]:
        """A message has null for a gap, so its text may well be `NA`."""
        is_set = "null_values" in self._layout.model_fields_set
        is_text = self._field(name).type not in EXPECTED
        return () if self._of_messages and is_text and not is_set else self._layout.null_values

    def _cells(self, batch: Batch, columns: dict[str, int]) -> dict[str, pl.Series]:
        cells = {name: batch.cells.to_series(at) for name, at in columns.items()}
        for name in self._layout.columns:
            parts = [part for part in cells if part.startswith(name + PART)]
            if parts and self._fields[name].type != "number":
                texts = [
                    tidied(cell_text(c), self._gaps(name))
                    for c in (cells[name], *map(cells.pop, parts))
                ]
                joined = pl.concat_str(
                    texts, separator="" if name == ID else " ", ignore_nulls=name != ID
                )
                cells[name] = pl.select(joined).to_series()
        return {name: own if name == ID else self._column(name, own) for name, own in cells.items()}

    def _column(self, name: str, cells: pl.Series) -> pl.Series:
        """Most columns are plain whole numbers or ISO dates, which need no closer look."""
        layout, kind = self._layout, self._field(name).type
        if cells.dtype == pl.String and not sentinels(layout.null_values):
            plain = None
            if kind == "number":
                plain = cells.cast(pl.Int64, strict=False)
            elif kind == "date" and not layout.date_format and (cells.str.len_bytes() == 10).all():
                plain = cells.str.to_date("%Y-%m-%d", strict=False)
            if plain is not None and plain.null_count() == cells.null_count():
                return plain
        return tidied(cells, self._gaps(name))

    def _values(self, cells: dict[str, pl.Series], batch: Batch) -> pl.DataFrame:
        numbers, dates, flags = (
            [name for name in cells if self._field(name).type == kind] for kind in EXPECTED
        )
        amounts = [clock_to_seconds(cells[n]) if "seconds" in n else cells[n] for n in numbers]
        values = dict(zip(numbers, self._numbers.parse(amounts, batch), strict=True))
        values |= zip(dates, self._dates.parse([cells[n] for n in dates], batch), strict=True)
        values |= {name: _flags(cells[name]) for name in flags}
        for name in cells:
            if self._field(name).type == "category":
                values[name] = cell_text(cells[name]).str.replace(DECIMAL_ZEROS, "$1")
        for name in numbers:
            field, _, part = name.partition(PART)
            if scales := self._layout.scales_of(field):
                values[name] = values[name].cast(pl.Float64) * scales[int(part or 0)]
        texts = {name: cell_text(cells[name]) for name in cells.keys() - values.keys() - {ID}}
        return pl.DataFrame(values | texts)

    def _unread(self, cells: dict[str, pl.Series], values: pl.DataFrame) -> Iterator[Problem]:
        for value in values.drop(ID, strict=False):
            name, kind = value.name, self._field(value.name).type
            if name == "date" and self._kind != "subscribers":
                yield Problem(name, "is missing", cells[name].is_null())
            if value.null_count() > cells[name].null_count():
                unread = value.is_null() & cells[name].is_not_null()
                yield Problem(name.partition(PART)[0], f"is not {EXPECTED[kind]}", unread)

    def _beyond_limits(self, values: pl.DataFrame, tomorrow: date) -> Iterator[Problem]:
        for value in values.drop(ID, strict=False):
            name, declared = value.name, self._fields[value.name]
            if not value.count():
                continue
            if declared.type == "number":
                own = self._layout.limits.get(name, Limits())
                low = max(at for at in (-MAX_NUMBER, declared.min, own.min) if at is not None)
                high = min(at for at in (MAX_NUMBER, declared.max, own.max) if at is not None)
                yield Problem(name, f"is below {low:g}", value < low)
                yield Problem(name, f"is above {high:g}", value > high)  # as NaN is, to Polars
            elif name == "date":
                yield Problem(name, TOO_EARLY, value < EARLIEST_DATE)
                yield Problem(name, TOO_LATE, value > tomorrow)
            elif declared.type == "date":
                yield Problem(name, f"is before {date.min}", value < date.min)
                yield Problem(name, f"is after {date.max}", value > date.max)
            elif declared.type != "flag":
                too_long = value.str.len_chars() > MAX_TEXT_CHARS
                yield Problem(name, f"has over {MAX_TEXT_CHARS} characters", too_long)


def _added_up(values: pl.DataFrame) -> pl.DataFrame:
    """An amount from several columns is unknown only if all of them are."""
    for part in (name for name in values.columns if PART in name):
        first, other = pl.col(part.partition(PART)[0]), pl.col(part)
        values = values.with_columns(pl.coalesce(first + other, first, other)).drop(part)
    return values


def _any(problems: list[Problem], count: int) -> pl.Series:
    found = pl.repeat(False, count, eager=True)
    for problem in problems:
        found |= problem.rows.fill_null(False)
    return found


def _without(rows: pl.DataFrame, names: Iterable[str], bad: pl.Series) -> pl.DataFrame:
    return rows.with_columns(pl.when(~bad.fill_null(False)).then(name) for name in names)


def _flags(cells: pl.Series) -> pl.Series:
    words = cell_text(cells).str.strip_chars().str.to_lowercase()
    return words.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)
