"""Takes a row out of Kafka Connect's and Debezium's envelopes."""

from typing import Any

from retainer.kafka.formats.logical_types import is_logical, logical_value, scale_in
from retainer.kafka.rejections import RejectedError

_CHANGE_FIELDS = {"before", "after", "op", "source", "ts_ms", "ts_us", "ts_ns", "transaction"}
_ROWLESS = {"t": "truncation", "m": "logical message"}
_UNAVAILABLE = "__debezium_unavailable_value"  # a large column that an update left alone


def row_of(given: Any) -> tuple[dict[str, Any], bool]:
    """Also whether the row was deleted."""
    row = out_of_connect(given)
    if not isinstance(row, dict):
        if row is None and given is not None:
            raise RejectedError.tombstone()
        raise RejectedError("invalid", "Expected `object`")
    if "op" in row and _is_change(row):
        return _changed_row(row)
    if "__deleted" in row or "__op" in row:  # as ExtractNewRecordState flattens a change
        is_delete = row.pop("__deleted", None) in ("true", True) or row.get("__op") == "d"
        return _available(row), is_delete
    return row, False


def out_of_connect(given: Any) -> Any:
    """JsonConverter writes exactly these two fields."""
    if type(given) is dict and len(given) == 2 and "payload" in given and "schema" in given:
        schema = given["schema"]
        if schema is None or (isinstance(schema, dict) and "type" in schema):
            return _typed(given["payload"], schema)
    return given


def _typed(value: Any, schema: Any) -> Any:
    if value is None or not isinstance(schema, dict):
        return value
    if is_logical(name := schema.get("name")):
        return logical_value(schema["name"], value, scale_in(schema.get("parameters")))
    if isinstance(value, list):
        return [_typed(item, schema.get("items")) for item in value]
    if isinstance(value, dict):
        fields = schema.get("fields")
        schemas = {
            name: field
            for field in (fields if isinstance(fields, list) else ())
            if isinstance(field, dict) and isinstance(name := field.get("field"), str)
        }
        return {k: _typed(v, schemas.get(k, schema.get("values"))) for k, v in value.items()}
    return value


def _is_change(given: dict[str, Any]) -> bool:
    states = given.get("before"), given.get("after")
    if given["op"] not in ("c", "u", "r", "d", *_ROWLESS):
        return False
    if not all(state is None or isinstance(state, dict) for state in states):
        return False
    source = given.get("source")
    if isinstance(source, dict) and "connector" in source:  # a transform may have added fields
        return any(states) or given.keys() <= _CHANGE_FIELDS | {"message"}
    return given.keys() <= _CHANGE_FIELDS and ("before" in given or "after" in given)


def _changed_row(change: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    if change["op"] in _ROWLESS:
        raise RejectedError("invalid", f"It is Debezium's {_ROWLESS[change['op']]}, with no row")
    state = "before" if change["op"] == "d" else "after"
    if change.get(state) is None:
        raise RejectedError("invalid", f"It is a Debezium change without `{state}`")
    return _available(change[state]), state == "before"


def _available(row: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if value != _UNAVAILABLE}
