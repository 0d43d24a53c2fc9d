"""Reads any table whole, under its own column names, with numbers as numbers."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from retainer.files.batch import TOTAL, Batch, cell_text, tidied
from retainer.files.discovery import File, find_files
from retainer.files.formats import read_batches
from retainer.files.limits import MAX_TABLE_CELLS
from retainer.files.numbers import Numbers, look_like_numbers
from retainer.files.report import FileReport, Report, report_lines
from retainer.schemas.errors import RetainerError
from retainer.settings.dialect import FileDialect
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
    """A column with no name becomes `column_N`, and the second `x` becomes `x_2`.

    A folder or an archive holds the parts of one table, whose lines are the numbers of its rows.
    """
    spelling, report = settings.files, Report()
    batches = list(_batches(path, spelling, report))
    if not batches:
        raise RetainerError("\n".join([f"{path} has no rows.", *report_lines(report)]))
    frame = pl.concat((batch.cells for batch in batches), how="diagonal_relaxed")
    lines, notes = pl.concat(batch.lines for batch in batches), report.files[0].notes
    if report.files[1:]:
        lines, notes = pl.int_range(1, len(frame) + 1, dtype=pl.UInt64, eager=True), report.notes
    lines = lines.alias("line")
    whole = Batch(frame.columns, frame, lines, separator=batches[0].separator)

    kept = {at for name in text_columns if (at := whole.position(name)) is not None}
    frame = frame.with_columns(cell_text(frame[:, at]).alias(frame.columns[at]) for at in kept)
    texts = [c for at, c in enumerate(frame) if c.dtype == pl.String and at not in kept]
    numeric = [column for column in texts if _holds_numbers(column, lines, notes)]
    parsed = Numbers(str(path), spelling.decimal).parse(numeric, whole)
    for cells, values in zip(numeric, parsed, strict=True):
        if values.count() == cells.count():
            frame = frame.with_columns(_whole_if_possible(values).alias(cells.name))
        else:
            _note_text(cells, values.is_null(), lines, notes)
    return Table(frame, lines, report)


def _batches(path: Path, spelling: FileDialect, report: Report) -> Iterator[Batch]:
    """Those that have rows, with their cells tidied and under their final names."""
    files, cells = find_files([path]), 0
    first: tuple[File, set[str]] | None = None
    for file in files:
        if not file.format and files[1:]:
            report.notes.append(f"Skipped {file}. Its ending is of no known format.")
            continue
        report.files.append(FileReport(file, "table"))
        for batch in read_batches(file, spelling):
            batch = _data_rows(batch, report.files[-1])
            if batch.lines.is_empty():
                continue
            frame = _named(batch, spelling.null_values)
            first = first or (file, set(frame.columns))
            # JSON leaves out what is null, and a later part may have gained a column.
            shared = len(first[1].intersection(frame.columns))
            if file != first[0] and 2 * shared <= min(len(first[1]), frame.width):
                raise RetainerError(
                    f"{file} has other columns than {first[0]}, so they are not parts of one table."
                )
            cells += len(frame) * frame.width
            if cells > MAX_TABLE_CELLS:
                raise RetainerError(f"{path} has over {MAX_TABLE_CELLS:,} cells.")
            yield replace(batch, cells=frame)


def _data_rows(batch: Batch, account: FileReport) -> Batch:
    """Without the headers that joined files repeat, or a last row of totals."""
    if not batch.names or any(kind != pl.String for kind in batch.cells.dtypes):
        account.count(batch)
        return batch
    own = {at: n for at, n in enumerate(batch.names) if n and n not in account.file.partitions}
    same = (pl.nth(at).str.strip_chars().eq_missing(name) for at, name in own.items())
    is_total = pl.first().str.contains(TOTAL)
    is_footer = is_total & (is_total.sum() == 1) & (pl.row_index() == pl.len() - 1)
    reasons = batch.cells.select(
        pl.when(is_footer)
        .then(pl.lit("is a row of totals"))
        .when(pl.all_horizontal(bool(own), *same))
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


def _holds_numbers(cells: pl.Series, lines: pl.Series, notes: list[str]) -> bool:
    values = cells.drop_nulls().unique()
    if values.str.contains(_CODE).any():
        return False
    numbers = look_like_numbers(values)
    if _MOSTLY * len(values) < numbers.sum() < len(values):
        _note_text(cells, ~look_like_numbers(cells), lines, notes)
    return numbers.all()


def _note_text(cells: pl.Series, odd: pl.Series, lines: pl.Series, notes: list[str]) -> None:
    at = (odd & cells.is_not_null()).arg_true()[0]
    notes.append(
        f"{cells.name} is read as text because of {cells[at][:40]!r} on line {lines[at]}. "
        "If that means a gap, add it to null_values under [files]."
    )


def _whole_if_possible(values: pl.Series) -> pl.Series:
    whole = values.count() and ((values == values.floor()) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if whole else values
