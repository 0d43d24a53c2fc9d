"""Turns a file's cells into typed, checked rows, and rejects the others with a reason."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from retainer.history.batch import TOTAL, Batch, cell_text, run_starts, sentinels, tidied
from retainer.history.dates import Dates
from retainer.history.fields import ID, Kind, fields_of, find_columns, locate
from retainer.history.files import File
from retainer.history.formats import read_batches
from retainer.history.numbers import Numbers, clock_to_seconds
from retainer.history.report import FileReport
from retainer.history.shaping import Problem, matches, shape
from retainer.schemas.days import to_date, today
from retainer.schemas.events import (
    EARLIEST_DATE,
    FEEDS,
    MAX_ID_CHARS,
    MAX_NUMBER,
    MAX_TEXT_CHARS,
)
from retainer.schemas.files import Layout, Limits
from retainer.schemas.settings import Settings

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
_EXPECTED = {"number": "a number", "date": "a date", "flag": "true or false"}
_FALSE_IDS = {
    r"^[0-9][.,][0-9]+[eE]\+[0-9]+$": "was rounded by a spreadsheet",
    TOTAL: "marks a row of totals",
}
_SHOWN_CHARS = 40


class Cleaner:
    """Reads one file as one kind of rows."""

    def __init__(self, file: File, kind: Kind, layout: Layout, settings: Settings) -> None:
        self.report = FileReport(file, kind)
        self._file, self._kind, self._layout = file, kind, layout
        self._fields = fields_of(kind, settings.attributes)
        self._numbers = Numbers(str(file), layout.decimal)
        self._dates = Dates(str(file), layout, settings.time_zone, months=kind not in FEEDS)
        self._tomorrow = to_date(today(settings.time_zone) + 1)

    def rows(self, catalogue: pl.DataFrame | None = None) -> Iterator[pl.DataFrame]:
        """Batches with every field of that kind's messages."""
        for batch in read_batches(self._file, self._layout):
            if batch.lines.is_empty():
                self.report.count(batch)
                continue
            batch = self._filtered(batch)
            cells = self._cells(batch)
            false_ids = self._tidy_ids(cells) if ID in cells else []
            values = self._values(cells, batch)
            rows, lacking = shape(self._kind, values, self._layout, self._fields, catalogue)
            reasons = _first_reasons([*false_ids, *self._problems(cells, values), *lacking], cells)
            self.report.count(batch, reasons)
            yield rows if reasons is None else rows.filter(reasons.is_null())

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

    def _tidy_ids(self, cells: dict[str, pl.Series]) -> list[Problem]:
        """Looks at each run of one id once: files are often ordered by subscriber."""
        runs = cell_text(cells[ID].filter(run_starts(cells[ID])))
        tidy, header = tidied(runs, self._layout.null_values), self.report.columns[ID]
        if tidy.equals(runs) and not any(rows.any() for _, _, rows in _false_ids(runs, header)):
            return []
        cells[ID] = tidied(cell_text(cells[ID]), self._layout.null_values)
        return _false_ids(cells[ID], header)

    def _values(self, cells: dict[str, pl.Series], batch: Batch) -> pl.DataFrame:
        numbers, dates, flags = (
            [name for name in cells if self._fields[name].type == kind] for kind in _EXPECTED
        )
        amounts = [clock_to_seconds(cells[n]) if "seconds" in n else cells[n] for n in numbers]
        values = dict(zip(numbers, self._numbers.parse(amounts, batch), strict=True))
        values |= zip(dates, self._dates.parse([cells[n] for n in dates], batch), strict=True)
        for name in flags:
            words = cell_text(cells[name]).str.to_lowercase()
            values[name] = words.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        for name in self._layout.scale.keys() & values:
            values[name] = values[name].cast(pl.Float64) * self._layout.scale[name]
        return pl.DataFrame({n: values[n] if n in values else cell_text(cells[n]) for n in cells})

    def _problems(self, cells: dict[str, pl.Series], values: pl.DataFrame) -> Iterator[Problem]:
        for value in values.drop(ID, strict=False):
            name, kind = value.name, self._fields[value.name].type
            if name == "date" and self._kind != "subscribers":
                yield Problem(name, "is missing", cells[name].is_null())
            if value.null_count() > cells[name].null_count():
                unread = value.is_null() & cells[name].is_not_null()
                yield Problem(name, f"is not {_EXPECTED[kind]}", unread)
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


def _false_ids(ids: pl.Series, header: str) -> list[Problem]:
    return [
        Problem(ID, "is missing", ids.is_null()),
        _too_long(ID, ids, MAX_ID_CHARS),
        Problem(ID, "repeats the header", ids == header),
        *(Problem(ID, why, ids.str.contains(pattern)) for pattern, why in _FALSE_IDS.items()),
    ]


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
