"""Rewrites a writer's Avro schema into one that reads the same bytes, within limits.

Nulls take no bytes, and fastavro lets a tiny message claim ten million. Its compiled reader also
recurses as deep as a message leads it. So named types are written out, and where a message
would pass a limit stands a null whose logical type refuses it.
"""

from typing import Any, NamedTuple

from retainer.kafka.formats.base import MAX_DEPTH, BadSchemaError
from retainer.kafka.formats.logical_types import is_logical, scale_in

OURS = "retainer"  # as a logicalType, beside `meaning` and `scale`, or `refusal`
PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")

_MAX_TYPES = 20_000
_MAX_RECURSION = 4
_VALUES_PER_BYTE = 4


class _Rewritten(NamedTuple):
    schema: Any
    unpaid: int  # the most values that it can give beyond what its bytes allow


def bounded_schema(schema: Any, references: list[Any]) -> Any:
    named: dict[str, Any] = {}
    for document in (*references, schema):
        _collect_names(document, "", named)
    return _Rewriter(named).rewrite(schema, "", ()).schema


def _full_name(name: str, namespace: str | None) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"


def _own_name(schema: dict[str, Any], namespace: str) -> str:
    return _full_name(schema["name"], schema.get("namespace", namespace))


def _collect_names(schema: Any, namespace: str, named: dict[str, Any]) -> None:
    if isinstance(schema, list):
        for branch in schema:
            _collect_names(branch, namespace, named)
    elif isinstance(schema, dict):
        kind = schema["type"]
        if kind in ("record", "error", "enum", "fixed"):
            name = _own_name(schema, namespace)
            named[name], namespace = schema | {"name": name}, name.rpartition(".")[0]
        inner = [field["type"] for field in schema.get("fields", ())]
        _collect_names([kind, schema.get("items"), schema.get("values"), *inner], namespace, named)


def _refusal(reason: str) -> _Rewritten:
    return _Rewritten({"type": "null", "logicalType": OURS, "refusal": reason}, 0)


class _Rewriter:
    def __init__(self, named: dict[str, Any]) -> None:
        self._named, self._count = named, 0

    def rewrite(self, schema: Any, namespace: str, within: tuple[str, ...]) -> _Rewritten:
        self._count += 1
        if self._count > _MAX_TYPES:
            raise BadSchemaError(f"written out, it has over {_MAX_TYPES:,} types")
        if isinstance(schema, list):
            branches = [self.rewrite(branch, namespace, within) for branch in schema]
            unpaid = max((branch.unpaid for branch in branches), default=0) - _VALUES_PER_BYTE
            return _Rewritten([branch.schema for branch in branches], unpaid)
        if isinstance(schema, str):
            schema = {"type": schema}
        kind = schema["type"]
        if kind in ("record", "error", "array", "map") and len(within) >= MAX_DEPTH:
            return _refusal(f"It is nested more than {MAX_DEPTH} deep")
        if kind in ("record", "error"):
            return self._record(schema, _own_name(schema, namespace), within)
        if kind in ("array", "map"):
            return self._collection(schema, namespace, within)
        if kind in (*PRIMITIVES, "enum", "fixed"):
            return self._scalar(schema)
        if not isinstance(kind, str):
            return self.rewrite(kind, namespace, within)
        if not (named := self._named.get(_full_name(kind, namespace)) or self._named.get(kind)):
            raise BadSchemaError(f"it does not define {kind}")
        return self.rewrite(named, "", within)

    def _record(self, schema: dict[str, Any], name: str, within: tuple[str, ...]) -> _Rewritten:
        if within.count(name) >= _MAX_RECURSION:
            return _refusal(f"It has {name} within itself more than {_MAX_RECURSION} deep")
        record = {"type": "record", "name": f"T{self._count}"} | _meaning(schema, name)
        namespace, inside = name.rpartition(".")[0], (*within, name)
        fields = [(f["name"], self.rewrite(f["type"], namespace, inside)) for f in schema["fields"]]
        record["fields"] = [{"name": name, "type": field.schema} for name, field in fields]
        return _Rewritten(record, 1 + sum(field.unpaid for _, field in fields))

    def _collection(
        self, schema: dict[str, Any], namespace: str, within: tuple[str, ...]
    ) -> _Rewritten:
        kind = schema["type"]
        part, key_allows = ("items", 0) if kind == "array" else ("values", _VALUES_PER_BYTE)
        item = self.rewrite(schema[part], namespace, (*within, ""))
        if item.unpaid > key_allows:
            item = _refusal(f"It has a list of over {_VALUES_PER_BYTE} values for each byte")
        return _Rewritten({"type": kind, part: item.schema}, 1 - _VALUES_PER_BYTE)

    def _scalar(self, schema: dict[str, Any]) -> _Rewritten:
        kind = schema["type"]
        scalar = {"type": kind} | _meaning(schema, None)
        if kind in ("enum", "fixed"):
            part = "symbols" if kind == "enum" else "size"
            scalar |= {"name": f"T{self._count}", part: schema[part]}
        unpaid = 1 if kind == "null" else 1 - _VALUES_PER_BYTE  # fastavro refuses a size of 0
        return _Rewritten(scalar if len(scalar) > 1 else kind, unpaid)


def _meaning(schema: dict[str, Any], record_name: str | None) -> dict[str, Any]:
    for name in (schema.get("connect.name"), schema.get("logicalType"), record_name):
        if is_logical(name):
            scale = schema.get("scale", scale_in(schema.get("connect.parameters")))
            return {"logicalType": OURS, "meaning": name, "scale": scale}
    return {}
