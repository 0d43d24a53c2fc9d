"""Reads Retainer's own alerts or scores back. After a switch, a topic holds JSON and Avro."""

import datetime
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from retainer.kafka.formats.base import Format
from retainer.kafka.formats.output_schemas import avro_schema
from retainer.kafka.formats.wire import HEADER_BYTES, is_framed
from retainer.kafka.formats.writer_schemas import WriterSchemas
from retainer.kafka.registry import Schema
from retainer.kafka.rejections import RejectedError
from retainer.settings.root import Settings

_T = TypeVar("_T", bound=Struct)
_NOT_OURS = (RejectedError, ValueError, RecursionError, OverflowError)


class OutputReader(Generic[_T]):
    def __init__(self, kind: type[_T], settings: Settings) -> None:
        self._kind, self._zone = kind, settings.time_zone
        self._decode_json = msgspec.json.Decoder(kind).decode
        self._schemas = WriterSchemas(settings.kafka.registry)

    async def prepare(self, values: Iterable[bytes | None]) -> None:
        """Raises `UnavailableError` while the registry is away, so that nothing is passed over."""
        await self._schemas.fetch(values)

    def read(self, value: bytes | None) -> _T | None:
        """After `prepare`. None for a tombstone, and for what others wrote to a rule's topic."""
        if not value:
            return None
        try:
            if not is_framed(value):
                return self._decode_json(value)
            with suppress(*_NOT_OURS):
                return self._converted(self._schemas.decode(value)[0])
            # The registry may have lost the schema, or be gone from the settings.
            return self._converted(self._own_format.decode(value[HEADER_BYTES:])[0])
        except _NOT_OURS:
            return None

    @cached_property
    def _own_format(self) -> Format:
        from retainer.kafka.formats.avro import AvroFormat

        return AvroFormat(Schema("AVRO", json.dumps(avro_schema(self._kind)), {}))

    def _converted(self, fields: Any) -> _T:
        if isinstance(fields, dict):
            # Avro's times are in UTC, and budgets count by the operator's day.
            times = {k: v for k, v in fields.items() if isinstance(v, datetime.datetime)}
            fields |= {name: time.astimezone(self._zone) for name, time in times.items()}
        return msgspec.convert(fields, self._kind)
