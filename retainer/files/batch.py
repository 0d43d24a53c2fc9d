"""Some rows of a file, split into cells but not yet understood."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from retainer.schemas.values import plain_name

HEAD_ROWS = 100  # the header, and the separator, are looked for in these
TOTAL = r"(?i)^\s*((grand |sub)?totals?|sum|summe|合计|总计):?\s*$"  # how a row of totals starts


class Rejected(NamedTuple):
    line: int
    reason: str
    row: str


@dataclass
class Batch:
    names: list[str]  # as the header has them: they may repeat, or be empty
    cells: pl.DataFrame  # its columns go by position
    lines: pl.Series  # counted from 1; in Parquet, rows
    broken: list[Rejected] = field(default_factory=list)  # these could not be split into cells
    notes: list[str] = field(default_factory=list)
    separator: str = ","

    def where(self, keep: pl.Series) -> "Batch":
        return replace(self, cells=self.cells.filter(keep), lines=self.lines.filter(keep))

    def position(self, name: str) -> int | None:
        """Of the first column so named. Case, spaces and punctuation count only to break a tie."""
        if name in self.names:
            return self.names.index(name)
        return next(iter(self.positions(name)), None)

    def positions(self, name: str) -> list[int]:
        """Of all the columns so named, in any case, spacing and punctuation."""
        plain = plain_name(name)
        return [at for at, own in enumerate(self.names) if plain and plain_name(own) == plain]


def header_row(rows: Sequence[Sequence[str | None]]) -> int:
    """The first row that is nearly as full as any: titles and blank rows above it are not."""
    filled = [[bool(cell and cell.strip()) for cell in row] for row in rows]
    most = max(map(sum, filled))
    for at, row in enumerate(filled):
        unnamed_index = row[:2] == [False, True] and sum(row) + 1 >= most
        if sum(row) > most * 2 / 3 or unnamed_index:
            return at
    return 0


def header_names(cells: Sequence[str | None]) -> list[str]:
    return [(cell or "").strip() for cell in cells]


def title_note(line: int) -> list[str]:
    return [f"The header is on line {line}; what is above it was not read."] if line > 1 else []


def tidied(cells: pl.Series, null_values: Sequence[str]) -> pl.Series:
    """With text trimmed, and every spelling of a gap made null."""
    if cells.dtype.is_numeric():
        gaps = cells.is_nan() if cells.dtype.is_float() else cells.is_null()
        for sentinel in sentinels(null_values):
            gaps |= cells == sentinel
        return cells.set(gaps, None) if gaps.any() else cells
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return cells
    nulls = ["", *(spelt for null in null_values for spelt in (null, null.lower(), null.upper()))]
    text = cells.cast(pl.String).str.strip_chars()
    gaps = text.is_in(nulls)
    return text.set(gaps, None) if gaps.any() else text


def sentinels(null_values: Sequence[str]) -> list[float]:
    """The numbers that stand for a gap, such as -1."""
    return [float(null) for null in null_values if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", null)]


def run_starts(cells: pl.Series) -> pl.Series:
    """True where a cell differs from the one above, and for the first."""
    return pl.Series([True])[: len(cells)].append(cells[1:].ne_missing(cells[:-1]))


def cell_text(cells: pl.Series) -> pl.Series:
    """Any column as text. A whole number has no `.0`, whatever type held it."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype == pl.Binary:
        with suppress(pl.exceptions.ComputeError):  # it is no UTF-8
            return cells.cast(pl.String)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        spelt = bytes_text if cells.dtype == pl.Binary else str
        texts = [None if cell is None else spelt(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    text = cells.cast(pl.String)
    if cells.dtype.is_decimal():
        return text.str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "$1")
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def bytes_text(value: bytes) -> str:
    """Bytes that are no UTF-8 become hexadecimal, marked so that it cannot pass for a number."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"0x{value.hex()}"
