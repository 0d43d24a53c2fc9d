"""Protobuf, where a list of indexes ahead of the body says which message of the schema it is."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from retainer.kafka.formats.base import (
    MAX_DEPTH,
    BadSchemaError,
    Document,
    check_binary_size,
    too_deep,
)
from retainer.kafka.formats.logical_types import logical_value
from retainer.kafka.rejections import RejectedError

_MAX_VALUES = 100_000  # defaults take no bytes, so a message's size is no limit on them


def _date(message: Any) -> datetime.date | str:
    try:
        return datetime.date(message.year, message.month, message.day)
    except ValueError:
        return "<bad Date>"


_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    **{f"google.protobuf.{kind}Value": lambda m: m.value for kind in _WRAPPERS},
    "google.protobuf.Timestamp": lambda m: logical_value(
        "timestamp-nanos", m.seconds * 10**9 + m.nanos
    ),
    "google.protobuf.Duration": lambda m: m.seconds + m.nanos / 1e9,
    "google.type.Date": _date,
    "google.type.TimeOfDay": lambda m: f"{m.hours:02}:{m.minutes:02}:{m.seconds:02}",
    "google.type.Decimal": lambda m: m.value,
    "confluent.type.Decimal": lambda m: logical_value("decimal", m.value, m.scale),
}


class ProtobufFormat:
    def __init__(self, files: list[Any]) -> None:
        """Takes file descriptors, with the schema's own last."""
        self._pool, self._file = DescriptorPool(), files[-1]
        self._classes: dict[tuple[int, ...], Any] = {}
        try:
            for file in files:
                self._pool.Add(file)
        except TypeError as error:
            raise BadSchemaError(error) from None

    def decode(self, body: bytes) -> Document:
        check_binary_size(body)
        try:
            indexes, start = _message_indexes(body)
            message = self._class_at(indexes).FromString(body[start:])
        except IndexError:
            raise RejectedError("malformed", "It names no message of its Protobuf schema") from None
        except (DecodeError, UnicodeDecodeError) as error:
            raise RejectedError("malformed", f"Not Protobuf of its schema: {error}") from None
        return _Reader().message(message, 0), ()

    def _class_at(self, indexes: tuple[int, ...]) -> Any:
        if indexes not in self._classes:
            name, choices = self._file.package, self._file.message_type
            for index in indexes:
                name, choices = f"{name}.{choices[index].name}", choices[index].nested_type
                # In .proto text, by which producers count, a map's entry is no message.
                choices = [choice for choice in choices if not choice.options.map_entry]
            described = self._pool.FindMessageTypeByName(name.lstrip("."))
            self._classes[indexes] = GetMessageClass(described)
        return self._classes[indexes]


def _message_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """Also where they end. They and their count are zigzag varints; none means the first."""
    position = 0

    def next_number() -> int:
        nonlocal position
        number = 0
        for shift in (0, 7, 14):
            byte, position = body[position], position + 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80 and not number & 1:
                return number >> 1
        raise IndexError

    if (count := next_number()) > MAX_DEPTH:
        raise IndexError
    return tuple(next_number() for _ in range(count)) or (0,), position


def _is_spelt_out_map(kind: Any) -> bool:
    """Karapace turns a map that was registered as a descriptor into a list of its entries."""
    is_entry = kind and kind.containing_type and kind.name.endswith("Entry")
    return bool(is_entry) and [field.name for field in kind.fields] == ["key", "value"]


class _Reader:
    """Unlike `json_format`, it keeps 64-bit numbers as numbers and times as times."""

    def __init__(self) -> None:
        self._room = _MAX_VALUES

    def message(self, message: Any, depth: int) -> Any:
        if convert := _WELL_KNOWN.get(message.DESCRIPTOR.full_name):
            with suppress(AttributeError, TypeError, ValueError):  # another type of that name
                return convert(message)
        if depth >= MAX_DEPTH:
            raise too_deep()
        self._spend(len(message.DESCRIPTOR.fields))
        return {
            field.name: self._field(field, getattr(message, field.name), depth + 1)
            for field in message.DESCRIPTOR.fields
            if not field.has_presence or field.has_default_value or message.HasField(field.name)
        }

    def _field(self, field: Any, value: Any, depth: int) -> Any:
        if not field.is_repeated:
            return self._single(field, value, depth)
        self._spend(len(value))
        if field.message_type and field.message_type.GetOptions().map_entry:
            of_values = field.message_type.fields_by_name["value"]
            return {str(key): self._single(of_values, value[key], depth + 1) for key in value}
        items = [self._single(field, item, depth + 1) for item in value]
        if _is_spelt_out_map(field.message_type):
            return {str(item.get("key", "")): item.get("value") for item in items}
        return items

    def _single(self, field: Any, value: Any, depth: int) -> Any:
        if field.message_type:
            return self.message(value, depth)
        if field.enum_type and (known := field.enum_type.values_by_number.get(value)):
            return known.name
        return value

    def _spend(self, count: int) -> None:
        self._room -= count
        if self._room < 0:
            raise RejectedError("oversized", f"It holds more than {_MAX_VALUES:,} values")
