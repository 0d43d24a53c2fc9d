"""Decoded objects, from JSON lines, Avro or Kafka, as a batch of cells."""

import datetime
import reprlib
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any, TypeAlias

import msgspec
import polars as pl

from retainer.files.batch import Batch, Rejected, bytes_text

BATCH_OBJECTS = 10_000  # of a file, held as Python objects at a time
MAX_KEYS = 2000  # in one batch
MAX_DEPTH = 32

_EXACT = 1e15  # from here on, a float has lost digits
_Row: TypeAlias = dict[str, str | None]

_encode = msgspec.json.Encoder(enc_hook=str).encode


class _BrokenError(Exception):
    pass


def batch_of_objects(
    objects: Sequence[Mapping[str, Any]], lines: Sequence[int], decimal: str = "."
) -> Batch:
    """A nested field is named by its path, as in `party.msisdn`. Numbers get that decimal mark.

    An object that cannot be made a row is among the batch's `broken`.
    """
    rows: dict[int, _Row] = {}
    reasons: dict[int, str] = {}
    for at, one in enumerate(objects):
        try:
            rows[at] = _flattened(one, {}, "", decimal, MAX_DEPTH)
        except _BrokenError as error:
            reasons[at] = str(error)
        except RecursionError:  # in a list
            reasons[at] = f"is nested over {MAX_DEPTH} deep"
        except UnicodeError:
            reasons[at] = "has text that is not UTF-8"
        except (ValueError, TypeError, OverflowError):
            reasons[at] = "has a value that cannot be read"
    names = list(dict.fromkeys(chain.from_iterable(rows.values())))
    if len(names) > MAX_KEYS:  # the objects with the rarest give way
        counts = Counter(chain.from_iterable(rows.values()))
        usual = {name for name, _ in counts.most_common(MAX_KEYS)}
        for at in [at for at, row in rows.items() if not usual.issuperset(row)]:
            reasons[at] = f"has keys beyond the {MAX_KEYS:,} different ones that are read"
            del rows[at]
        names = list(dict.fromkeys(chain.from_iterable(rows.values())))
    if rows and not names:  # a frame needs a column to have rows
        names = [""]
    cells = pl.DataFrame(
        [
            pl.Series(str(at), [row.get(name) for row in rows.values()], pl.String)
            for at, name in enumerate(names)
        ]
    )
    broken = [Rejected(lines[at], why, _shown(objects[at])) for at, why in sorted(reasons.items())]
    return Batch(names, cells, pl.Series([lines[at] for at in rows], dtype=pl.UInt64), broken)


def _flattened(fields: Mapping[Any, Any], row: _Row, prefix: str, decimal: str, room: int) -> _Row:
    if not room:
        raise _BrokenError(f"is nested over {MAX_DEPTH} deep")
    for key, value in fields.items():
        name = f"{prefix}{key}"
        if not name.isascii():
            name.encode()  # raises for a lone surrogate
        kind = type(value)
        if value is None or (kind is str and value.isascii()):
            row[name] = value
        elif kind is int:
            row[name] = str(value)
        elif isinstance(value, Mapping):
            _flattened(value, row, f"{name}.", decimal, room - 1)
        else:
            row[name] = _text(value, decimal)
    if len(row) > MAX_KEYS:
        raise _BrokenError(f"has over {MAX_KEYS:,} keys")
    return row


def _text(value: object, decimal: str) -> str | None:
    match value:
        case str():
            value.encode()  # raises for a lone surrogate
            return value
        case float():
            return None if value != value else _float_text(value).replace(".", decimal)
        case bool():
            return "true" if value else "false"
        case datetime.date():
            return value.isoformat()
        case Decimal():
            return None if value.is_nan() else _decimal_text(value).replace(".", decimal)
        case datetime.time():
            seconds = 3600 * value.hour + 60 * value.minute + value.second
            return _text(datetime.timedelta(0, seconds, value.microsecond), decimal)
        case datetime.timedelta():
            return _text(value.total_seconds(), decimal)
        case bytes() | bytearray() | memoryview():
            return bytes_text(bytes(value))
        case list() | tuple():
            return _encode(value).decode()
    return _text(str(value), decimal)


def _float_text(value: float) -> str:
    # With an exponent, an id is seen to be rounded.
    return float.__repr__(value).removesuffix(".0") if abs(value) < _EXACT else f"{value:.16e}"


def _decimal_text(value: Decimal) -> str:
    if not value.is_finite() or abs(value.adjusted()) > 40:
        return str(value)
    text = f"{value:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _shown(one: object) -> str:
    try:
        return _encode(one).decode()
    except (RecursionError, ValueError, TypeError, OverflowError):
        pass
    try:
        return reprlib.repr(one)
    except ValueError:  # an integer of thousands of digits
        return ""
