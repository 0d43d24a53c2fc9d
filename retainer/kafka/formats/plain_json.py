"""JSON in UTF-8, with NaN and repeated fields."""

import json
from typing import Any

import msgspec

from retainer.kafka.formats.base import MAX_DEPTH, Document, too_deep
from retainer.kafka.rejections import RejectedError

_decode_quickly = msgspec.json.Decoder().decode


class PlainJson:
    def decode(self, body: bytes) -> Document:
        if body.count(b"{") == 1 and b"[" not in body:
            try:
                flat = _decode_quickly(body)
            except ValueError:  # a NaN, perhaps
                flat = None
            # msgspec drops a repeated field in silence, but its comma gives it away.
            if type(flat) is dict and len(flat) == body.count(b",") + 1:
                return flat, ()
        return _decode_thoroughly(body)


def _decode_thoroughly(body: bytes) -> Document:
    repeated: list[tuple[str, Any]] = []

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            repeated.extend(pair for pair in pairs if fields[pair[0]] is not pair[1])
        return fields

    try:
        given = json.loads(body.decode("utf-8-sig", "surrogateescape"), object_pairs_hook=as_dict)
    except (ValueError, RecursionError) as error:
        raise RejectedError("malformed", f"Not JSON in UTF-8: {error}") from None
    if body.count(b"{") + body.count(b"[") > MAX_DEPTH:
        _check_depth([given, *(value for _, value in repeated)])
    return given, tuple(repeated)


def _check_depth(level: list[Any]) -> None:
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not level:
            return
    if any(isinstance(value, dict | list) for value in level):
        raise too_deep()
