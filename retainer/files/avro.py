"""Reads Avro container files. fastavro's own reader would unpack a block of any size."""

import io
import json
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

import cramjam
import fastavro
import numpy as np
from fastavro.schema import SchemaParseException

from retainer.files.batch import Batch
from retainer.files.discovery import File
from retainer.files.limits import check_packing
from retainer.files.objects import BATCH_OBJECTS, batch_of_objects

MAX_BLOCK_BYTES = 64 * 2**20

_BATCH_BYTES = 8 * 2**20
_HEADER = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Header",
        "fields": [
            {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
            {"name": "meta", "type": {"type": "map", "values": "bytes"}},
            {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": 16}},
        ],
    }
)
# Each fills a buffer, and raises if that is too small.
_CODECS: dict[str, Callable[[Any, Any], int]] = {
    "deflate": cramjam.deflate.decompress_into,
    "snappy": lambda data, buffer: cramjam.snappy.decompress_raw_into(data[:-4], buffer),
    "zstandard": cramjam.zstd.decompress_into,
    "bzip2": cramjam.bzip2.decompress_into,
    "xz": cramjam.xz.decompress_into,
}


def read_avro(file: File, decimal: str) -> Iterator[Batch]:
    """A record's line is its number."""
    records: list[Any] = []
    done = held_bytes = 0
    for record, size in _records(file):
        records.append(record)
        held_bytes += size
        if len(records) == BATCH_OBJECTS or held_bytes > _BATCH_BYTES:
            yield batch_of_objects(records, range(done + 1, done + 1 + len(records)), decimal)
            records, done, held_bytes = [], done + len(records), 0
    if records:
        yield batch_of_objects(records, range(done + 1, done + 1 + len(records)), decimal)


def _records(file: File) -> Iterator[tuple[Any, int]]:
    """And the bytes that each took."""
    with file.open() as opened:
        stream = cast(io.BufferedReader, opened)
        if stream.peek(4)[:4] != b"Obj\x01":
            raise ValueError("it is not an Avro container file.")
        header = _decoded(stream, _HEADER)
        schema = _schema(header["meta"].get("avro.schema", b""))
        codec = header["meta"].get("avro.codec", b"null").decode()
        unpacked, packed = 0, file.path.stat().st_size
        while stream.peek(1):
            count, block = _decoded(stream, "long"), _block(stream, codec)
            if stream.read(16) != header["sync"]:
                raise ValueError("it is damaged or cut short.")
            unpacked += len(block)
            check_packing(unpacked, packed)
            data = io.BytesIO(block)
            for _ in range(count):
                start = data.tell()
                yield _decoded(data, schema), data.tell() - start


def _block(stream: IO[bytes], codec: str) -> bytes:
    why = f"a block is damaged, or has over {MAX_BLOCK_BYTES // 2**20} MB."
    if not 0 <= (length := _decoded(stream, "long")) <= MAX_BLOCK_BYTES:
        raise ValueError(why)
    data = stream.read(length)
    if codec == "null":
        return data
    if codec not in _CODECS:
        raise ValueError(f"its codec {codec[:20]!r} is none of {', '.join(_CODECS)}.")
    buffer = np.empty(MAX_BLOCK_BYTES, np.uint8)  # only what is filled takes memory
    try:
        return buffer[: _CODECS[codec](data, buffer)].tobytes()
    except cramjam.DecompressionError:
        raise ValueError(why) from None


def _decoded(stream: IO[bytes], schema: Any) -> Any:
    try:
        return fastavro.schemaless_reader(stream, schema, handle_unicode_errors="surrogateescape")
    except (EOFError, LookupError, ArithmeticError, RecursionError, MemoryError) as error:
        raise ValueError(f"it is damaged or cut short ({type(error).__name__}).") from None


def _schema(text: bytes) -> Any:
    try:
        schema: Any = fastavro.parse_schema(json.loads(text))
        records = schema if isinstance(schema, list) else [schema]
        if any(not isinstance(one, dict) or one["type"] != "record" for one in records):
            raise ValueError("its values are not records.")
        if _takes_no_bytes(schema, set()):
            raise ValueError("its records have no values.")
    except (SchemaParseException, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"its schema is not valid: {error}") from None
    return schema


def _takes_no_bytes(schema: Any, empty: set[str]) -> bool:
    """Raises for an array of such values: a few bytes could stand for billions of them."""
    if isinstance(schema, str):
        return schema == "null" or schema in empty
    if isinstance(schema, list):
        for branch in schema:
            _takes_no_bytes(branch, empty)
        return False
    if "items" in schema and _takes_no_bytes(schema["items"], empty):
        raise ValueError("its schema has an array of empty values.")
    if "values" in schema:
        _takes_no_bytes(schema["values"], empty)
    fields = [_takes_no_bytes(field["type"], empty) for field in schema.get("fields", ())]
    if ("fields" in schema and all(fields)) or schema.get("size") == 0:
        empty.add(schema["name"])
        return True
    return bool(schema["type"] == "null")
