"""Avro's binary encoding, read with the writer's schema."""

import json
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from retainer.kafka.formats.avro_schema import OURS, PRIMITIVES, bounded_schema
from retainer.kafka.formats.base import BadSchemaError, Document, check_binary_size
from retainer.kafka.formats.logical_types import logical_value
from retainer.kafka.registry import Schema
from retainer.kafka.rejections import RejectedError


def _read_ours(value: Any, schema: Any, _: Any) -> Any:
    if "refusal" in schema:
        raise RejectedError("oversized", schema["refusal"])
    return logical_value(schema["meaning"], value, schema["scale"])


# fastavro's own readers know no connect.name, and one date out of range fails the whole message.
LOGICAL_READERS.update(
    {f"{kind}-{OURS}": _read_ours for kind in (*PRIMITIVES, "enum", "fixed", "record")}
)


class AvroFormat:
    def __init__(self, schema: Schema) -> None:
        try:
            references = list(map(json.loads, schema.references.values()))
            field = {"name": "value", "type": bounded_schema(json.loads(schema.text), references)}
            # fastavro parses anything but a record again for each message. This adds no bytes.
            self._schema = fastavro.parse_schema({"type": "record", "name": "T", "fields": [field]})
        except BadSchemaError:
            raise
        except Exception as error:  # a schema of the wrong shape can raise nearly anything
            raise BadSchemaError(repr(error)) from None

    def decode(self, body: bytes) -> Document:
        check_binary_size(body)
        stream = BytesIO(body)
        try:
            read: Any = fastavro.schemaless_reader(
                stream, self._schema, handle_unicode_errors="surrogateescape"
            )
        except RejectedError:
            raise
        except Exception as error:  # fastavro has no error of its own for bad bytes
            cause = "it ends early" if isinstance(error, EOFError) else error
            raise RejectedError("malformed", f"Not Avro of its schema: {cause}") from None
        if stream.tell() < len(body):  # Avro has no other sign of a wrong schema
            raise RejectedError("malformed", "Not Avro of its schema: bytes are left over")
        return read["value"], ()
