"""A client of the schema registry's REST API. Its calls block."""

import json
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from retainer.kafka.http_client import HttpClient, Reply, basic_authorization
from retainer.kafka.tokens import shared_tokens
from retainer.schemas.errors import UnavailableError
from retainer.settings.registry import RegistrySettings

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_MAX_REFERENCES = 200


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    references: dict[str, str]  # the texts of all that it needs, by the names that it knows them by


class NoSchemaError(Exception):
    """The registry has answered, and cannot give that schema."""


class CannotSerializeError(Exception):
    """The registry gives this Protobuf schema only as text."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Entry(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class RegistryClient:
    """Every failure but a missing schema is an `UnavailableError`: no message is to blame."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._name = f"The schema registry at {settings.url}"
        self._http = HttpClient(self._name, settings.tls, "kafka.registry.tls")

    def schema(self, schema_id: int, serialized: bool = False) -> Schema:
        """`serialized` asks for Protobuf as descriptors in base64. A registry may ignore that."""
        form = "format=serialized" if serialized else ""
        entry = self._entry(f"/schemas/ids/{schema_id}?{form}".rstrip("?"), f"schema {schema_id}")
        references: dict[str, str] = {}
        waiting = list(entry.references or ())
        while waiting:
            name, subject, version = msgspec.structs.astuple(waiting.pop())
            if name in references:
                continue
            if len(references) == _MAX_REFERENCES:
                raise NoSchemaError(f"Schema {schema_id} has over {_MAX_REFERENCES} references")
            path = f"{_subject_path(subject)}/versions/{version}?deleted=true&{form}".rstrip("&")
            referred = self._entry(path, f"{subject} {version}, which schema {schema_id} needs")
            references[name] = referred.schema
            waiting += referred.references or ()
        return Schema(entry.schema_type or "AVRO", entry.schema, references)

    def register(self, subject: str, avro_schema: dict[str, Any]) -> int:
        """Returns its id. One that is there already needs no right to write."""
        body = json.dumps({"schema": json.dumps(avro_schema)}).encode()
        reply = self._call(_subject_path(subject), body)
        if reply.status == 404:
            reply = self._call(f"{_subject_path(subject)}/versions", body)
        if reply.status == 409:
            raise UnavailableError(
                f"{self._name} holds a schema under {subject} that Retainer's is not compatible "
                "with. Give Retainer another topic, or set that subject's compatibility to NONE."
            )
        if reply.status != 200 or type(reply.get("id")) is not int:
            raise self._failure(reply, f"registering {subject}")
        return int(reply.get("id"))

    def _entry(self, path: str, what: str) -> _Entry:
        reply = self._call(path)
        if reply.status == 404 and self._is_from_a_registry(reply):
            raise NoSchemaError(f"{self._name} has no {what}")
        if reply.status in (400, 422, 500) and "format=serialized" in path:
            raise CannotSerializeError  # as Karapace, for any schema with references
        try:
            if reply.status == 200:
                return msgspec.convert(reply.body, _Entry)
        except msgspec.ValidationError:
            pass
        raise self._failure(reply, f"asking for {what}")

    def _is_from_a_registry(self, not_found: Reply) -> bool:
        """A wrong path, or a proxy with nothing behind it, must not make dead letters of all."""
        if not_found.get("error_code") in (40401, 40402, 40403):
            return True
        types = self._call("/schemas/types")
        return types.status == 200 and isinstance(types.body, list)

    def _call(self, path: str, body: bytes | None = None) -> Reply:
        settings = self._settings
        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        if authorization := self._authorization():
            headers["Authorization"] = authorization
        reply = self._http.call(settings.url.rstrip("/") + path, headers | settings.headers, body)
        if reply.status == 401 and settings.oauth:
            shared_tokens(settings.oauth).renew_soon()
        return reply

    def _authorization(self) -> str | None:
        settings = self._settings
        if settings.oauth:
            return f"Bearer {shared_tokens(settings.oauth).current()}"
        if settings.token:
            return f"Bearer {settings.token.get_secret_value()}"
        if settings.username is not None and settings.password is not None:
            return basic_authorization(settings.username, settings.password.get_secret_value())
        return None

    def _failure(self, reply: Reply, doing: str) -> UnavailableError:
        status = f"HTTP {reply.status}, {doing}"
        if reply.status in (401, 403):
            return UnavailableError(f"{self._name} refuses this user ({status})")
        if reply.status < 400 or reply.status == 404:
            return UnavailableError(
                f"{self._name} does not answer as a registry ({status}). Check kafka.registry.url."
            )
        said = f": {str(reply.get('message'))[:200]!r}" if reply.get("message") else ""
        return UnavailableError(f"{self._name} failed ({status}){said}")


def _subject_path(subject: str) -> str:
    return f"/subjects/{quote(subject, safe='')}"
