"""Keeps text in exported CSV from being run as a formula by a spreadsheet."""

import polars as pl

# A signed plain number, such as a phone number, is no formula and is left as it is.
_FORMULA = r"^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"
_NUMBER = r"^[+-]?[0-9]*[.,]?[0-9]*$"
_TEXTS = (pl.String, pl.Categorical, pl.Enum)


def as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before each text cell and header that starts like a formula."""
    texts = (name for name, kind in frame.schema.items() if kind in _TEXTS)
    guarded = frame.with_columns(_guarded(frame[name].cast(pl.String)) for name in texts)
    guarded.columns = _guarded(pl.Series(frame.columns, dtype=pl.String)).to_list()
    return guarded


def _guarded(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(risky, cells).alias(cells.name)
