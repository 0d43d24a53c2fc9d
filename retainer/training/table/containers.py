"""NumPy arrays and pandas frames as Polars frames, and fills put back into them."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from retainer.training.table.layout import TableError, typed_like, with_fills


def is_pandas(table: Any) -> bool:
    return hasattr(table, "iloc") and table.ndim == 2


def has_names(table: Any) -> bool:
    return isinstance(table, pl.DataFrame) or is_pandas(table)


def to_polars(table: Any, names: list[str] | None = None) -> pl.DataFrame:
    """`names` are for the columns of an array, which are otherwise x0, x1 and so on."""
    if isinstance(table, pl.DataFrame):
        return table
    if is_pandas(table):
        if len(set(map(str, table.columns))) < table.shape[1]:
            raise TableError("Two columns have the same name.")
        return pl.DataFrame([_from_pandas(cells).alias(str(n)) for n, cells in table.items()])
    cells = _array(table)
    names = names or [f"x{at}" for at in range(cells.shape[1])]
    if len(names) != cells.shape[1]:
        raise TableError(f"X has {cells.shape[1]} columns, and training had {len(names)}.")
    return pl.DataFrame([to_series(x).alias(name) for name, x in zip(names, cells.T, strict=True)])


def to_series(cells: np.ndarray) -> pl.Series:
    """None and NaN become null. Objects are numbers, flags or dates only if all of them are."""
    if cells.dtype != object:
        return pl.Series(cells, nan_to_null=True)
    values = [None if isinstance(cell, Real) and cell != cell else cell for cell in cells]
    kinds = {type(value) for value in values} - {type(None)}
    if kinds in ({bool}, {datetime.date}, {str}, set()):
        return pl.Series(values)
    if all(issubclass(kind, Real | Decimal) for kind in kinds):
        return pl.Series([None if value is None else float(value) for value in values])
    return pl.Series([None if value is None else str(value) for value in values])


def declared_categories(table: Any) -> list[str]:
    """pandas can mark numbers as categories."""
    if not is_pandas(table):
        return []
    return [str(name) for name, kind in table.dtypes.items() if kind.name == "category"]


def filled_like(table: Any, frame: pl.DataFrame, fills: pl.DataFrame) -> Any:
    """A copy of `table`, which `frame` was made from, with only its gaps changed."""
    if isinstance(table, pl.DataFrame):
        return with_fills(table, fills)
    filled: Any = table.copy() if is_pandas(table) else _array(table).copy()
    for fill in fills:
        at, gaps = frame.get_column_index(fill.name), fill.is_not_null().to_numpy()
        values = typed_like(fill, frame[fill.name]).drop_nulls().to_list()
        if values and is_pandas(table):
            filled.isetitem(at, _filled_pandas(filled.iloc[:, at], gaps, values))
        elif values:
            fits = filled.dtype.kind == "f" and not isinstance(values[0], str)
            filled = filled if fits else filled.astype(object, copy=False)
            filled[gaps, at] = values
    return filled


def _array(table: Any) -> np.ndarray:
    cells = table if isinstance(table, np.ndarray) else np.array(table, object)
    if cells.ndim != 2:
        raise TableError(f"X must be a dense table of rows and columns, not {cells.ndim}-D.")
    return cells


def _from_pandas(cells: Any) -> pl.Series:
    """Column by column, since Polars's own conversion needs pyarrow."""
    if cells.dtype.kind == "M":
        naive = cells.dt.tz_convert(None) if cells.dt.tz else cells
        return pl.Series(naive.to_numpy("datetime64[us]"))
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return to_series(cells.to_numpy())
    return to_series(np.where(cells.isna(), np.array(None), cells.astype(object)))


def _filled_pandas(cells: Any, gaps: np.ndarray, values: list[Any]) -> Any:
    filled = cells.astype(object)
    filled.iloc[gaps] = values
    try:
        fits = cells.dtype.name != "category" or set(values) <= set(cells.cat.categories)
        return filled.astype(cells.dtype if fits else "category")
    except (TypeError, ValueError):  # such as text for a column that is all NaN
        return filled.infer_objects()
