"""What a Parquet file says about itself and Polars does not tell: sizes and physical types.

The numbers in brackets are the field ids of parquet.thrift.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from thrift.protocol.TCompactProtocol import TCompactProtocol  # type: ignore[import-untyped]
from thrift.Thrift import TException, TType  # type: ignore[import-untyped]
from thrift.transport.TTransport import TMemoryBuffer  # type: ignore[import-untyped]

from retainer.files.objects import MAX_DEPTH

_INT96, _UUID = 3, 14
_MAX_BYTES = 64 * 2**20
_SCALARS = {
    TType.BOOL: "readBool",
    TType.BYTE: "readByte",
    TType.I16: "readI16",
    TType.I32: "readI32",
    TType.I64: "readI64",
    TType.DOUBLE: "readDouble",
    TType.STRING: "readBinary",
}


class Footer(NamedTuple):
    rows: int
    columns: int
    values: int
    unpacked_bytes: int
    int96: set[str]  # the columns with Spark's and Hive's timestamps, which are UTC
    uuids: set[str]


def read_footer(source: Path | bytes) -> Footer:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stream:
        size = stream.seek(0, io.SEEK_END)
        stream.seek(max(0, size - 8))
        length, magic = int.from_bytes(stream.read(4), "little"), stream.read(4)
        if magic != b"PAR1" or length > min(size - 8, _MAX_BYTES):
            raise ValueError("it is not Parquet, or is cut short or encrypted.")
        stream.seek(size - 8 - length)
        protocol = TCompactProtocol(TMemoryBuffer(stream.read(length)))
    try:
        meta = _value(protocol, TType.STRUCT)
        root, *elements = meta[2]
        leaves = list(_leaves(iter(elements), root.get(5, 0), ""))
        chunks = [chunk[3] for group in meta[4] for chunk in group[1]]
        return Footer(
            rows=sum(group[3] for group in meta[4]),
            columns=len(leaves),
            values=sum(chunk[5] for chunk in chunks),
            unpacked_bytes=sum(chunk[6] for chunk in chunks),
            int96={name for name, leaf in leaves if leaf.get(1) == _INT96},
            uuids={name for name, leaf in leaves if _UUID in leaf.get(10, ())},
        )
    # RuntimeError is also what too deep a schema gives, or one that ends early.
    except (TException, EOFError, LookupError, TypeError, AttributeError, RuntimeError):
        raise ValueError("its footer is damaged.") from None


def _leaves(
    elements: Iterator[dict[int, Any]], count: int, prefix: str
) -> Iterator[tuple[str, dict[int, Any]]]:
    for _ in range(count):
        element = next(elements)
        name = prefix + element[4].decode()
        if children := element.get(5):
            if name.count(".") > MAX_DEPTH:
                raise ValueError(f"it is nested over {MAX_DEPTH} deep.")
            yield from _leaves(elements, children, f"{name}.")
        else:
            yield name, element


def _value(protocol: Any, kind: int) -> Any:
    """A struct is a dict by field id."""
    if kind == TType.STRUCT:
        fields = {}
        protocol.readStructBegin()
        while (field := protocol.readFieldBegin())[1] != TType.STOP:
            fields[field[2]] = _value(protocol, field[1])
            protocol.readFieldEnd()
        protocol.readStructEnd()
        return fields
    if kind == TType.LIST:
        of, count = protocol.readListBegin()
        items = [_value(protocol, of) for _ in range(count)]
        protocol.readListEnd()
        return items
    return getattr(protocol, _SCALARS[kind])()
