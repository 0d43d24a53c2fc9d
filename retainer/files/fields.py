"""The fields that each kind of file can have, and which of a file's columns holds each."""

import difflib
from collections.abc import Mapping
from typing import TypeAlias

from retainer.files.batch import Batch
from retainer.schemas.attributes import Attribute
from retainer.schemas.errors import RetainerError
from retainer.schemas.events import CUMULATIVE, RECORD_ID
from retainer.schemas.feeds import Feed
from retainer.settings.files import Layout

Kind: TypeAlias = Feed | str  # besides feeds: "subscribers", "handsets" and "catalogue"

ID = "subscriber_id"
# Further columns of clean `subscribers` rows. No attribute's name starts with an underscore.
TIME_MS, OPTED_IN_MS, DIGEST = "_time_ms", "_opted_in_ms", "_digest"
STAMPS = (TIME_MS, OPTED_IN_MS, DIGEST)
PART = "#"  # between a field's name and the number of its second or later column

_AMOUNT, _TEXT = Attribute(type="number", min=0), Attribute(type="text")
_KEYS = {ID: _TEXT, "date": Attribute(type="date")}
_FLAG = Attribute(type="flag")
_OF_USAGE = {"correction": _FLAG, RECORD_ID: Attribute(type="category"), CUMULATIVE: _FLAG}
_HANDSET = {
    **dict.fromkeys(("tac", "brand", "model", "network"), _TEXT),
    **dict.fromkeys(("price", "screen_inches"), _AMOUNT),
}


def kind_name(kind: Kind) -> str:
    return kind.name if isinstance(kind, Feed) else kind


def fields_of(kind: Kind, attributes: Mapping[str, Attribute]) -> dict[str, Attribute]:
    if isinstance(kind, Feed):
        amount = Attribute(type="number") if kind.is_level else _AMOUNT
        amounts = dict.fromkeys((*kind.field_names, *kind.directed), amount)
        return _KEYS | amounts | ({"direction": _TEXT} if kind.directed else {}) | _OF_USAGE
    return {
        "subscribers": _KEYS | dict(attributes),
        "handsets": _KEYS | _HANDSET,
        "catalogue": _HANDSET,
    }[kind]


def check_layout(kind: Kind, layout: Layout, fields: Mapping[str, Attribute], section: str) -> None:
    where = f"Setting {section}.{kind_name(kind)}"
    numbers = [name for name, field in fields.items() if field.type == "number"]
    for setting, known in {"columns": list(fields), "scale": numbers, "limits": numbers}.items():
        if unknown := getattr(layout, setting).keys() - known:
            raise RetainerError(
                f"{where}.{setting}: '{min(unknown)}' is none of {', '.join(known)}."
            )
    for name in numbers:
        if len(layout.columns_of(name)) > 1 and name not in layout.scale:
            raise RetainerError(
                f"{where}.columns: say how the columns of {name} add up, as in scale = "
                f"{{ {name} = [1, 1] }}, or [1, 4294967296] for octets and gigawords."
            )
    if layout.rows == "sessions" and (not isinstance(kind, Feed) or kind.is_level):
        raise RetainerError(f"{where}.rows: only a feed that adds up has sessions.")


def find_columns(
    kind: Kind, layout: Layout, fields: Mapping[str, Attribute], batch: Batch, file: str
) -> dict[str, int]:
    """Positions by field. A field that the layout leaves out is looked for by its own name."""
    mapped = {
        f"{name}{PART}{number}" if number else name: locate(column, batch, file)
        for name in layout.columns
        for number, column in enumerate(layout.columns_of(name))
    }
    named = {name: batch.position(name) for name in fields}
    found = {n: at for n, at in named.items() if at is not None and at not in mapped.values()}
    found |= mapped
    for choices in _needed(kind, layout, fields):
        if found.keys().isdisjoint(choices):
            raise RetainerError(
                f"{file} has no column for {' or '.join(choices)}. {_what_it_has(batch)} Name it "
                f"under [files.{kind_name(kind)}] in retainer.toml, "
                f"as in columns = {{ {choices[0]} = 1 }}."
            )
    return {name: found[name] for name in (*fields, *mapped) if name in found}


def locate(column: int | str, batch: Batch, file: str) -> int:
    """A column by name, or by its position from 1."""
    at = batch.position(column) if isinstance(column, str) else None
    if at is None and str(column).isdecimal() and 1 <= int(column) <= len(batch.names):
        at = int(column) - 1
    if at is None:
        close = difflib.get_close_matches(str(column), batch.names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else _what_it_has(batch)
        raise RetainerError(f"{file} has no column {column!r}. {hint}")
    return at


def _needed(kind: Kind, layout: Layout, fields: Mapping[str, Attribute]) -> list[list[str]]:
    """One field from each list."""
    if kind == "catalogue":
        return [["model", "tac"]]
    if kind == "handsets":
        return [[ID], ["date"], ["model", "tac"]]
    if kind == "subscribers":
        return [[ID], [name for name in fields if name not in _KEYS]]
    amounts = [name for name, field in fields.items() if field.type == "number"]
    if layout.rows == "sessions":
        return [[ID], ["date"], [RECORD_ID], amounts]
    counts_rows = layout.rows == "events" and isinstance(kind, Feed) and kind.counter
    return [[ID], ["date"]] if counts_rows else [[ID], ["date"], amounts]


def _what_it_has(batch: Batch) -> str:
    if not any(batch.names):
        return f"It has {len(batch.names)} columns, and no header."
    return f"Its columns are {', '.join(repr(name[:40]) for name in batch.names[:30])}."
