"""A message's bytes as fields, whatever its format and envelope."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from retainer.kafka.rejections import RejectedError
from retainer.settings.servers import KafkaSettings


class Payload(NamedTuple):
    fields: dict[str, Any]  # the row itself, out of any envelope; nested objects are dicts
    is_delete: bool = False  # then `fields` is the row as it was
    repeated: tuple[tuple[str, Any], ...] = ()  # fields that a later one of the same name hides


class MessageFormats:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings

    async def prepare(self, encoded: Iterable[bytes | None]) -> None:
        """Fetches the schemas that these keys or values name. May raise `UnavailableError`."""

    def read(self, value: bytes | None) -> Payload:
        """After `prepare`. Raises `RejectedError`."""
        repeated: list[tuple[str, Any]] = []

        def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            fields = dict(pairs)
            if len(fields) < len(pairs):
                repeated.extend(pair for pair in pairs if fields[pair[0]] is not pair[1])
            return fields

        if value is None:
            raise RejectedError.tombstone()
        try:  # unlike msgspec, this gets past a NaN
            given = json.loads(
                value.decode("utf-8-sig", "surrogateescape"), object_pairs_hook=as_dict
            )
        except (ValueError, RecursionError) as error:
            raise RejectedError("malformed", f"Not JSON in UTF-8: {error}") from None
        if not isinstance(given, dict):
            raise RejectedError("invalid", "Expected `object`")
        return Payload(given, repeated=tuple(repeated))

    def read_key(self, key: bytes | None) -> Any:
        """After `prepare`. Text, a number, a dict of fields, or None. Raises `RejectedError`."""
        return key and key.decode(errors="surrogateescape")
