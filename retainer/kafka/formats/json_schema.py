"""JSON under a registered JSON Schema, which serves only to find Kafka Connect's logical types."""

import json
from collections.abc import Iterator
from typing import Any

from retainer.kafka.formats.base import BadSchemaError, Document
from retainer.kafka.formats.logical_types import is_logical, logical_value, scale_in
from retainer.kafka.formats.plain_json import PlainJson
from retainer.kafka.registry import Schema

_Place = tuple[Any, Any]  # a part of a schema, and the document that its `#` refers to


class JsonSchemaFormat:
    def __init__(self, schema: Schema) -> None:
        try:
            self._root = json.loads(schema.text)
            self._documents = {name: json.loads(text) for name, text in schema.references.items()}
        except (ValueError, RecursionError) as error:
            raise BadSchemaError(error) from None
        texts = (schema.text, *schema.references.values())
        self._is_plain = not any("kafka.connect.data." in t or "io.debezium." in t for t in texts)
        self._json = PlainJson()

    def decode(self, body: bytes) -> Document:
        value, repeated = self._json.decode(body)
        return value if self._is_plain else self._typed(value, [(self._root, self._root)]), repeated

    def _typed(self, value: Any, places: list[_Place]) -> Any:
        parts = list(self._alternatives(places))
        for part, _ in parts:
            if is_logical(title := part.get("title")) and "." in title:
                return logical_value(title, value, scale_in(part.get("connect.parameters")))
        if parts and isinstance(value, list):
            items = [(part.get("items"), document) for part, document in parts]
            return [self._typed(item, items) for item in value]
        if parts and isinstance(value, dict):
            return {
                name: self._typed(inner, [(_at(p, "properties", name), d) for p, d in parts])
                for name, inner in value.items()
            }
        return value

    def _alternatives(self, waiting: list[_Place]) -> Iterator[_Place]:
        """Follows `$ref`, and `oneOf`, which is how Kafka Connect writes an optional field."""
        waiting, seen = list(waiting), set()
        while waiting:
            part, document = waiting.pop()
            if not isinstance(part, dict) or id(part) in seen:
                continue
            seen.add(id(part))
            yield part, document
            if isinstance(reference := part.get("$ref"), str):
                name, _, pointer = reference.partition("#")
                target = self._documents.get(name) if name else document
                waiting.append((_at(target, *pointer.split("/")[1:]), target))
            if isinstance(options := part.get("oneOf"), list):
                waiting += ((option, document) for option in options)


def _at(schema: Any, *path: str) -> Any:
    for name in path:
        schema = schema.get(name) if isinstance(schema, dict) else None
    return schema
