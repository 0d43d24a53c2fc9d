"""Splits blocks of CSV text into cells. Polars takes regular blocks, and `csv` the others."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from retainer.history.batch import HEAD_ROWS, Batch, Rejected, header_names, header_row, title_note
from retainer.schemas.files import Spelling

# A tie goes to the earlier: `1,5;2,5` has more commas than semicolons.
_SEPARATORS = "\t;|,"
_MAX_PATTERN_CELLS = 200  # a pattern for more is slower than `csv`


@dataclass(frozen=True)
class _Shape:
    separator: str
    names: list[str]
    header_line: int  # 0 without a header
    skipped_lines: int


def read_delimited(blocks: Iterator[pl.DataFrame], spelling: Spelling) -> Iterator[Batch]:
    """Each block has a `text` and a `line` for each line of the file."""
    shape = None
    for block in blocks:
        notes = []
        if shape is None:
            shape = _find_shape(block["text"].head(HEAD_ROWS).to_list(), spelling)
            block, notes = block.slice(shape.skipped_lines), title_note(shape.header_line)
        cells, lines, broken = _split_regular(block, shape) or _split_any(block, shape)
        yield Batch(shape.names, cells, lines, broken, notes, shape.separator)


def _find_shape(head: list[str], spelling: Spelling) -> _Shape:
    separator = spelling.separator or max(_SEPARATORS, key=lambda mark: _regularity(head, mark))
    records = [record for record in _records(head, separator) if any(record[2] or ())]
    rows = [cells or [] for _, _, cells in records]
    if not rows:
        return _Shape(separator, [""], 0, 0)
    if not spelling.header:
        return _Shape(separator, [""] * _usual_width(rows), 0, 0)
    at = header_row([row[: _usual_width(rows)] for row in rows])
    names = header_names(rows[at])
    while not any(row[len(names) - 1 :][:1] not in ([], [""]) for row in rows[at:]):
        names.pop()  # a separator at the end of each line
    return _Shape(separator, names, records[at][0] + 1, records[at][1])


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (width > 1, counts[width], width))


def _regularity(head: list[str], separator: str) -> int:
    """How many rows this separator splits into the same number of cells."""
    widths = Counter(len(cells) for _, _, cells in _records(head, separator) if cells)
    return max((count for width, count in widths.items() if width > 1), default=separator == ",")


def _records(
    lines: list[str], separator: str, width: int = 0
) -> Iterator[tuple[int, int, list[str] | None]]:
    """Where each record starts and ends, and its cells. A stray quote spoils only its own line."""
    start = 0
    while start < len(lines):
        rest, base = (lines[at] + "\n" for at in range(start, len(lines))), start
        reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                end = base + reader.line_num
                if width and end > start + 1 and len(cells) != width:
                    break
                yield start, end, cells
                start = end
            else:
                return
        yield start, start + 1, None
        start += 1


def _split_regular(
    block: pl.DataFrame, shape: _Shape
) -> tuple[pl.DataFrame, pl.Series, list[Rejected]] | None:
    """None unless every line is one row with the right number of cells."""
    mark, text = f"\\x{ord(shape.separator):02x}", pl.col("text")
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
    block = block.filter(text.str.contains(f'[^\\s"{mark}]'))
    pattern = f"^{cell}(?:{mark}{cell}){{{len(shape.names) - 1}}}$"
    if len(shape.names) > _MAX_PATTERN_CELLS or not block["text"].str.contains(pattern).all():
        return None
    cells = pl.read_csv(
        block["text"].str.join("\n").item().encode(),
        has_header=False,
        separator=shape.separator,
        schema=_schema(shape),
    )
    return cells, block["line"], []


def _split_any(
    block: pl.DataFrame, shape: _Shape
) -> tuple[pl.DataFrame, pl.Series, list[Rejected]]:
    texts, first_line, width = block["text"].to_list(), block["line"][0], len(shape.names)
    rows, lines, broken = [], [], []
    for start, _, cells in _records(texts, shape.separator, width):
        if cells is None:
            broken.append(Rejected(first_line + start, "has a stray quote", texts[start]))
        elif not "".join(cells).strip():
            continue
        elif len(cells) < width or any(cells[width:]):
            reason = f"has {len(cells)} cells, not {width}"
            broken.append(Rejected(first_line + start, reason, texts[start]))
        else:
            rows.append(cells[:width])
            lines.append(first_line + start)
    frame = pl.DataFrame(rows, _schema(shape), orient="row")
    return frame, pl.Series(lines, dtype=pl.UInt64), broken


def _schema(shape: _Shape) -> pl.Schema:
    return pl.Schema((str(at), pl.String()) for at in range(len(shape.names)))
