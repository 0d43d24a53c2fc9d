"""Alerts and scores as Avro, written and read back."""

import secrets
from datetime import date, datetime
from zoneinfo import ZoneInfo

import msgspec
import pytest
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from msgspec.structs import replace

from retainer.kafka.formats.output_reader import OutputReader
from retainer.kafka.formats.output_schemas import avro_schema
from retainer.kafka.formats.output_writer import OutputWriter
from retainer.schemas.contract import MODELS
from retainer.schemas.errors import UnavailableError
from retainer.schemas.outputs import Alert, ModelScore, Score
from retainer.settings.load import parse_settings

ZONE = "Africa/Lagos"
NIGHT = datetime(2027, 1, 2, 0, 30, 0, 7, ZoneInfo(ZONE))  # still the day before in UTC
ALERT = Alert("1", "077", "all", "churn", date(2027, 1, 1), NIGHT, 0.1, 99.5, 3, 1, ["Why"], [])
ATTRIBUTES = {"plan": "S", "age": 41.0, "vip": True, "left": None}
FULL = replace(
    ALERT, deliver_after=NIGHT, expected_loss=9.5, attributes=ATTRIBUTES, withheld="holdout"
)
ONE = ModelScore(0.1, 50.0, 2)
SCORE = Score("077", date(2027, 1, 1), 2**41, True, **dict.fromkeys(MODELS) | {"churn": ONE})


def settings_for(url):
    kafka = {"registry": {"url": url}, "output_format": "avro"}
    return parse_settings({"time_zone": ZONE, "kafka": kafka})


async def encoded(url, message, topic=None):
    writer = OutputWriter(settings_for(url).kafka)
    return (await writer.encoder(topic or secrets.token_hex(4), type(message)))(message)


async def read_back(settings, kind, value):
    reader = OutputReader(kind, settings)
    await reader.prepare([value])
    return reader.read(value)


@pytest.mark.parametrize("message", [ALERT, FULL, SCORE, replace(SCORE, shadow={"churn": ONE})])
async def test_avro_reads_back_as_the_same_json(producers, message):
    as_json = msgspec.json.encode(message)
    for value in (await encoded(producers.url, message), as_json):
        read = await read_back(settings_for(producers.url), type(message), value)
        assert msgspec.json.encode(read) == as_json


async def test_confluents_deserializer_reads_an_alert(producers):
    context = SerializationContext("alerts", MessageField.VALUE)
    read = AvroDeserializer(producers.client())(await encoded(producers.url, FULL), context)
    assert read == msgspec.structs.asdict(FULL)


async def test_a_score_from_before_a_prediction_was_added(producers):
    older = avro_schema(Score)
    older["fields"] = [field for field in older["fields"] if field["name"] != "upgrade"]
    fields = msgspec.to_builtins(SCORE, builtin_types=[date])
    read = await read_back(settings_for(producers.url), Score, producers.avro(older)(fields))
    assert (read.of("churn"), read.of("upgrade")) == (ONE, None)
    assert {"name": "upgrade", "default": None}.items() <= avro_schema(Score)["fields"][5].items()


async def test_an_alert_outlives_its_schema_and_the_setting(registry):
    value = await encoded(registry.url, FULL)
    registry.schemas.clear()
    assert await read_back(settings_for(registry.url), Alert, value) == FULL
    assert await read_back(parse_settings({}), Alert, value) == FULL


async def test_others_messages_on_a_rules_topic_are_passed_over(registry):
    for value in (
        registry.avro({"type": "string"})("hello"),
        b"\0\0\0\0\x09",
        b"{}",
        b"\xff",
        None,
    ):
        assert await read_back(settings_for(registry.url), Alert, value) is None


async def test_a_schema_that_is_registered_needs_no_right_to_write(registry):
    value = await encoded(registry.url, ALERT, "alerts")
    assert list(registry.subjects) == ["alerts-value"]
    for registry.refuses_new, named in ((403, "refuses this user"), (409, "not compatible")):
        assert await encoded(registry.url, ALERT, "alerts") == value
        with pytest.raises(UnavailableError, match=named):
            await encoded(registry.url, ALERT, "other")
