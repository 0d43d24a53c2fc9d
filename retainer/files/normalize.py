"""Gives a file's typed fields the shape of messages: directions, counts, catalogue look-ups."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from retainer.files.fields import ID, Kind
from retainer.schemas.attributes import Attribute
from retainer.schemas.feeds import Feed
from retainer.settings.files import Layout

_TYPES = {"number": pl.Float64, "date": pl.Date, "flag": pl.Boolean}
_TYPES |= dict.fromkeys(("category", "text"), pl.String)
_TAC_DIGITS = 8  # an IMEI starts with its TAC
_DESCRIPTION = ("brand", "model", "network", "price", "screen_inches")


class Problem(NamedTuple):
    field: str
    text: str
    rows: pl.Series  # true where it occurs


def shape(
    kind: Kind,
    values: pl.DataFrame,
    layout: Layout,
    fields: Mapping[str, Attribute],
    catalogue: pl.DataFrame | None,
    given: Collection[str],
) -> tuple[pl.DataFrame, list[Problem]]:
    """`given` names the fields that every row is meant to have."""
    complete = values.select(
        pl.col(name) if name in values else pl.lit(None, _TYPES[field.type]).alias(name)
        for name, field in fields.items()
    )
    if isinstance(kind, Feed):
        return _usage(kind, complete, given, layout)
    if kind == "handsets":
        return _handsets(complete, catalogue)
    return complete, []


def matches(cells: pl.Series, listed: Sequence[str | int]) -> pl.Series:
    """Whether each cell is among the listed values, in any letter case. An empty one is ""."""
    words = cells.fill_null("").str.strip_chars().str.to_lowercase()
    return words.is_in([str(value).strip().lower() for value in listed])


def _usage(
    feed: Feed, rows: pl.DataFrame, given: Collection[str], layout: Layout
) -> tuple[pl.DataFrame, list[Problem]]:
    counter = feed.counter if layout.has_records else None
    if counter:
        rows = rows.with_columns(pl.col(counter).fill_null(1))
    if not feed.directed:
        return rows, []
    columns = {way: [f"{way}_{name}" for name in feed.directed] for way in ("out", "in")}
    has = {
        way: pl.any_horizontal(pl.col(names).is_not_null(), pl.lit(any(n in given for n in names)))
        for way, names in columns.items()
    }
    amounts = {name: pl.col(name) for names in columns.values() for name in names}
    if counter in feed.directed:  # a record with `in_seconds` alone is one incoming call
        above = {
            way: pl.any_horizontal(pl.col(n) > 0).fill_null(False) for way, n in columns.items()
        }
        counts = {"out": above["out"] | ~above["in"], "in": above["in"] | ~has["out"]}
        counts["out"] |= ~has["in"]
        uncounted = pl.all_horizontal(pl.col(f"out_{counter}", f"in_{counter}").is_null())
        for way, count in counts.items():
            own = pl.when(uncounted & has[way]).then(count * pl.col(counter))
            amounts[f"{way}_{counter}"] = amounts[f"{way}_{counter}"].fill_null(own)
    if any(name in given for name in amounts):
        return rows.with_columns(**amounts), []

    names_way, direction = has["out"] | has["in"], rows["direction"]
    is_unsaid = direction.is_null() & ("direction" not in given)
    out, incoming = matches(direction, layout.outgoing), matches(direction, layout.incoming)
    neither = rows.select(~names_way & ~(out | incoming | is_unsaid)).to_series()
    problems = [Problem("direction", "is in neither `outgoing` nor `incoming`", neither)]
    for name in feed.directed:
        split = {
            "out": pl.col(name) * pl.lit(out | is_unsaid),
            "in": pl.when(~is_unsaid).then(pl.col(name) * pl.lit(~out)),
        }
        for way, amount in split.items():
            own = pl.when(names_way).then(amounts[f"{way}_{name}"])
            amounts[f"{way}_{name}"] = own.otherwise(amount)
    return rows.with_columns(**amounts), problems


def _handsets(
    rows: pl.DataFrame, catalogue: pl.DataFrame | None
) -> tuple[pl.DataFrame, list[Problem]]:
    why = "is missing"
    if catalogue is not None:
        why = "is missing, and the catalogue does not give it"
        brand, model = (pl.col(name).str.to_lowercase() for name in ("brand", "model"))
        rows = _filled(rows, catalogue, _tac())
        rows = _filled(rows, catalogue, brand + "\0" + model)
        rows = _filled(rows, catalogue.filter(brand.is_null()), model)
        one_brand = catalogue.filter(brand.n_unique().over(model) == 1)
        rows = _filled(rows, one_brand, model, only=brand.is_null())
    problems = [Problem(name, why, rows[name].is_null()) for name in ("model", "brand")]
    return rows.select(ID, "date", *_DESCRIPTION), problems


def _tac() -> pl.Expr:
    """Also from an IMEI, or from a TAC whose leading zero a spreadsheet has dropped."""
    digits = pl.col("tac").str.replace_all(r"[\s-]", "")
    return digits.str.head(_TAC_DIGITS).str.zfill(_TAC_DIGITS)


def _filled(
    rows: pl.DataFrame, catalogue: pl.DataFrame, key: pl.Expr, only: pl.Expr | bool = True
) -> pl.DataFrame:
    """Fills gaps from the first entry with the same key. What the file says itself stands."""
    entries = catalogue.select(*_DESCRIPTION, key=key).unique("key", keep="first")
    keyed = rows.with_columns(key=pl.when(only).then(key))
    joined = keyed.join(entries, "key", "left", maintain_order="left")
    filled = joined.with_columns(pl.coalesce(name, f"{name}_right") for name in _DESCRIPTION)
    return filled.select(rows.columns)
