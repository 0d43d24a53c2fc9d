"""Which columns of a table the model takes, and their cells as tensors and back."""

from collections.abc import Collection
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from retainer.files.batch import cell_text
from retainer.schemas.attributes import category_key
from retainer.schemas.contract import Tensors
from retainer.schemas.errors import RetainerError
from retainer.schemas.vocabulary import FIRST_CODE
from retainer.training.mlt_dae.codecs import FILLED_WORDS
from retainer.training.mlt_dae.columns import LARGEST

Kind: TypeAlias = Literal["number", "category", "date", "flag"]

FILL_DIGITS = 7  # all that float32 holds
_FEW_WORDS = 20
_DISTINCT_SHARE = 0.9  # text that differs this often is an id or a comment
_DAY_MS = 86_400_000


class TableError(RetainerError, ValueError):
    """Also a ValueError, as scikit-learn's callers expect."""


class Column(Struct, frozen=True):
    name: str
    kind: Kind
    whole: bool = False  # every value seen was a whole number, so fills are too
    spellings: dict[str, str] = {}  # how the table writes its commonest categories


class Layout(Struct, frozen=True):
    numbers: list[Column]  # dates and flags among them
    categories: list[Column]

    @property
    def columns(self) -> list[Column]:
        return self.numbers + self.categories

    def tensors(self, frame: pl.DataFrame) -> Tensors:
        if lacking := [column.name for column in self.columns if column.name not in frame]:
            raise TableError(f"The table lacks columns that the model needs: {', '.join(lacking)}")
        numbers = [_numbers(frame[column.name], column.kind) for column in self.numbers]
        categories = [keys(frame[column.name]).to_numpy() for column in self.categories]
        named = {"numbers": numbers, "categories": categories}
        return {name: np.stack(cells, axis=1) for name, cells in named.items() if cells}

    def fills(self, inputs: Tensors, outputs: Tensors, words: list[list[str]]) -> pl.DataFrame:
        """What goes into each gap, and null wherever the table has a value."""
        fills = []
        for at, column in enumerate(self.numbers):
            gaps = np.isnan(inputs["numbers"][:, at])
            fills.append(_restored(np.where(gaps, outputs["filled"][:, at], np.nan), column))
        for at, column in enumerate(self.categories):
            known = enumerate(words[at], FIRST_CODE)
            spelt = {code: column.spellings.get(word, word) for code, word in known}
            gaps = inputs["categories"][:, at] == ""
            codes = pl.Series(column.name, np.where(gaps, outputs["filled_categories"][:, at], -1))
            fills.append(codes.replace_strict(spelt, default=None, return_dtype=pl.String))
        return pl.DataFrame(fills)


def infer_layout(frame: pl.DataFrame, categories: Collection[str]) -> tuple[Layout, list[str]]:
    """And a note on each column that is left out."""
    columns, notes = [], []
    for cells in frame:
        if cells.name.startswith("^") and cells.name.endswith("$"):  # a pattern, to Polars
            raise TableError(f"Rename the column {cells.name}: a name cannot be between ^ and $.")
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Object, pl.Time):
            notes.append(f"{cells.name} is left out: it holds {cells.dtype}.")
            continue
        kind = "category" if cells.name in categories else _kind(cells)
        if kind == "category":
            known = pl.DataFrame({"key": keys(cells), "text": cell_text(cells)})
            known = known.filter(pl.col("key") != "")
            count, distinct = len(known), known["key"].n_unique()
            column = Column(cells.name, kind, spellings=_spellings(known))
        else:
            values = _numbers(cells, kind)
            values = values[~np.isnan(values)]
            count, distinct = len(values), 0
            column = Column(cells.name, kind, whole=bool((values == np.floor(values)).all()))
        if not count:
            notes.append(f"{cells.name} is left out: it is empty.")
        elif distinct > max(_FEW_WORDS, _DISTINCT_SHARE * count):
            notes.append(f"{cells.name} is left out: nearly every row has a text of its own.")
        else:
            columns.append(column)
    if not columns:
        raise TableError(" ".join(["There is no column to learn from.", *notes]))
    numbers = [column for column in columns if column.kind != "category"]
    return Layout(numbers, [column for column in columns if column.kind == "category"]), notes


