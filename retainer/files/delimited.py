"""Splits blocks of CSV text into cells. Polars takes regular blocks, and `csv` the others."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import polars as pl

from retainer.files.batch import HEAD_ROWS, Batch, Rejected, header_names, header_row, title_note
from retainer.files.limits import check_width
from retainer.settings.dialect import FileDialect

# A tie goes to the earlier: `1,5;2,5` has more commas than semicolons.
_SEPARATORS = "\x01\t;|,"  # the first is Hive's
_HELD_CELLS = 500_000  # as Python objects at a time
_MAX_ROW_LINES = 10_000  # an open quote that runs on for longer is a stray one
_MAX_PATTERN_CELLS = 200  # Polars limits the size of a pattern


@dataclass(frozen=True)
class _Shape:
    separator: str
    names: list[str]
    header_line: int = 0
    skipped_lines: int = 0

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema((str(at), pl.String()) for at in range(len(self.names)))


class _Record(NamedTuple):
    start: int
    end: int
    cells: list[str]
    has_stray_quote: bool = False


def read_delimited(blocks: Iterator[pl.DataFrame], dialect: FileDialect) -> Iterator[Batch]:
    """Each block has a `text` and a `line` for each line of the file."""
    shape, unfinished = None, None
    for block, following in pairwise(chain(blocks, [pl.DataFrame()])):
        notes = []
        if shape is None:
            shape = _find_shape(block["text"].head(HEAD_ROWS).to_list(), dialect)
            block, notes = block.slice(shape.skipped_lines), title_note(shape.header_line)
        if unfinished is not None:
            block, unfinished = pl.concat([unfinished, block]), None
        batch = _split_regular(block, shape)
        if batch is None:
            batch, unfinished = _split_any(block, shape, more=not following.is_empty())
        batch.notes = notes
        yield batch


def _find_shape(head: list[str], dialect: FileDialect) -> _Shape:
    separator = dialect.separator or max(_SEPARATORS, key=lambda mark: _regularity(head, mark))
    records = []
    for record in _records(head, separator):
        check_width(len(record.cells))
        if any(record.cells):
            records.append(record)
    rows = [record.cells for record in records]
    widths = Counter(map(len, rows))
    usual = max(widths, key=lambda width: (width > 1, widths[width], width), default=1)
    if not rows or not dialect.header:
        return _Shape(separator, [""] * usual)
    at = header_row([row[:usual] for row in rows])
    width = len(rows[at])
    while not any(any(row[width - 1 : width]) for row in rows[at:]):
        width -= 1  # a separator at the end of each line
    return _Shape(separator, header_names(rows[at][:width]), records[at].start + 1, records[at].end)


def _regularity(head: list[str], separator: str) -> float:
    """The share of rows that this separator splits into the same number of cells."""
    widths = Counter(len(record.cells) for record in _records(head, separator))
    alike = max((count for width, count in widths.items() if width > 1), default=0)
    return alike / widths.total() if alike else -(separator != ",")


def _records(
    lines: list[str], separator: str, width: int = 0, *, more: bool = False
) -> Iterator[_Record]:
    """A stray quote spoils only its own line. With `more`, stops before a cell that may go on."""
    start = reread = 0
    while start < len(lines):
        rest, base = (lines[at] + "\n" for at in range(start, len(lines))), start
        reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                end = base + reader.line_num
                if width and end > start + 1 and (len(cells) < width or any(cells[width:])):
                    break
                yield _Record(start, end, cells)
                start = end
            else:
                return
        except csv.Error:
            if more and base + reader.line_num == len(lines) < start + _MAX_ROW_LINES:
                return
        reread += base + reader.line_num - start
        if reread > 10 * (len(lines) + _MAX_ROW_LINES):  # the time would grow as its square
            raise ValueError("too many of its quotes are never closed.")
        yield _Record(start, start + 1, [], has_stray_quote=True)
        start += 1


def _split_regular(block: pl.DataFrame, shape: _Shape) -> Batch | None:
    """None unless every line is blank, or one row with the right number of cells."""
    mark, width = f"\\x{ord(shape.separator):02x}", len(shape.names)
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
    row = f"^{cell}(?:{mark}{cell}){{{width - 1}}}$"
    if width > _MAX_PATTERN_CELLS:
        return None
    lines = block.lazy().filter(~pl.col("text").str.contains(f'^(?:[\\s{mark}]|"")*$'))
    lines = lines.with_columns(regular=pl.col("text").str.contains(row))
    block = lines.collect(engine="streaming")
    if not block["regular"].all():
        return None
    text = block["text"].str.join("\n").cast(pl.Binary).item()
    cells = pl.read_csv(text, has_header=False, separator=shape.separator, schema=shape.schema)
    return Batch(shape.names, cells, block["line"], separator=shape.separator)


def _split_any(block: pl.DataFrame, shape: _Shape, *, more: bool) -> tuple[Batch, pl.DataFrame]:
    """Also returns the lines of a last row that goes on in the next block."""
    texts, numbers, width = block["text"].to_list(), block["line"].to_list(), len(shape.names)
    rows: list[list[str]] = []
    frames, lines, broken, done = [], [], [], 0
    for start, end, cells, has_stray_quote in _records(texts, shape.separator, width, more=more):
        done = end
        if has_stray_quote:
            broken.append(Rejected(numbers[start], "has a stray quote", texts[start]))
        elif not "".join(cells).strip():
            continue
        elif len(cells) < width or any(cells[width:]):
            reason = f"has {len(cells)} cells, not {width}"
            broken.append(Rejected(numbers[start], reason, texts[start]))
        else:
            rows.append(cells[:width])
            lines.append(numbers[start])
            if len(rows) * width > _HELD_CELLS:
                frames.append(pl.DataFrame(rows, shape.schema, orient="row"))
                rows = []
    frame = pl.concat([*frames, pl.DataFrame(rows, shape.schema, orient="row")])
    kept = pl.Series(lines, dtype=pl.UInt64)
    return Batch(shape.names, frame, kept, broken, separator=shape.separator), block.slice(done)
