"""Turns a file's cells into typed, checked rows, and rejects the others with a reason."""

import hashlib
from collections.abc import Iterator
from datetime import date
from functools import cached_property

import polars as pl

from retainer.files.batch import Batch, cell_text, sentinels, tidied
from retainer.files.dates import Dates
from retainer.files.discovery import File
from retainer.files.fields import (
    DIGEST,
    ID,
    OPTED_IN_MS,
    TIME_MS,
    Kind,
    fields_of,
    find_columns,
    kind_name,
    locate,
)
from retainer.files.formats import read_batches
from retainer.files.ids import REPEATED_HEADER, ROW_OF_TOTALS, read_ids
from retainer.files.normalize import Problem, matches, shape
from retainer.files.numbers import Numbers, clock_to_seconds
from retainer.files.report import FileReport
from retainer.profiles.consent import CLOCK_SKEW_MS, IN_THE_FUTURE
from retainer.schemas.attributes import DECIMAL_ZEROS, OPTED_IN
from retainer.schemas.days import clock_ms, to_date, today
from retainer.schemas.events import EARLIEST_DATE, MAX_NUMBER, MAX_TEXT_CHARS
from retainer.schemas.feeds import Feed
from retainer.schemas.values import EXPECTED, FLAGS
from retainer.settings.files import Layout, Limits
from retainer.settings.root import Settings

_SHOWN_CHARS = 40