def keys(cells: pl.Series) -> pl.Series:
    """Text as the worker compares it, with "" in the gaps."""
    texts = cell_text(cells.fill_nan(None) if cells.dtype.is_float() else cells).fill_null("")
    return texts.replace({text: category_key(text) for text in texts.unique()})


def with_fills(frame: pl.DataFrame, fills: pl.DataFrame) -> pl.DataFrame:
    """A column keeps its type where that can hold the fills."""
    return frame.with_columns(_merged(fill, frame[fill.name]) for fill in fills if fill.count())


def _merged(fill: pl.Series, cells: pl.Series) -> pl.Expr:
    typed = typed_like(fill, cells)
    return pl.coalesce(typed, cell_text(cells) if typed.dtype == pl.String else cells)


def typed_like(fill: pl.Series, cells: pl.Series) -> pl.Series:
    widens = cells.dtype.is_integer() and fill.dtype.is_float() and _exact_as_floats(cells)
    if cells.dtype == pl.Null or widens:
        return fill
    if cells.dtype == pl.Boolean and fill.dtype == pl.String:
        return fill.replace_strict({"true": True, "false": False}, default=None)
    typed = fill.cast(cells.dtype, strict=False)
    return typed if typed.count() == fill.count() else fill


def _exact_as_floats(whole: pl.Series) -> bool:
    return (whole.cast(pl.Float64).abs() < 2**53).all()


def _kind(cells: pl.Series) -> Kind:
    if cells.dtype == pl.Boolean:
        return "flag"
    if cells.dtype in (pl.Date, pl.Datetime):
        return "date"
    return "number" if cells.dtype.is_numeric() else "category"


def _spellings(known: pl.DataFrame) -> dict[str, str]:
    firsts = known.group_by("key", maintain_order=True).agg(pl.first("text"), pl.len())
    commonest = firsts.sort("len", descending=True, maintain_order=True).head(2 * FILLED_WORDS)
    return dict(commonest.select("key", "text").rows())


def _numbers(cells: pl.Series, kind: Kind) -> NDArray[np.float32]:
    """A date is its days since 1970."""
    if cells.count() and (kind == "date") != (_kind(cells) == "date"):
        raise TableError(f"{cells.name} held {kind}s in training, and now holds {cells.dtype}.")
    if cells.dtype in (pl.Date, pl.Datetime):
        values = cells.dt.epoch("ms") / _DAY_MS
    else:
        plain = cells if _kind(cells) != "category" else cell_text(cells).replace("", None)
        if kind == "flag" and plain.dtype == pl.String:
            plain = plain.str.to_lowercase().replace({"true": "1", "false": "0"})
        values = plain.cast(pl.Float64, strict=False)
        odd = (values.is_null() & plain.is_not_null()) | (values.fill_nan(None).abs() > LARGEST)
        if odd.any():
            raise TableError(
                f"{cells.name} must hold numbers up to ±{LARGEST:g}, but row "
                f"{odd.arg_true()[0] + 1:,} has {str(plain.filter(odd)[0])[:40]!r}."
            )
    return values.to_numpy().astype(np.float32)


def _restored(numbers: NDArray[np.float32], column: Column) -> pl.Series:
    values = pl.Series(column.name, numbers, pl.Float64, nan_to_null=True).fill_nan(None)
    if column.kind == "flag":
        return values >= 0.5
    if column.kind == "date":
        return values.round().cast(pl.Int32).cast(pl.Date)
    if column.whole and _exact_as_floats(values):
        return values.round().cast(pl.Int64)
    return values.round_sig_figs(FILL_DIGITS)
