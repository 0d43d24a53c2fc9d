"""Some rows of a file, split into cells but not yet understood."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

HEAD_ROWS = 100  # the header, and the separator, are looked for in these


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

    def position(self, name: str) -> int | None:
        """Of the first column so named. Case, spaces and punctuation count only to break a tie."""
        if name in self.names:
            return self.names.index(name)
        plain = [_plain(own) for own in self.names]
        return plain.index(_plain(name)) if _plain(name) and _plain(name) in plain else None

    def tidied(self, positions: Sequence[int], null_values: Sequence[str]) -> list[pl.Series]:
        """Those columns, with text trimmed and every spelling of a gap made null."""
        nulls = ["", *(s for null in null_values for s in (null, null.lower(), null.upper()))]
        tidy = (
            _tidy(pl.nth(at), self.cells.dtypes[at], nulls).alias(str(n))
            for n, at in enumerate(positions)
        )
        return self.cells.select(tidy).get_columns()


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


def cell_text(cells: pl.Series) -> pl.Series:
    """Any column as text. A whole number has no `.0`, whatever type held it."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        return pl.Series(
            [None if cell is None else str(cell) for cell in cells.to_list()], dtype=str
        )
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _tidy(column: pl.Expr, kind: pl.DataType, nulls: list[str]) -> pl.Expr:
    if kind.is_float():
        return column.fill_nan(None)
    if kind not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return column
    text = column.cast(pl.String).str.strip_chars()
    return pl.when(~text.is_in(nulls)).then(text)
