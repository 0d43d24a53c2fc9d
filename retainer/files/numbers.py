"""Reads numbers as people spell them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12, 15%."""

from collections.abc import Sequence

import polars as pl

from retainer.files.batch import Batch, cell_text
from retainer.schemas.errors import RetainerError

_DECORATION = r"[\p{Sc}'\u2019]|%$"
_VOTES = 20_000  # cells that are asked for the decimal mark
_STRAY_SHARE = 0.1  # up to this share spelt the other way are bad cells; more is a mixed file


class Numbers:
    """Settles one file's decimal mark from the first cells that show it."""

    def __init__(self, file: str, decimal: str | None, *, infer: bool = True) -> None:
        """Without `infer`, each cell is read by itself, and an ambiguous one is null."""
        self._file, self._decimal = file, decimal

    def parse(self, columns: Sequence[pl.Series], batch: Batch) -> list[pl.Series]:
        """Floats, and null for a cell that is no number."""
        texts = [column for column in columns if column.dtype == pl.String]
        self._decimal = self._decimal or self._settle(texts, batch)
        return [_parsed(column, self._decimal or ".") for column in columns]

    def _settle(self, columns: list[pl.Series], batch: Batch) -> str | None:
        if not columns:
            return None
        cells = pl.concat(batch.lines.to_frame("line").with_columns(cell=c) for c in columns)
        cell, point, comma = pl.col("cell"), pl.col("point"), pl.col("comma")
        cells = cells.lazy().filter(cell.str.contains(r"[.,\uff0e\uff0c]")).collect()
        cells = cells.gather_every(len(cells) // _VOTES + 1)
        cells = cells.with_columns(point=_spelt(cell, "."), comma=_spelt(cell, ","))
        if batch.separator == ",":  # the convention of such files is the point
            cells = cells.with_columns(
                comma=comma & ~(point & cell.str.contains(".", literal=True))
            )
        points, commas = cells.filter(point & ~comma), cells.filter(comma & ~point)
        fewer, more = sorted((points, commas), key=len)
        # Among decimal commas, a stray 1.234 would be misread rather than rejected.
        misread = more is commas and points.select(_spelt(cell, ",").any()).item()
        if misread or len(fewer) > max(1, _STRAY_SHARE * len(more)) or 0 < len(fewer) == len(more):
            raise self._unsure(fewer, "has another decimal mark than other numbers here")
        if len(more):
            return "." if more is points else ","
        if len(unclear := cells.filter(point & comma)):
            raise self._unsure(unclear, "could have a decimal mark or a thousands mark")
        return None

    def _unsure(self, cells: pl.DataFrame, why: str) -> RetainerError:
        return RetainerError(
            f"{self._file}, line {cells['line'][0]}: {cells['cell'][0]!r} {why}. "
            'Set decimal = "." or decimal = "," under [files] in retainer.toml.'
        )


def look_like_numbers(cells: pl.Series) -> pl.Series:
    """Whether each text is a number under either decimal mark."""
    cell = pl.first()
    plain = cell.cast(pl.Float64, strict=False).is_not_null()
    return cells.to_frame().select(plain | _spelt(cell, ".") | _spelt(cell, ",")).to_series()


def clock_to_seconds(cells: pl.Series) -> pl.Series:
    """Rewrites durations such as 1:02:03 as seconds."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_milliseconds() / 1000
    if cells.dtype != pl.String or not cells.str.contains(":", literal=True).any():
        return cells
    parts = cells.str.extract_groups(r"^([0-9]{1,4}):([0-5][0-9]):([0-5][0-9])$").struct.unnest()
    hours, minutes, seconds = parts.cast(pl.Int64)
    return (3600 * hours + 60 * minutes + seconds).cast(pl.String).fill_null(cells)


def _bare(cell: pl.Expr) -> pl.Expr:
    bare = cell.str.normalize("NFKC").str.replace_all(_DECORATION, "").str.strip_chars()
    bare = bare.str.replace_all(r"\s([0-9]{3})\b", "$1").str.replace("\u2212", "-", literal=True)
    return bare.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")  # as accountants write a minus


def _spelt(cell: pl.Expr, decimal: str) -> pl.Expr:
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}|[0-9]+"
    number = f"^[+-]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?$"
    return _bare(cell).str.contains(number)


def _parsed(cells: pl.Series, decimal: str) -> pl.Series:
    if cells.dtype.is_numeric():
        return cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)
    cells = cell_text(cells)
    pointed = cells if decimal == "." else cells.str.replace_many([".", ","], ["?", "."])
    values = pointed.cast(pl.Float64, strict=False)
    odd = (values.is_null() & cells.is_not_null()).arg_true()
    return values.scatter(odd, _decorated(cells[odd], decimal)) if len(odd) else values


def _decorated(cells: pl.Series, decimal: str) -> pl.Series:
    cell = pl.first()
    digits = _bare(cell).str.replace_all("," if decimal == "." else ".", "", literal=True)
    value = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    value = pl.when(cell.str.ends_with("%")).then(value / 100).otherwise(value)
    return cells.to_frame().select(pl.when(_spelt(cell, decimal)).then(value)).to_series()