class Cleaner:
    """Reads one file as one kind of rows."""

    def __init__(self, file: File, kind: Kind, layout: Layout, settings: Settings) -> None:
        self.report = FileReport(file, kind_name(kind))
        self._file, self._kind, self._layout = file, kind, layout
        self._fields = fields_of(kind, settings.attributes)
        self._numbers = Numbers(str(file), layout.decimal)
        self._dates = Dates(
            str(file), layout, settings.time_zone, months=not isinstance(kind, Feed)
        )
        self._country, self._flag = settings.country, settings.alerts.opt_out_attribute
        self._tomorrow = to_date(today(settings.time_zone) + 1)

    def rows(self, catalogue: pl.DataFrame | None = None) -> Iterator[pl.DataFrame]:
        """Batches with every field of that kind's messages."""
        for batch in read_batches(self._file, self._layout):
            if batch.lines.is_empty():
                self.report.count(batch)
                continue
            batch = self._filtered(batch)
            cells = self._cells(batch)
            values = self._values(cells, batch)
            problems: list[Problem] = []
            if ID in cells:
                header = self.report.columns[ID]
                ids, problems = read_ids(cells[ID], header, self._layout, self._country)
                values = values.with_columns(ids.alias(ID))
                furniture = (p.rows for p in problems if p.text in (REPEATED_HEADER, ROW_OF_TOTALS))
                self.report.furniture += sum(int(rows.sum()) for rows in furniture)
            rows, lacking = shape(self._kind, values, self._layout, self._fields, catalogue)
            problems += [*self._problems(cells, values), *lacking]
            if self._kind == "subscribers":
                yield self._subscribers(rows, problems, cells, batch)
                continue
            reasons = _first_reasons(problems, cells)
            self.report.count(batch, reasons)
            yield rows if reasons is None else rows.filter(reasons.is_null())

    def _subscribers(
        self, rows: pl.DataFrame, problems: list[Problem], cells: dict[str, pl.Series], batch: Batch
    ) -> pl.DataFrame:
        """A bad attribute costs that cell. A bad date costs the row, all but an opt-out."""
        rows = self._with_stamps(rows, cells)
        is_early = pl.col(OPTED_IN_MS) > clock_ms() + CLOCK_SKEW_MS
        is_early = is_early.fill_null(pl.col(OPTED_IN) >= self._tomorrow)
        problems.append(Problem(OPTED_IN, IN_THE_FUTURE, rows.select(is_early).to_series()))
        problems = [problem for problem in problems if problem.rows.any()]
        for name, _, bad in problems:
            if name != ID:
                lost = (name, OPTED_IN_MS) if name == OPTED_IN else (name,)
                rows = rows.with_columns(pl.when(~bad.fill_null(False)).then(n) for n in lost)

        # An opt-out that cannot be read is as grave as a row that cannot.
        keys = (ID, "date", self._flag)
        grave = [problem for problem in problems if problem.field in keys]
        self.report.count(batch, _first_reasons(grave, cells))
        for name in dict.fromkeys(p.field for p in problems if p.field not in keys):
            own = [problem for problem in problems if problem.field == name]
            self.report.count_cells(batch, _first_reasons(own, cells))

        def has_bad(name: str) -> pl.Expr:
            found = (problem.rows.fill_null(False) for problem in problems if problem.field == name)
            return pl.any_horizontal(False, *found)

        opted_out = pl.any_horizontal(self._flag, *self._repeated_flags(batch)).fill_null(False)
        kept = pl.when(~has_bad("date")).then(pl.exclude(ID, DIGEST, self._flag)).name.keep()
        flag = pl.when(opted_out).then(True).when(~has_bad("date")).then(self._flag)
        usable = ~has_bad(ID) & (opted_out | ~has_bad("date"))
        return (
            rows.with_columns(kept, flag.alias(self._flag), _usable=usable)
            .filter("_usable")
            .drop("_usable")
        )

    def _with_stamps(self, rows: pl.DataFrame, cells: dict[str, pl.Series]) -> pl.DataFrame:
        return rows.with_columns(
            *(
                self._dates.times_ms(cells[name], rows[name]).alias(stamp)
                if name in cells
                else pl.lit(None, pl.Int64).alias(stamp)
                for name, stamp in (("date", TIME_MS), (OPTED_IN, OPTED_IN_MS))
            ),
            pl.lit(self._digest, pl.UInt64).alias(DIGEST),
        )

    def _repeated_flags(self, batch: Batch) -> list[pl.Series]:
        """Two tables that were joined may each have a column of opt-outs."""
        same = batch.positions(self.report.columns.get(self._flag, ""))
        return [_flags(batch.cells.to_series(at)) for at in same] if len(same) > 1 else []

    @cached_property
    def _digest(self) -> int:
        """Tells the file when it comes again. Under another mapping it is another file."""
        with self._file.open() as stream:
            digest = hashlib.file_digest(stream, "sha256")  # type: ignore[call-overload]
        digest.update(self._layout.model_dump_json(exclude_defaults=True).encode())
        return int.from_bytes(digest.digest()[:8])

    def _filtered(self, batch: Batch) -> Batch:
        layout, rows = self._layout, len(batch.lines)
        for keep, filters in ((True, layout.keep), (False, layout.drop)):
            for column, listed in filters.items():
                at = locate(layout.columns.get(column, column), batch, str(self._file))
                batch = batch.where(matches(cell_text(batch.cells.to_series(at)), listed) == keep)
        self.report.read += rows - len(batch.lines)
        self.report.filtered += rows - len(batch.lines)
        return batch

    def _cells(self, batch: Batch) -> dict[str, pl.Series]:
        found = find_columns(self._kind, self._layout, self._fields, batch, str(self._file))
        labels = [name or f"column {at + 1}" for at, name in enumerate(batch.names)]
        self.report.columns |= {name: labels[at] for name, at in found.items()}
        self.report.unused_columns = [n for at, n in enumerate(labels) if at not in found.values()]
        columns = {name: batch.cells.to_series(at) for name, at in found.items()}
        return {n: cells if n == ID else self._column(n, cells) for n, cells in columns.items()}

    def _column(self, name: str, cells: pl.Series) -> pl.Series:
        """Most columns are plain whole numbers or ISO dates, which need no closer look."""
        layout, kind = self._layout, self._fields[name].type
        if cells.dtype == pl.String and not sentinels(layout.null_values):
            plain = None
            if kind == "number":
                plain = cells.cast(pl.Int64, strict=False)
            elif kind == "date" and not layout.date_format and (cells.str.len_bytes() == 10).all():
                plain = cells.str.to_date("%Y-%m-%d", strict=False)
            if plain is not None and plain.null_count() == cells.null_count():
                return plain
        return tidied(cells, layout.null_values)

    def _values(self, cells: dict[str, pl.Series], batch: Batch) -> pl.DataFrame:
        numbers, dates, flags = (
            [name for name in cells if self._fields[name].type == kind] for kind in EXPECTED
        )
        amounts = [clock_to_seconds(cells[n]) if "seconds" in n else cells[n] for n in numbers]
        values = dict(zip(numbers, self._numbers.parse(amounts, batch), strict=True))
        values |= zip(dates, self._dates.parse([cells[n] for n in dates], batch), strict=True)
        values |= {name: _flags(cells[name]) for name in flags}
        for name in cells:
            if self._fields[name].type == "category":
                values[name] = cell_text(cells[name]).str.replace(DECIMAL_ZEROS, "$1")
        for name in self._layout.scale.keys() & values:
            values[name] = values[name].cast(pl.Float64) * self._layout.scale[name]
        texts = {name: cell_text(cells[name]) for name in cells.keys() - values.keys() - {ID}}
        return pl.DataFrame(values | texts)

    def _problems(self, cells: dict[str, pl.Series], values: pl.DataFrame) -> Iterator[Problem]:
        for value in values.drop(ID, strict=False):
            name, kind = value.name, self._fields[value.name].type
            if name == "date" and self._kind != "subscribers":
                yield Problem(name, "is missing", cells[name].is_null())
            if value.null_count() > cells[name].null_count():
                unread = value.is_null() & cells[name].is_not_null()
                yield Problem(name, f"is not {EXPECTED[kind]}", unread)
            if kind == "number":
                yield from self._out_of_range(value)
            elif kind == "date":
                yield from self._out_of_time(value)
            elif kind != "flag":
                yield _too_long(name, value, MAX_TEXT_CHARS)

    def _out_of_range(self, value: pl.Series) -> Iterator[Problem]:
        declared, own = self._fields[value.name], self._layout.limits.get(value.name, Limits())
        low = max(limit for limit in (-MAX_NUMBER, declared.min, own.min) if limit is not None)
        high = min(limit for limit in (MAX_NUMBER, declared.max, own.max) if limit is not None)
        yield Problem(value.name, f"is below {low:g}", value < low)
        yield Problem(value.name, f"is above {high:g}", value > high)  # as NaN is, to Polars

    def _out_of_time(self, value: pl.Series) -> Iterator[Problem]:
        earliest, latest, too_late = date.min, date.max, f"is after {date.max}"
        if value.name == "date":
            earliest, latest, too_late = EARLIEST_DATE, self._tomorrow, "is after tomorrow"
        yield Problem(value.name, f"is before {earliest}", value < earliest)
        yield Problem(value.name, too_late, value > latest)


def _flags(cells: pl.Series) -> pl.Series:
    words = cell_text(cells).str.strip_chars().str.to_lowercase()
    return words.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)


def _too_long(name: str, texts: pl.Series, most: int) -> Problem:
    return Problem(name, f"has over {most} characters", texts.str.len_chars() > most)


def _first_reasons(problems: list[Problem], cells: dict[str, pl.Series]) -> pl.Series | None:
    """Null for a good row; None if all are good."""
    reasons = None
    for name, text, rows in problems:
        if rows.any():
            if reasons is None:
                reasons = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
            at = (rows & reasons.is_null()).arg_true()
            shown = pl.repeat("", len(at), eager=True)
            if name in cells:
                shown = (": " + cell_text(cells[name][at]).str.head(_SHOWN_CHARS)).fill_null("")
            reasons.scatter(at, f"{name} {text}" + shown)
    return reasons
