"""Reads any table whole, under its own column names, with numbers as numbers."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from retainer.files.batch import TOTAL, Batch, cell_text, tidied
from retainer.files.discovery import one_file
from retainer.files.formats import read_batches
from retainer.files.numbers import Numbers, look_like_numbers
from retainer.files.report import FileReport, Report, report_lines
from retainer.schemas.errors import RetainerError
from retainer.settings.root import Settings

# Leading zeros, phone numbers, and more digits than a float holds.
_CODE = r"^(?:0[0-9]+|\+[0-9]{8,}|[0-9]{16,})$"
_MOSTLY = 0.5  # of a text column's different values: then its other cells deserve a note


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    lines: pl.Series  # where each row starts in the file
    report: Report


def read_table(path: Path, settings: Settings, *, text_columns: Collection[str] = ()) -> Table:
    """A column with no name becomes `column_N`, and the second `x` becomes `x_2`."""
    file, spelling = one_file(path), settings.files
    account = FileReport(file, "table")
    batches = [_data_rows(batch, account) for batch in read_batches(file, spelling)]
    batches = [batch for batch in batches if len(batch.lines)]
    if not batches:
        raise RetainerError("\n".join([f"{file} has no rows.", *report_lines(Report([account]))]))
    frame = pl.concat((_named(b, spelling.null_values) for b in batches), how="diagonal_relaxed")
    lines = pl.concat(batch.lines for batch in batches).alias("line")
    whole = Batch(frame.columns, frame, lines, separator=batches[0].separator)

    kept = {at for name in text_columns if (at := whole.position(name)) is not None}
    frame = frame.with_columns(cell_text(frame[:, at]).alias(frame.columns[at]) for at in kept)
    texts = [c for at, c in enumerate(frame) if c.dtype == pl.String and at not in kept]
    numeric = [column for column in texts if _holds_numbers(column, lines, account)]
    parsed = Numbers(str(file), spelling.decimal).parse(numeric, whole)
    for cells, values in zip(numeric, parsed, strict=True):
        if values.count() == cells.count():
            frame = frame.with_columns(_whole_if_possible(values).alias(cells.name))
        else:
            _note_text(cells, values.is_null(), lines, account)
    return Table(frame, lines, Report([account]))


def _data_rows(batch: Batch, account: FileReport) -> Batch:
    """Without the headers that joined files repeat, or a last row of totals."""
    if not batch.names or any(kind != pl.String for kind in batch.cells.dtypes):
        account.count(batch)
        return batch
    same = (pl.nth(at).str.strip_chars().eq_missing(n) for at, n in enumerate(batch.names) if n)
    is_total = pl.first().str.contains(TOTAL)
    is_footer = is_total & (is_total.sum() == 1) & (pl.row_index() == pl.len() - 1)
    reasons = batch.cells.select(
        pl.when(is_footer)
        .then(pl.lit("is a row of totals"))
        .when(pl.all_horizontal(any(batch.names), *same))
        .then(pl.lit("repeats the header"))
    ).to_series()
    account.count(batch, reasons)
    return batch.where(reasons.is_null())


def _named(batch: Batch, null_values: tuple[str, ...]) -> pl.DataFrame:
    names: dict[str, None] = {}
    for at, own in enumerate(batch.names):
        name, copy = own or f"column_{at + 1}", 1
        while name in names or (name != own and name in batch.names):
            copy += 1
            name = f"{own or 'column'}_{copy}"
        names[name] = None
    return pl.DataFrame(
        dict(zip(names, (tidied(c, null_values) for c in batch.cells), strict=True))
    )


def _holds_numbers(cells: pl.Series, lines: pl.Series, account: FileReport) -> bool:
    values = cells.drop_nulls().unique()
    if values.str.contains(_CODE).any():
        return False
    numbers = look_like_numbers(values)
    if _MOSTLY * len(values) < numbers.sum() < len(values):
        _note_text(cells, ~look_like_numbers(cells), lines, account)
    return numbers.all()


def _note_text(cells: pl.Series, odd: pl.Series, lines: pl.Series, account: FileReport) -> None:
    at = (odd & cells.is_not_null()).arg_true()[0]
    account.notes.append(
        f"{cells.name} is read as text because of {cells[at][:40]!r} on line {lines[at]}. "
        "If that means a gap, add it to null_values under [files]."
    )


def _whole_if_possible(values: pl.Series) -> pl.Series:
    whole = values.count() and ((values == values.floor()) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if whole else values
