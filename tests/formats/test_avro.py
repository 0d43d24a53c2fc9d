"""Avro, as Confluent's serializer writes it."""

import json
import uuid
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.kafka.formats.wire import header_for
from retainer.kafka.rejections import RejectedError

NOON = datetime(2027, 1, 1, 12, 0, 0, 250_000, UTC)
NOON_MS = int(NOON.timestamp() * 1000)
LOCAL_NOON = NOON.replace(tzinfo=None)
BILLION = b"\x80\xa8\xd6\xb9\x07"  # as a zigzag varint


def record(name="Row", /, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def connect(kind, name):
    return {"type": kind, "connect.name": name, "connect.version": 1}


def framed(producers, schema, body):
    return header_for(producers.register(json.dumps(schema), "AVRO")[-1]) + body


@pytest.mark.parametrize(
    ("kind", "written", "expected"),
    [
        ("long", 2**63 - 1, 2**63 - 1),
        ("bytes", b"\0\xff", b"\0\xff"),
        ({"type": "enum", "name": "Way", "symbols": ["IN", "OUT"]}, "OUT", "OUT"),
        ({"type": "map", "values": {"type": "array", "items": "int"}}, {"a": [1]}, {"a": [1]}),
        (logical("int", "date"), NOON.date(), NOON.date()),
        (logical("long", "timestamp-millis"), NOON, NOON),
        (logical("long", "timestamp-micros"), NOON, NOON),
        (logical("long", "timestamp-nanos"), NOON_MS * 10**6, NOON),
        (logical("long", "local-timestamp-millis"), LOCAL_NOON, LOCAL_NOON),
        (logical("int", "time-millis"), time(1, 2, 3), "01:02:03"),
        (logical("string", "uuid"), uuid.UUID(int=1), str(uuid.UUID(int=1))),
        (logical("bytes", "decimal", precision=9, scale=2), Decimal("-1.50"), Decimal("-1.50")),
        (logical("fixed", "decimal", name="D", size=16, precision=38), Decimal(7), Decimal(7)),
        (logical("long", "timestamp-millis"), 2**63 - 1, "<bad timestamp-millis>"),
        (logical("long", "never-heard-of"), 5, 5),
        (connect("int", "io.debezium.time.Date"), 20_819, date(2027, 1, 1)),
        (connect("long", "io.debezium.time.MicroTimestamp"), NOON_MS * 1000, LOCAL_NOON),
        (connect("long", "io.debezium.time.MicroDuration"), 95_500_000, 95.5),
        (
            record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"),
            {"scale": 1, "value": b"\x03\xbb"},
            Decimal("95.5"),
        ),
    ],
)
def test_types_become_plain_values(producers, read, kind, written, expected):
    write = producers.avro(record(value=["null", kind]))
    assert repr(read(write({"value": written})).fields["value"]) == repr(expected)
    assert read(write({"value": None})).fields == {"value": None}


def test_each_message_is_read_with_its_writers_schema(producers, read):
    old = producers.avro(record(id="string", calls="int"))({"id": "a", "calls": 2})
    new = producers.avro(record(calls="double", cell="string", id="string"))
    assert read(new({"id": "b", "calls": 1.5, "cell": "x"})).fields["calls"] == 1.5
    assert read(old).fields == {"id": "a", "calls": 2}


def test_references_and_namespaces(producers, read):
    party = record("Party", number="string", since=logical("int", "date")) | {"namespace": "net"}
    call = record("net.Call", a="Party", b="net.Party")
    row = {side: {"number": side, "since": NOON.date()} for side in "ab"}
    assert read(producers.avro(call, {"net.Party": party})(row)).fields == row


def test_several_kinds_of_event_on_one_topic(producers, read):
    write = producers.avro([record("Call", seconds="int"), record("Sms", parts="int")])
    assert read(write({"parts": 3})).fields == {"parts": 3}


def test_a_debezium_delete(producers, read):
    row = record("Value", id="string", day=connect("int", "io.debezium.time.Date"))
    envelope = record("db.Envelope", before=["null", row], after=["null", "Value"], op="string")
    change = {"before": {"id": "a", "day": 1}, "after": None, "op": "d"}
    payload = read(producers.avro(envelope)(change))
    assert (payload.fields, payload.is_delete) == ({"id": "a", "day": date(1970, 1, 2)}, True)


@pytest.mark.parametrize(
    ("schema", "key"),
    [
        ({"type": "string"}, "07700900123"),
        ({"type": "long"}, 7),
        (record(id="string"), {"id": "a"}),
    ],
)
def test_keys(producers, read, schema, key):
    assert read(producers.avro(schema)(key), as_key=True) == key


@pytest.mark.parametrize("body", [b"", b"\x06ab", b"\x02a\x00", BILLION + b"a"])
def test_a_body_that_does_not_fit_its_schema(producers, read, body):
    with pytest.raises(RejectedError, match="Not Avro"):
        read(framed(producers, record(id="string"), body))


@pytest.mark.timeout(20)
@pytest.mark.parametrize("item", ["null", record("Empty"), record("Nulls", a="null", b="null")])
def test_millions_of_items_of_no_bytes_are_refused(producers, read, item):
    schema = record(items={"type": "array", "items": item})
    assert read(framed(producers, schema, b"\0")).fields == {"items": []}
    for count, named in ((b"\x80\xa4\xe8\x03", "values for each byte"), (BILLION, "no bytes")):
        with pytest.raises(RejectedError, match=named):
            read(framed(producers, schema, count + b"\0"))


@pytest.mark.timeout(20)
@pytest.mark.parametrize("item", ["boolean", "int", "float", "string", ["null", "int"]])
def test_a_billion_items_that_are_not_there_are_refused(producers, read, item):
    with pytest.raises(RejectedError, match="Not Avro"):
        read(framed(producers, record(items={"type": "array", "items": item}), BILLION))


def test_recursion_is_followed_a_little_way(producers, read):
    chain = record("Link", next=["null", "Link"])
    assert read(framed(producers, chain, b"\x02\x00")).fields == {"next": {"next": None}}
    with pytest.raises(RejectedError, match="within itself"):
        read(framed(producers, chain, b"\x02" * 500_000 + b"\x00"))


@pytest.mark.timeout(20)
def test_a_schema_that_doubles_at_each_level_is_refused(producers, read):
    schema = record("L0", a="null")
    for level in range(1, 16):
        schema = record(f"L{level}", a=schema, b=f"L{level - 1}")
    with pytest.raises(RejectedError, match="over 20,000 types"):
        read(framed(producers, schema, b""))


def test_any_bytes_are_read_or_rejected(producers, formats, read):
    when = ["null", logical("int", "date"), logical("bytes", "decimal", precision=4)]
    schema = record(a=when, b={"type": "map", "values": "string"}, c="double")
    good = producers.avro(schema)({"a": None, "b": {"k": "v"}, "c": 1.0})
    assert read(good).fields["b"] == {"k": "v"}

    @given(st.binary(max_size=30))
    def check(body):
        with suppress(RejectedError):
            assert formats.read(good[:5] + body).fields.keys() == {"a", "b", "c"}

    check()
