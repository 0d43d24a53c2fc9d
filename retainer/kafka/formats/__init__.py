"""A message's bytes as fields, whatever its format and envelope."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from retainer.kafka.formats.base import Document, Payload
from retainer.kafka.formats.envelopes import out_of_connect, row_of
from retainer.kafka.formats.plain_json import PlainJson
from retainer.kafka.formats.wire import is_framed
from retainer.kafka.formats.writer_schemas import WriterSchemas
from retainer.kafka.rejections import RejectedError
from retainer.settings.servers import KafkaSettings

__all__ = ["MessageFormats", "Payload"]


class MessageFormats:
    def __init__(self, settings: KafkaSettings) -> None:
        self._schemas = WriterSchemas(settings.registry)
        self._json = PlainJson()

    async def prepare(self, encoded: Iterable[bytes | None]) -> None:
        """Fetches the schemas that these keys or values name. May raise `UnavailableError`."""
        await self._schemas.fetch(encoded)

    def read(self, value: bytes | None) -> Payload:
        """After `prepare`. Raises `RejectedError`."""
        if value is None:
            raise RejectedError.tombstone()
        given, repeated = self._decode(value)
        fields, is_delete = row_of(given)
        return Payload(fields, is_delete, repeated)

    def read_key(self, key: bytes | None) -> Any:
        """After `prepare`. Text, a number, a dict of fields, or None. Raises `RejectedError`."""
        if not key:
            return None
        if is_framed(key):
            return out_of_connect(self._schemas.decode(key)[0])
        if key.lstrip()[:1] in (b"{", b'"'):  # as JSON, a bare number could lose its zeros
            with suppress(RejectedError):
                return out_of_connect(self._json.decode(key)[0])
        return key.decode(errors="surrogateescape")

    def _decode(self, value: bytes) -> Document:
        return self._schemas.decode(value) if is_framed(value) else self._json.decode(value)
