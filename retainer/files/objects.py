"""Decoded objects, from JSON lines, Avro or Kafka, as a batch of cells."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import polars as pl

from retainer.files.batch import Batch

MAX_KEYS = 5000


def batch_of_objects(
    objects: Sequence[Mapping[str, Any]], lines: Sequence[int], decimal: str = "."
) -> Batch:
    """A nested field is named by its path, as in `party.msisdn`. Numbers get that decimal mark."""
    rows = [dict(_flattened(one)) for one in objects]
    names = list(dict.fromkeys(name for row in rows for name in row))
    if len(names) > MAX_KEYS:
        raise ValueError(f"its objects have over {MAX_KEYS:,} different keys.")
    columns = {
        str(at): [_text(row.get(name), decimal) for row in rows] for at, name in enumerate(names)
    }
    cells = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return Batch(names, cells, pl.Series(lines, dtype=pl.UInt64))


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _text(value: object, decimal: str) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return msgspec.json.encode(value).decode().removesuffix(".0").replace(".", decimal)
