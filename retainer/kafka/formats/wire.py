"""The schema registry's wire format: a zero byte, a schema's id in four, then the body."""

from collections.abc import Iterable

HEADER_BYTES = 5


def is_framed(encoded: bytes) -> bool:
    """JSON in UTF-8 never starts with a zero byte."""
    return len(encoded) >= HEADER_BYTES and not encoded[0]


def schema_id_of(framed: bytes) -> int:
    return int.from_bytes(framed[1:HEADER_BYTES], signed=True)


def schema_ids(encoded: Iterable[bytes | None]) -> set[int]:
    headers = {one[:HEADER_BYTES] for one in encoded if one and not one[0]}
    return {schema_id_of(header) for header in headers if is_framed(header)}


def header_for(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4, signed=True)
