"""Encodes alerts and scores as `kafka.output_format` says."""

import asyncio
import datetime
from collections.abc import Callable
from io import BytesIO
from typing import TypeAlias

import msgspec
from msgspec import Struct

from retainer.kafka.formats.output_schemas import avro_schema
from retainer.kafka.formats.wire import header_for
from retainer.kafka.registry import RegistryClient
from retainer.settings.servers import KafkaSettings

Encode: TypeAlias = Callable[[Struct], bytes]

_encode_json = msgspec.json.Encoder().encode
_LOGICAL = (datetime.date, datetime.datetime)


class OutputWriter:
    def __init__(self, settings: KafkaSettings) -> None:
        registry = settings.registry if settings.output_format == "avro" else None
        self._registry = RegistryClient(registry) if registry else None
        self._encoders: dict[str, Encode] = {}

    async def encoder(self, topic: str, kind: type[Struct]) -> Encode:
        """Registers the topic's schema at its first use. May raise `UnavailableError`."""
        if self._registry is None:
            return _encode_json
        if topic not in self._encoders:
            subject, schema = f"{topic}-value", avro_schema(kind)
            schema_id = await asyncio.to_thread(self._registry.register, subject, schema)
            self._encoders[topic] = _avro_encoder(kind, header_for(schema_id))
        return self._encoders[topic]


def _avro_encoder(kind: type[Struct], header: bytes) -> Encode:
    import fastavro

    schema = fastavro.parse_schema(avro_schema(kind))

    def encode(message: Struct) -> bytes:
        stream = BytesIO()
        fields = msgspec.to_builtins(message, builtin_types=_LOGICAL)
        fastavro.schemaless_writer(stream, schema, fields)
        return header + stream.getvalue()

    return encode
