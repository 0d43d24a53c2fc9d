"""The Avro schemas of alerts and scores, derived from their structs."""

from typing import Any

from msgspec import NODEFAULT, Struct, inspect

_PLAIN: dict[type, Any] = {
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    inspect.LiteralType: "string",  # a new symbol of an enum would break older readers
    inspect.DateType: {"type": "int", "logicalType": "date"},
    inspect.DateTimeType: {"type": "long", "logicalType": "timestamp-micros"},
    inspect.AnyType: ["null", "boolean", "double", "string"],  # an attribute's value
}


def avro_schema(kind: type[Struct]) -> dict[str, Any]:
    schema: dict[str, Any] = _schema(inspect.type_info(kind), set())
    return schema


def _schema(info: inspect.Type, defined: set[str]) -> Any:
    match info:
        case inspect.StructType(cls=kind, fields=fields):
            name = f"retainer.{kind.__name__}"
            if name in defined:
                return name
            defined.add(name)
            return {"type": "record", "name": name, "fields": [_field(f, defined) for f in fields]}
        case inspect.UnionType(types=types):
            others = [_schema(t, defined) for t in types if not isinstance(t, inspect.NoneType)]
            return ["null"] * info.includes_none + others
        case inspect.ListType(item_type=item):
            return {"type": "array", "items": _schema(item, defined)}
        case inspect.DictType(value_type=value):
            return {"type": "map", "values": _schema(value, defined)}
    return _PLAIN[type(info)]


def _field(field: inspect.Field, defined: set[str]) -> dict[str, Any]:
    """With a default, a field can be added without breaking the registry's compatibility rules."""
    described = {"name": field.encode_name, "type": _schema(field.type, defined)}
    if field.required:
        return described
    return described | {"default": None if field.default is NODEFAULT else field.default}
