"""The one reader behind every command: any supported file, as batches of cells."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import fastexcel
import msgspec
import polars as pl

from retainer.files.batch import HEAD_ROWS, Batch, Rejected, header_names, header_row, title_note
from retainer.files.delimited import read_delimited
from retainer.files.discovery import File
from retainer.files.objects import batch_of_objects
from retainer.schemas.errors import RetainerError
from retainer.settings.dialect import FileDialect

BLOCK_CHARS = 32 * 2**20
MAX_LINE_CHARS = 2**20
_PARQUET_ROWS = 2_000_000
_JSON_LINES = 10_000  # held as Python objects at a time

_decode_object = msgspec.json.Decoder(dict[str, object]).decode


def read_batches(file: File, dialect: FileDialect) -> Iterator[Batch]:
    """A file of no known format is taken for CSV."""
    try:
        if file.format == "parquet":
            yield from _parquet(file)
        elif file.format == "workbook":
            yield from _workbook(file, dialect)
        elif file.format == "jsonl":
            for block in _blocks(file, dialect):
                for lines in block.iter_slices(_JSON_LINES):
                    yield _json_lines(lines, dialect.decimal or ".")
        else:
            yield from read_delimited(_blocks(file, dialect), dialect)
    except UnicodeError:
        raise RetainerError(
            f"{file} is not {dialect.encoding} text. Name its encoding under [files] in "
            'retainer.toml, as in encoding = "cp1252" or "utf-16".'
        ) from None
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError, OSError, ValueError) as error:
        raise RetainerError(f"Cannot read {file}: {str(error).splitlines()[0]}") from None


def _blocks(file: File, dialect: FileDialect) -> Iterator[pl.DataFrame]:
    is_utf8 = codecs.lookup(dialect.encoding).name == "utf-8"
    with file.open() as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else dialect.encoding)
        first_line = 1
        while block := _next_block(text):
            lines = pl.read_lines(block, name="text")
            numbers = pl.int_range(first_line, first_line + len(lines), dtype=pl.UInt64)
            yield lines.with_columns(line=numbers)
            first_line += len(lines)


def _next_block(text: io.TextIOWrapper) -> bytes:
    block, line_end = text.read(BLOCK_CHARS), text.readline(MAX_LINE_CHARS)
    if len(line_end) == MAX_LINE_CHARS:
        raise ValueError(f"a line has over {MAX_LINE_CHARS:,} characters.")
    if "\0" in block[:2]:  # UTF-16 with no byte-order mark
        raise UnicodeError
    return (block + line_end).encode()


def _parquet(file: File) -> Iterator[Batch]:
    scan = pl.scan_parquet(file.whole(), glob=False, hive_partitioning=False)
    for start in range(0, scan.select(pl.len()).collect().item(), _PARQUET_ROWS):
        cells = scan.slice(start, _PARQUET_ROWS).collect()
        lines = pl.int_range(start + 1, start + 1 + len(cells), dtype=pl.UInt64, eager=True)
        yield Batch(cells.columns, cells, lines)


def _workbook(file: File, dialect: FileDialect) -> Iterator[Batch]:
    book = fastexcel.read_excel(file.whole())
    load = partial(book.load_sheet, header_row=None, skip_rows=0)
    sheets = {
        name: load(name, dtypes="string")
        for name in ([dialect.sheet] if dialect.sheet else book.sheet_names)
    }
    used = [name for name, sheet in sheets.items() if sheet.width]
    if len(used) > 1:
        raise ValueError(
            f'it has several sheets. Name one under [files], as in sheet = "{used[0]}".'
        )
    for name in used:
        cells = sheets[name].to_polars()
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


def _with_commas(cells: pl.DataFrame, sheet: fastexcel.ExcelSheet) -> pl.DataFrame:
    """Spells true numbers as the text cells are declared to be. `sheet` is null where text is."""
    return pl.DataFrame(
        text.zip_with(number.is_null(), text.str.replace(".", ",", literal=True))
        for text, number in zip(cells, sheet.to_polars(), strict=True)
    )


def _json_lines(block: pl.DataFrame, decimal: str) -> Batch:
    if block[0, "line"] == 1 and block[0, "text"].startswith("["):
        raise ValueError("it is a JSON array. Write one object on each line.")
    rows, lines, broken = [], [], []
    for text, line in block.filter(pl.col("text").str.contains(r"\S")).iter_rows():
        try:
            rows.append(_decode_object(text))
            lines.append(line)
        except (msgspec.DecodeError, RecursionError):
            broken.append(Rejected(line, "is not one JSON object", text))
    batch = batch_of_objects(rows, lines, decimal)
    return replace(batch, broken=sorted(broken + batch.broken))
