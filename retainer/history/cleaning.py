"""Turns a file's cells into typed, checked rows, and rejects the others with a reason."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from retainer.history.batch import Batch, cell_text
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
_ROUNDED_ID = r"^[0-9][.,][0-9]+[eE]\+[0-9]+$"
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
            values = self._values(cells, batch)
            rows, lacking = shape(self._kind, values, self._layout, self._fields, catalogue)
            reasons = _first_reasons([*self._problems(cells, values), *lacking], cells)
            self.report.count(batch, reasons)
            yield rows if reasons is None else rows.filter(reasons.is_null())

    def _filtered(self, batch: Batch) -> Batch:
        layout, wanted = self._layout, None
        for keep, filters in ((True, layout.keep), (False, layout.drop)):
            for column, listed in filters.items():
                at = locate(layout.columns.get(column, column), batch, str(self._file))
                passes = matches(cell_text(batch.cells.to_series(at)), listed) == keep
                wanted = passes if wanted is None else wanted & passes
        if wanted is not None:
            dropped = int((~wanted).sum())
            self.report.read += dropped
            self.report.filtered += dropped
            batch.cells, batch.lines = batch.cells.filter(wanted), batch.lines.filter(wanted)
        return batch

    def _cells(self, batch: Batch) -> dict[str, pl.Series]:
        found = find_columns(self._kind, self._layout, self._fields, batch, str(self._file))
        labels = [name or f"column {at + 1}" for at, name in enumerate(batch.names)]
        self.report.columns |= {name: labels[at] for name, at in found.items()}
        self.report.unused_columns = [n for at, n in enumerate(labels) if at not in found.values()]
        tidied = batch.tidied(list(found.values()), self._layout.null_values)
        return dict(zip(found, tidied, strict=True))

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
        for value in values:
            name, kind = value.name, self._fields[value.name].type
            if name == ID or (name == "date" and self._kind != "subscribers"):
                yield Problem(name, "is missing", cells[name].is_null())
            if value.null_count() > cells[name].null_count():
                unread = value.is_null() & cells[name].is_not_null()
                yield Problem(name, f"is not {_EXPECTED[kind]}", unread)
            if kind == "number":
                yield from self._out_of_range(value)
            elif kind == "date":
                yield from self._out_of_time(value)
            elif kind != "flag":
                most = MAX_ID_CHARS if name == ID else MAX_TEXT_CHARS
                if (value.str.len_bytes() > most).any():
                    yield Problem(name, f"has over {most} characters", value.str.len_chars() > most)
        if ID in values:
            yield from _false_ids(values[ID], self.report.columns[ID])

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


def _false_ids(ids: pl.Series, header: str) -> Iterator[Problem]:
    runs = ids.rle().struct.field("value")  # far fewer, in a file ordered by subscriber
    if (runs == header).any():
        yield Problem(ID, "repeats the header", ids == header)
    if runs.str.contains(_ROUNDED_ID).any():
        yield Problem(ID, "was rounded by a spreadsheet", ids.str.contains(_ROUNDED_ID))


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
