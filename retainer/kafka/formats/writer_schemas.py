"""The format for each schema id that messages have named, fetched from the registry once."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from retainer.kafka.formats.base import BadSchemaError, Document, Format
from retainer.kafka.formats.json_schema import JsonSchemaFormat
from retainer.kafka.formats.plain_json import PlainJson
from retainer.kafka.formats.wire import HEADER_BYTES, schema_id_of, schema_ids
from retainer.kafka.registry import CannotSerializeError, NoSchemaError, RegistryClient
from retainer.kafka.rejections import RejectedError
from retainer.settings.registry import RegistrySettings

_ASK_AGAIN_AFTER_S = 10
_REQUESTS_AT_ONCE = 4


class _Refused(NamedTuple):
    """Stands for a schema that cannot be had, or used."""

    reason: str

    def decode(self, body: bytes) -> Document:
        raise RejectedError("malformed", self.reason)


class WriterSchemas:
    def __init__(
        self, settings: RegistrySettings | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._registry = RegistryClient(settings) if settings else None
        self._clock = clock
        self._formats: dict[int, Format] = {}  # an id's schema never changes
        self._missing: dict[int, tuple[_Refused, float]] = {}  # and when to ask again

    async def fetch(self, encoded: Iterable[bytes | None]) -> None:
        """Raises `UnavailableError`, and keeps what it had fetched by then."""
        if self._registry is None or not (new := schema_ids(encoded) - self._formats.keys()):
            return
        now = self._clock()
        self._missing = {n: entry for n, entry in self._missing.items() if now < entry[1]}
        wanted = [n for n in new if n >= 0 and n not in self._missing]
        for start in range(0, len(wanted), _REQUESTS_AT_ONCE):
            some = wanted[start : start + _REQUESTS_AT_ONCE]
            await asyncio.gather(*(self._fetch_one(self._registry, n) for n in some))

    def decode(self, framed: bytes) -> Document:
        schema_id, body = schema_id_of(framed), framed[HEADER_BYTES:]
        if known := self._formats.get(schema_id):
            return known.decode(body)
        if self._registry is None:
            return _without_a_registry(schema_id, body)
        if schema_id in self._missing:
            return self._missing[schema_id][0].decode(body)
        raise RejectedError("malformed", f"The schema registry has no schema {schema_id}")

    async def _fetch_one(self, registry: RegistryClient, schema_id: int) -> None:
        try:
            built = await asyncio.to_thread(_format_of, registry, schema_id)
        except NoSchemaError as error:
            self._missing[schema_id] = _Refused(str(error)), self._clock() + _ASK_AGAIN_AFTER_S
        except BadSchemaError as error:
            refused = _Refused(f"Schema {schema_id} cannot be used: {error}")
            self._missing[schema_id] = refused, self._clock() + _ASK_AGAIN_AFTER_S
        else:
            self._formats[schema_id] = built


def _format_of(registry: RegistryClient, schema_id: int) -> Format:
    """A format's library is imported with its first schema."""
    schema = registry.schema(schema_id)
    if schema.kind == "AVRO":
        from retainer.kafka.formats.avro import AvroFormat

        return AvroFormat(schema)
    if schema.kind == "PROTOBUF":
        from retainer.kafka.formats.protobuf import ProtobufFormat
        from retainer.kafka.formats.protoc import compile_schema

        try:
            return ProtobufFormat(compile_schema(schema))
        except BadSchemaError:  # registries take text that protoc does not
            with suppress(BadSchemaError, CannotSerializeError):
                return ProtobufFormat(compile_schema(registry.schema(schema_id, serialized=True)))
            raise
    if schema.kind == "JSON":
        return JsonSchemaFormat(schema)
    raise BadSchemaError(f"its type is {schema.kind}")


def _without_a_registry(schema_id: int, body: bytes) -> Document:
    try:
        if body.lstrip()[:1] in (b"{", b'"'):  # an Avro body can pass for a JSON number
            return PlainJson().decode(body)
    except RejectedError as rejected:
        if rejected.kind != "malformed":
            raise
    raise RejectedError(
        "malformed",
        f"It starts as the schema registry's wire format does, with schema {schema_id}, and no "
        "JSON follows. For Avro and Protobuf, set kafka.registry.url",
    )
