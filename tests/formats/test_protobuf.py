"""Protobuf, as Confluent's serializer writes it."""

import subprocess
import sys
from base64 import b64encode
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message_factory import GetMessages
from google.type import date_pb2

from retainer.kafka.formats import MessageFormats
from retainer.kafka.formats.wire import header_for
from retainer.kafka.rejections import RejectedError
from retainer.settings.servers import KafkaSettings

PARTY = 'syntax = "proto3"; package net; message Party { string number = 1; }'
CALL = """syntax = "proto3";
package net;
import "party.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
message Call {
  enum Way { IN = 0; OUT = 1; }
  Party caller = 1;
  google.protobuf.Timestamp start = 2;
  google.protobuf.Duration length = 3;
  google.protobuf.Int32Value cell = 4;
  google.type.Date day = 5;
  Way way = 6;
  uint64 volume = 7;
  optional bool opted_out = 8;
  map<string, int32> counts = 9;
}
message Batch {
  message Item { string id = 1; }
  Batch inner = 1;
  repeated Call calls = 2;
}
"""


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    (folder / "party.proto").write_text(PARTY)
    (folder / "call.proto").write_text(CALL)
    includes = ["-I.", f"-Igoogle/type={Path(date_pb2.__file__).parent}", "--include_imports"]
    command = [sys.executable, "-m", "grpc_tools.protoc", *includes, "-oout", "call.proto"]
    subprocess.run(command, cwd=folder, check=True)
    return GetMessages(FileDescriptorSet.FromString((folder / "out").read_bytes()).file)


@pytest.fixture(scope="module")
def write(producers, classes):
    kinds = [classes["net.Call"], classes["net.Batch"], classes["net.Batch"].Item]
    writers = {kind.DESCRIPTOR.name: (kind, producers.protobuf(kind)) for kind in kinds}
    return lambda name, **fields: writers[name][1](writers[name][0](**fields))


def test_types_become_plain_values(write, read):
    start, own = datetime(2027, 1, 1, 9, 30, 0, 5, UTC), {"volume": 2**64 - 1, "way": "OUT"}
    own |= {"caller": {"number": "077"}, "start": start, "opted_out": False, "counts": {"a": 1}}
    wrapped = {"length": {"seconds": 95, "nanos": 5 * 10**8}, "cell": {"value": 0}}
    fields = read(write("Call", **own, **wrapped, day={"year": 2027, "month": 1, "day": 1})).fields
    assert fields == own | {"length": 95.5, "cell": 0, "day": date(2027, 1, 1)}


def test_a_zero_that_is_not_sent_counts_and_an_unset_field_is_left_out(write, read):
    assert read(write("Call")).fields == {"way": "IN", "volume": 0, "counts": {}}


def test_the_indexes_choose_the_message(write, read):
    assert read(write("Batch")).fields == {"calls": []}
    assert read(write("Item", id="a"), as_key=True) == {"id": "a"}


def test_a_schema_as_text_with_confluents_own_types(producers, read):
    text = """syntax = "proto3"; import "party.proto"; import "confluent/type/decimal.proto";
        message TopUp { net.Party party = 1; confluent.type.Decimal amount = 2; }"""
    header = header_for(producers.register(text, "PROTOBUF", {"party.proto": PARTY})[-1])
    body = b"\x0a\x03\x0a\x01a" + b"\x12\x06\x0a\x02\x03\xbb\x18\x01"
    expected = {"party": {"number": "a"}, "amount": Decimal("95.5")}
    assert read(header + b"\0" + body).fields == expected


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "no message"),
        (b"\x02\x08", "no message"),
        (b"\x02\x01", "no message"),
        (b"\xfe\xff\x7f", "no message"),
        (b"\x00\x0a\x7f", "Not Protobuf"),
        (b"\x02\x02" + b"\x12\x00" * 50_000, "100,000 values"),
    ],
    ids=range(6),
)
def test_bad_bodies(write, read, body, named):
    with pytest.raises(RejectedError, match=named):
        read(write("Call")[:5] + body)


def test_nesting_has_a_limit(write, read):
    inner = {}
    for _ in range(70):
        inner = {"inner": inner}
    with pytest.raises(RejectedError, match="nested"):
        read(write("Batch", **inner))


async def reading(registry, text, references=None, more=b""):
    value = header_for(registry.register(text, "PROTOBUF", references)[-1]) + b"\0\x08\x07" + more
    formats = MessageFormats(KafkaSettings(registry={"url": registry.url}))
    await formats.prepare([value])
    return formats.read(value).fields


def test_a_schema_without_references(producers, read):
    text = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
        message Row { optional int32 n = 1; optional bool b = 2; google.protobuf.Timestamp t = 3;
        map<string, int32> m = 4; oneof o { int32 x = 5; } enum E { A = 0; } E e = 6; }"""
    header = header_for(producers.register(text, "PROTOBUF")[-1])
    fields = read(header + b"\0\x08\x07\x1a\x00\x22\x05\x0a\x01k\x10\x02").fields
    assert fields == {"n": 7, "t": datetime(1970, 1, 1, tzinfo=UTC), "m": {"k": 2}, "e": "A"}


async def test_text_that_protoc_refuses_is_asked_for_as_a_descriptor(registry):
    text = 'syntax = "proto3"; message Row { int32 n = 1 [(undeclared) = 1]; }'
    field = {"name": "n", "number": 1, "type": "TYPE_INT32"}
    file = FileDescriptorProto(name="default", message_type=[{"name": "Row", "field": [field]}])
    entry = {"schemaType": "PROTOBUF", "schema": b64encode(file.SerializeToString()).decode()}
    answer, reply = registry.answer, (200, entry)
    registry.answer = lambda r, body: reply if "serialized" in r.path else answer(r, body)
    assert await reading(registry, text) == {"n": 7}
    reply = 500, None
    with pytest.raises(RejectedError, match="undeclared"):
        await reading(registry, text)


async def test_a_map_that_the_registry_spells_out(registry):
    text = """syntax = "proto3"; message Row { int32 n = 1; repeated CountsEntry counts = 2;
        message CountsEntry { string key = 1; int32 value = 2; } }"""
    assert await reading(registry, text, more=b"\x12\x03\x0a\x01k") == {"n": 7, "counts": {"k": 0}}


async def test_confluents_options_need_no_import(registry):
    option = '[(confluent.field_meta) = {params: [{key: "connect.type", value: "int16"}]}]'
    text = f'syntax = "proto3"; message Row {{ int32 n = 1 {option}; }}'
    assert await reading(registry, text) == {"n": 7}


@pytest.mark.parametrize(
    ("references", "named"), [(None, "Missing"), ({"../up.proto": PARTY}, "no relative path")]
)
async def test_a_schema_that_does_not_compile_says_why(registry, references, named):
    with pytest.raises(RejectedError, match=f"cannot be used.*{named}"):
        await reading(registry, 'syntax = "proto3"; message Row { Missing n = 1; }', references)
