"""Plain JSON, JSON Schema, envelopes and keys."""

import asyncio
import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.kafka.formats import MessageFormats, Payload
from retainer.kafka.rejections import RejectedError
from retainer.settings.servers import KafkaSettings

PLAIN = MessageFormats(KafkaSettings())
# Written by Kafka Connect 4.1's JsonConverter, from Debezium 3.2's Envelope and its flattening.
LINES = (Path(__file__).parent / "json_converter.tsv").read_text().splitlines()
CONVERTED = {name: text.encode() for name, text in (line.split("\t") for line in LINES)}
DAY, START = date(2027, 1, 1), datetime(2027, 1, 1, 9, 30, 0, 250_000, UTC)
ROW = {"id": "077", "day": DAY, "start": START.replace(tzinfo=None), "amount": Decimal("-12.50")}
CONNECT = "org.apache.kafka.connect.data."


def read_json(value):
    return PLAIN.read(json.dumps(value).encode())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("connect", Payload(ROW | {"start": START, "ended": None, "days": [DAY]})),
        ("update", Payload(ROW)),
        ("delete", Payload(ROW, is_delete=True)),
        ("flat-create", Payload(ROW)),
        ("flat-delete", Payload(ROW, is_delete=True)),
    ],
)
def test_what_kafka_connect_writes(name, expected):
    assert PLAIN.read(CONVERTED[name]) == expected


def test_a_change_without_its_schema_keeps_its_numbers():
    assert PLAIN.read(CONVERTED["bare-create"]).fields["day"] == 20_819


@pytest.mark.parametrize(
    "row",
    [
        {"id": "a", "payload": {"n": 1}},
        {"schema": "v2", "payload": {"n": 1}},
        {"id": "a", "schema": None, "payload": {"n": 1}},
        {"id": "a", "op": "u", "before": {"plan": "S"}, "after": {"plan": "M"}},
        {"op": "u", "before": 3, "after": 4},
        {"op": ["c"], "after": {"n": 1}},
        {"id": "a", "op": "c", "source": {"connector": "x"}},
        {"op": "d"},
    ],
)
def test_a_row_that_only_has_such_a_field_is_no_envelope(row):
    assert read_json(row) == Payload(row)


def test_a_column_that_debezium_did_not_read_sets_nothing():
    after = {"id": "a", "notes": "__debezium_unavailable_value"}
    assert read_json({"op": "u", "after": after}).fields == {"id": "a"}


@pytest.mark.parametrize(
    ("value", "kind", "named"),
    [
        (None, "tombstone", "no value"),
        (b'{"schema": null, "payload": null}', "tombstone", "no value"),
        (b"null", "invalid", "object"),
        (b"", "malformed", "Not JSON"),
        (CONVERTED["bare-truncate"], "invalid", "truncation"),
        (b'{"op": "d", "before": null, "after": null}', "invalid", "`before`"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, "oversized", "64 deep"),
        (b'{"a":' + b"[" * 100_000, "malformed", "Not JSON"),
    ],
    ids=range(8),
)
def test_rejections(value, kind, named):
    with pytest.raises(RejectedError, match=named) as caught:
        PLAIN.read(value)
    assert caught.value.kind == kind


def test_nan_and_nesting_up_to_the_limit_are_read():
    assert math.isnan(PLAIN.read(b'\xef\xbb\xbf{"a": NaN}').fields["a"])
    assert PLAIN.read(b'{"b": [], "a":' + b'{"a":' * 63 + b"1" + b"}" * 64).fields["b"] == []


SCALARS = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text('a,:{["\\é'))


@given(st.lists(st.tuples(st.text('ab,"', max_size=1), SCALARS), max_size=4))
def test_no_repeated_field_is_lost(pairs):
    text = "{" + ",".join(f"{json.dumps(name)} : {json.dumps(v)}" for name, v in pairs) + "}"
    payload = PLAIN.read(text.encode())
    assert repr(payload.fields) == repr(dict(pairs))
    assert set(map(repr, [*payload.fields.items(), *payload.repeated])) == set(map(repr, pairs))


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (None, None),
        (b"", None),
        (b"07700900123", "07700900123"),
        (b"447700900123", "447700900123"),
        (b"1e5", "1e5"),
        (b"{half", "{half"),
        (b'"077"', "077"),
        (b'{"id": 7}', {"id": 7}),
        (CONVERTED["key"], "077"),
    ],
)
def test_keys(key, expected):
    assert PLAIN.read_key(key) == expected


def test_json_schema(producers, read):
    schema = {"title": "Call", "type": "object", "properties": {"n": {"type": "integer"}}}
    assert read(producers.json_schema(schema)({"n": 2})).fields == {"n": 2}


def test_connects_logical_types_in_a_json_schema(producers, read):
    day = {"type": "integer", "title": f"{CONNECT}Date"}
    properties = {"day": {"$ref": "#/definitions/day"}, "n": {"type": "integer"}}
    properties["ended"] = {"oneOf": [{"type": "null"}, day | {"title": f"{CONNECT}Timestamp"}]}
    schema = {"title": "Call", "properties": properties, "definitions": {"day": day}}
    value = producers.json_schema(schema)({"day": 20_819, "n": 1, "ended": 1_798_795_800_250})
    assert read(value).fields == {"day": DAY, "n": 1, "ended": START}


def test_a_json_schemas_references(registry):
    day = {"type": "integer", "title": f"{CONNECT}Date"}
    schema = {"title": "Call", "properties": {"day": {"$ref": "day.json"}}}
    value = registry.json_schema(schema, {"day.json": day})({"day": 20_819})
    formats = MessageFormats(KafkaSettings(registry={"url": registry.url}))
    asyncio.run(formats.prepare([value]))
    assert formats.read(value).fields == {"day": DAY}
