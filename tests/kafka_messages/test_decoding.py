import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retainer.features.builder import build_features
from retainer.kafka.decoder import Decoder
from retainer.kafka.topics import input_topics
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.merge import merge
from retainer.schemas import feeds
from retainer.schemas.events import field_names
from retainer.settings.load import parse_settings
from retainer.settings.root import Settings
from tests.builders import NOW_MS, TODAY, record

SETTINGS = Settings()
DECODER = Decoder(SETTINGS)
CALLS, SUBSCRIBERS = "retainer.usage.calls", "retainer.subscribers"
GOOD = {"subscriber_id": "007", "date": "2024-10-04", "out_calls": 3, "out_seconds": 61.5}


@pytest.mark.parametrize(
    ("value", "kind", "named"),
    [
        (b'{"subscriber_id": ', "malformed", "Not JSON"),
        (b'{"subscriber_id": "\xff"}', "malformed", "UTF-8"),
        (b'{"x": ' + b"[" * 30_000, "malformed", "Not JSON"),
        (b"[]", "invalid", "Expected `object`"),
        (GOOD | {"out_calls": "three"}, "invalid", "out_calls"),
        (GOOD | {"out_calls": [3]}, "invalid", "`out_calls` holds several"),
        (GOOD | {"out_calls": True}, "invalid", "out_calls"),
        (GOOD | {"in_seconds": -1}, "invalid", "in_seconds"),
        (GOOD | {"in_calls": float("-inf")}, "invalid", "in_calls"),
        (GOOD | {"in_calls": 1e300}, "invalid", "in_calls"),
        (GOOD | {"date": "2024-02-30"}, "invalid", "date"),
        (GOOD | {"date": "2024-10-06"}, "bad_date", "after tomorrow"),
        (GOOD | {"date": "0001-01-01"}, "bad_date", "before 1970"),
        (GOOD | {"subscriber_id": 7.5}, "invalid", "subscriber_id"),
        (GOOD | {"subscriber_id": "4.477E+11"}, "invalid", "rounded"),
        (GOOD | {"subscriber_id": 8.9441e18}, "invalid", "rounded"),
        (GOOD | {"subscriber_id": " "}, "invalid", "subscriber_id"),
        (GOOD | {"subscriber_id": "7" * 129}, "invalid", "subscriber_id"),
        ({"date": "2024-10-04", "out_calls": 1}, "invalid", "subscriber_id"),
        ({"subscriber_id": "7", "date": "2024-10-04", "sessions": 1}, "invalid", "out_calls"),
        (None, "tombstone", "no value"),
        (GOOD | {"note": "x" * 70_000}, "oversized", "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_message_names_its_cause_and_its_neighbours_pass(value, kind, named):
    bad = record(CALLS, value, offset=1)
    decoded = DECODER.decode([[record(CALLS, GOOD), bad, record(CALLS, GOOD, offset=2)]], NOW_MS)
    [letter] = decoded.dead_letters
    assert (letter.kind, letter.offset, letter.value) == (kind, 1, bad.value)
    assert named in letter.reason
    assert len(decoded.changes.usage[feeds.CALLS].row) == 2


def test_extra_fields_are_fine_and_absent_ones_unknown():
    changes = DECODER.decode([[record(CALLS, GOOD | {"cell": {"id": 4}})]], NOW_MS).changes
    assert changes.ids == ["007"]
    assert changes.usage[feeds.CALLS].day.tolist() == [TODAY]
    np.testing.assert_array_equal(changes.usage[feeds.CALLS].totals, [[3, 61.5, np.nan, np.nan]])


def test_attributes_are_typed_and_only_those_given_are_set():
    event = {"subscriber_id": "a", "age": 31, "star_level": 4, "joined": "1970-01-11", "left": None}
    [update] = DECODER.decode([[record(SUBSCRIBERS, event)]], NOW_MS).changes.attributes
    assert repr(update.values) == repr({"age": 31.0, "joined": 10, "left": None, "star_level": "4"})


@pytest.mark.parametrize(
    ("timestamp_ms", "day"),
    [((TODAY - 2) * 86_400_000 - 1, TODAY - 2), (-1, TODAY), (2**62, TODAY)],
)
def test_an_undated_attribute_takes_a_believable_timestamps_day(timestamp_ms, day):
    decoder = Decoder(parse_settings({"time_zone": "Asia/Tokyo"}))
    undated = record(SUBSCRIBERS, {"subscriber_id": "a", "age": 1}, timestamp=timestamp_ms)
    [update] = decoder.decode([[undated]], NOW_MS).changes.attributes
    assert update.day == day


def test_topic_and_field_names_can_be_theirs():
    kafka = {"topics": {"calls": "voice"}, "fields": {"calls": {"subscriber_id": "msisdn"}}}
    decoder = Decoder(parse_settings({"kafka": kafka}))
    decoded = decoder.decode(
        [[record("voice", GOOD | {"msisdn": "44"}), record("voice", GOOD)]], NOW_MS
    )
    assert decoded.changes.ids == ["44"]
    assert "msisdn" in decoded.dead_letters[0].reason


FIELDS = sorted(
    {
        name
        for source in SETTINGS.sources.values()
        for name in field_names(source, SETTINGS.attributes)
    }
)
values = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.dates().map(str)
)
near_misses = st.dictionaries(st.sampled_from(FIELDS), values, max_size=3).map(
    lambda fields: json.dumps(GOOD | {"sessions": 1, "brand": "b", "model": "m"} | fields).encode()
)


@settings(max_examples=30)
@given(st.lists(st.one_of(st.binary(), near_misses), min_size=1, max_size=30))
def test_any_bytes_become_an_event_or_a_dead_letter(messages):
    topics = list(input_topics(SETTINGS))
    decoded = DECODER.decode([[record(t, value) for value in messages] for t in topics], NOW_MS)
    changes = decoded.changes
    events = [
        *(row for one in (*changes.usage.values(), *changes.records.values()) for row in one.row),
        *changes.sightings,
    ]
    # A `subscribers` message may be both, for one bad field, or neither, if its fields are empty.
    letters = [
        one for one in decoded.dead_letters if one.topic != SUBSCRIBERS and one.kind != "bad_field"
    ]
    assert len(events + changes.erasures + letters) == (len(topics) - 1) * len(messages)

    changes.erasures.clear()
    profiles = Profiles.blank(changes.ids)
    merge(profiles, changes)
    if changes.ids:
        stored = Profiles.from_bytes(changes.ids, profiles.to_bytes())
        assert len(build_features(stored, EMPTY_CALENDAR, SETTINGS.attributes).as_of) == len(stored)
