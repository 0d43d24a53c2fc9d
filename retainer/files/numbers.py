"""Reads numbers as people spell them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12, 15%."""

from collections.abc import Sequence

import polars as pl

from retainer.files.batch import Batch, cell_text
from retainer.schemas.errors import RetainerError

_DECORATION = r"[\p{Sc}'\u2019]|%$"
_DURATIONS = (
    r"^(?:\+?(?<d>[0-9]{1,9})(?: days?,? | ))?(?<h>[0-9]{1,4}):(?<m>[0-5][0-9]):(?<s>[0-5][0-9])"
    r"(?:[.,](?<f>[0-9]{1,9}))?$",
    r"^P(?:(?<d>[0-9]{1,4})D)?(?:T(?:(?<h>[0-9]{1,6})H)?(?:(?<m>[0-9]{1,9})M)?"
    r"(?:(?<s>[0-9]{1,9})(?:[.,](?<f>[0-9]{1,9}))?S)?)?$",
)
_VOTES = 20_000  # cells that are asked for the decimal mark
_STRAY_SHARE = 0.1  # up to this share spelt the other way are bad cells; more is a mixed file


class Numbers:
    """Settles one file's decimal mark from the first cells that show it."""

    def __init__(self, file: str, decimal: str | None, *, infer: bool = True) -> None:
        """Without `infer`, each cell is read by itself, and an ambiguous one is null."""
        self._file, self._decimal, self._infer = file, decimal, infer

    def parse(self, columns: Sequence[pl.Series], batch: Batch) -> list[pl.Series]:
        """Floats, and null for a cell that is no number."""
        if not self._infer:
            return [_parsed(column, self._decimal) for column in columns]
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
    """Rewrites durations such as 1:02:03.5, `2 days 01:02:03` or PT1H2M3S as seconds."""
    if cells.dtype == pl.Time:
        return (cells.to_physical() / 1e9).round(6)
    if cells.dtype == pl.Duration:
        return (cells.dt.total_microseconds() / 1e6).round(6)
    if cells.dtype != pl.String or not cells.str.contains("^P|:").any():
        return cells
    # A workbook's duration of a day or more is a date in January 1900. Old Macs began in 1904.
    cells = cells.str.replace(r"^1900-01-([0-9]{2} )|^1904-01-01 ", "$1")
    for pattern in _DURATIONS:
        parts = cells.str.extract_groups(pattern).struct.unnest()
        days, hours, minutes, seconds = (pl.col(n).cast(pl.Int64).fill_null(0) for n in "dhms")
        whole = (((24 * days + hours) * 60 + minutes) * 60 + seconds).cast(pl.String)
        # An exponent reads the same under either decimal mark.
        fraction = pl.col("f") + "e-" + pl.col("f").str.len_bytes().cast(pl.String)
        is_read = pl.any_horizontal(pl.all().is_not_null())
        spelt = parts.select(pl.when(is_read).then(whole + fraction.fill_null("")))
        cells = spelt.to_series().fill_null(cells).alias(cells.name)
    return cells


def _bare(cell: pl.Expr) -> pl.Expr:
    bare = cell.str.normalize("NFKC").str.replace_all(_DECORATION, "").str.strip_chars()
    bare = bare.str.replace_all(r"\s([0-9]{3})\b", "$1").str.replace("\u2212", "-", literal=True)
    return bare.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")  # as accountants write a minus


def _spelt(cell: pl.Expr, decimal: str) -> pl.Expr:
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}|[0-9]+"
    number = f"^[+-]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?$"
    return _bare(cell).str.contains(number)


def _parsed(cells: pl.Series, decimal: str | None) -> pl.Series:
    if cells.dtype.is_numeric():
        return cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)
    cells = cell_text(cells)
    pointed = cells if decimal != "," else cells.str.replace_many([".", ","], ["?", "."])
    values = pointed.cast(pl.Float64, strict=False)
    if values.null_count() == cells.null_count():
        return values
    odd = (values.is_null() & cells.is_not_null()).arg_true()
    return values.scatter(odd, _decorated(cells[odd], decimal) if decimal else _alone(cells[odd]))


def _alone(cells: pl.Series) -> pl.Series:
    """By the mark that each cell shows. `1.234` has a decimal point, and `1,234` is in doubt."""
    point, comma = _decorated(cells, "."), _decorated(cells, ",")
    doubtful = (point != comma) & cells.str.contains("[,\uff0c]")
    return point.fill_null(comma).set(doubtful.fill_null(False), None)


def _decorated(cells: pl.Series, decimal: str) -> pl.Series:
    cell = pl.first()
    digits = _bare(cell).str.replace_all("," if decimal == "." else ".", "", literal=True)
    value = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    value = pl.when(cell.str.ends_with("%")).then(value / 100).otherwise(value)
    return cells.to_frame().select(pl.when(_spelt(cell, decimal)).then(value)).to_series()
