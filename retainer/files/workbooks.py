"""Reads one sheet of a workbook, with its cells as the text that it would have as CSV."""

import io
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import fastexcel
import polars as pl

from retainer.files.batch import HEAD_ROWS, Batch, header_names, header_row, title_note
from retainer.files.discovery import File
from retainer.files.limits import BATCH_CELLS, check_packing, check_width
from retainer.settings.dialect import FileDialect

_MAX_GB = 2
_TRIAL = Path(__file__).with_name("workbook_trial.py")
_DAY_ZERO = "1899-12-31 "  # what the library puts before a time of day, or a duration


def read_workbook(file: File, dialect: FileDialect) -> Iterator[Batch]:
    with file.open() as stream:
        content = stream.read()
    _check_size(content, dialect.sheet)
    book = fastexcel.read_excel(content)
    load = partial(book.load_sheet, header_row=None, skip_rows=0)
    names = [dialect.sheet] if dialect.sheet else book.sheet_names
    sheets = ((name, load(name, dtypes="string")) for name in names)
    used = ((name, sheet) for name, sheet in sheets if sheet.width)
    for name, sheet in used:
        if next(used, None):
            raise ValueError(
                f'it has several sheets. Name one under [files], as in sheet = "{name}".'
            )
        cells = sheet.to_polars().select(pl.all().str.strip_prefix(_DAY_ZERO))
        if dialect.decimal == ",":
            cells = _with_commas(cells, load(name, dtypes="boolean"))
        cells = cells.with_row_index("line", offset=1)
        cells = cells.filter(pl.any_horizontal(pl.exclude("line").str.strip_chars() != ""))
        lines, cells = cells["line"].cast(pl.UInt64), cells.drop("line")
        if not dialect.header or cells.is_empty():
            yield Batch([""] * cells.width, cells, lines)
            continue
        at = header_row(cells.head(HEAD_ROWS).rows())
        cells = cells[at:].select(column for column in cells[at:] if column.count())
        yield Batch(
            header_names(cells.row(0)), cells[1:], lines[at + 1 :], [], title_note(lines[at])
        )


@lru_cache(1)  # a file is opened several times while its source is being told
def _check_size(content: bytes, sheet: str | None) -> None:
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_packing(sum(entry.file_size for entry in archive.infolist()), len(content))
    command = [sys.executable, "-P", str(_TRIAL), str(_MAX_GB * 2**30), *([sheet] if sheet else [])]
    trial = subprocess.run(command, input=content, capture_output=True, check=False)
    advice = "Delete any stray cell far from the table, or save it as CSV."
    if trial.returncode:
        raise ValueError(f"it needs over {_MAX_GB} GB of memory, or is damaged. {advice}")
    rows, columns = map(int, trial.stdout.split() or (0, 0))
    if rows * columns > BATCH_CELLS:
        raise ValueError(
            f"a sheet spans {rows:,} rows and {columns:,} columns, which is over "
            f"{BATCH_CELLS:,} cells. {advice}"
        )
    check_width(columns)


def _with_commas(cells: pl.DataFrame, sheet: fastexcel.ExcelSheet) -> pl.DataFrame:
    """Spells true numbers as the text cells are declared to be. `sheet` is null where text is."""
    return pl.DataFrame(
        text.zip_with(number.is_null(), text.str.replace(".", ",", literal=True))
        for text, number in zip(cells, sheet.to_polars(), strict=True)
    )
