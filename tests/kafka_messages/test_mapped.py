"""A topic is read like a file."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retainer.features.usage import daily_totals
from retainer.kafka.decoder import Decoder
from retainer.kafka.topics import urgent_topics
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import CALLS, DATA, SMS
from retainer.settings.load import parse_settings
from retainer.settings.root import Settings
from tests.builders import NOW_MS, TODAY, profile, record

DATE = str(to_date(TODAY))
GOOD = {"subscriber_id": "7", "date": DATE, "out_calls": 2, "out_seconds": 95}
DECODER = Decoder(Settings())


def decode(topic, *messages, decoder=DECODER, key=None):
    records = [record(topic, message, offset) for offset, message in enumerate(messages)]
    for one in records:
        one.key = key
    return decoder.decode([records], NOW_MS)


def with_mappings(**messages):
    return Decoder(parse_settings({"messages": messages}))


@pytest.mark.parametrize(
    "message",
    [
        GOOD | {"subscriber_id": 7},
        GOOD | {"subscriber_id": 7.0, "out_calls": "2", "out_seconds": "0:01:35"},
        GOOD | {"date": TODAY},
        GOOD | {"date": NOW_MS},
        GOOD | {"date": int(DATE.replace("-", ""))},
        GOOD | {"date": f"{DATE}T00:00:00.000"},
        GOOD | {"date": f"{to_date(TODAY - 1)}T23:30:00-02:00"},
        GOOD | {"in_calls": float("nan"), "in_seconds": "", "roaming": float("nan")},
        {name.upper(): value for name, value in GOOD.items()},
        {"subscriber_id": "7", "date": DATE, "out_calls": 2, "OutSeconds": 95},
    ],
    ids=lambda message: str(message)[:70],
)
def test_totals_in_any_spelling(message):
    found = decode("retainer.usage.calls", message)
    assert (found.dead_letters, found.changes.ids) == ([], ["7"])
    assert found.changes.usage[CALLS].day.tolist() == [TODAY]
    np.testing.assert_array_equal(found.changes.usage[CALLS].totals, [[2, 95, np.nan, np.nan]])


def test_an_ambiguous_date_is_refused_whatever_came_with_it():
    found = decode(
        "retainer.usage.calls", GOOD | {"date": "25/09/2024"}, GOOD | {"date": "03/04/2024"}
    )
    assert [letter.offset for letter in found.dead_letters] == [1]


def test_numbers_as_a_handsets_words():
    sent = {"subscriber_id": "7", "date": DATE, "brand": "Elm", "model": 3310, "network": 5}
    [(_, handset)] = decode("retainer.handsets", sent).changes.sightings
    assert (handset.model, handset.network) == ("3310", "5")


amounts = st.none() | st.integers(0, 10**15) | st.floats(0, 1e15)
words = st.text(st.characters(codec="utf-8"), min_size=1, max_size=9) | st.sampled_from(
    ["NA", "4.0"]
)
keys = {
    "subscriber_id": words | st.integers(0, 10**19) | st.sampled_from(["total", "subscriber_id"]),
    "date": st.integers(0, TODAY + 1).map(lambda day: str(to_date(day))),
}
OWN_FORMS = {
    "retainer.usage.calls": st.fixed_dictionaries(
        keys | {"in_calls": st.integers(0, 9)},
        optional=dict.fromkeys(("out_calls", "out_seconds", "cell"), amounts)
        | dict.fromkeys(("correction", "from_file"), st.booleans()),
    ),
    "retainer.handsets": st.fixed_dictionaries(
        keys | {"brand": words, "model": words}, optional={"network": words, "price": amounts}
    ),
}


@pytest.mark.parametrize("topic", OWN_FORMS)
@settings(max_examples=60)
@given(data=st.data())
def test_the_fast_path_gives_what_the_shared_rules_do(topic, data):
    messages = data.draw(st.lists(OWN_FORMS[topic], min_size=1, max_size=4))
    fast, shared = decode(topic, *messages), decode(topic, *messages, b"not JSON")
    assert len(shared.dead_letters) == len(fast.dead_letters) + 1
    assert (fast.changes.ids, fast.changes.sightings) == (
        shared.changes.ids,
        shared.changes.sightings,
    )
    np.testing.assert_equal(fast.changes.usage, shared.changes.usage)


def test_extra_fields_keep_to_the_fast_path():
    decoder = Decoder(Settings())
    decode(
        "retainer.usage.calls", GOOD | {"cell": {"id": 4}}, GOOD | {"rat": "5G"}, decoder=decoder
    )
    assert decoder._readers == {}


CDR = {"topic": "cdr", "rows": "events"}
KEYS = {"subscriber_id": "$key", "date": "call.start"}


def test_several_mappings_share_a_topic_with_paths_the_key_filters_scales_and_limits():
    decoder = with_mappings(
        calls=CDR
        | {
            "columns": KEYS | {"seconds": "call.minutes", "direction": "way"},
            "keep": {"service": "voice"},
            "scale": {"seconds": 60},
            "limits": {"seconds": {"max": 7200}},
        },
        sms=CDR | {"columns": KEYS, "keep": {"service": "sms"}},
    )

    def sent(service, hour, **call):
        return {"Service": service, "way": "MT", "Call": {"Start": f"{DATE} {hour}:00", **call}}

    messages = sent("voice", 9, minutes=1.5), sent("SMS", 9), sent("voice", 10, minutes=999)
    found = decode("cdr", *messages, sent("gprs", 9), None, decoder=decoder, key=b"007")
    [letter] = found.dead_letters
    assert (letter.kind, letter.reason) == ("bad_field", "`call.minutes` is above 7200")
    assert found.ignored == {"filtered": 1, "tombstones": 1}
    stored = profile(found.changes)
    assert stored.ids == ["007"]
    totals = daily_totals(stored, EMPTY_CALENDAR)
    assert (totals[CALLS][0, -1].tolist(), totals[SMS][0, -1, 0]) == ([0, 0, 2, 90], 1)


def test_a_dotted_name_under_kafka_fields_is_a_path():
    decoder = Decoder(parse_settings({"kafka": {"fields": {"data": {"seconds": "use.time"}}}}))
    sent = {"subscriber_id": "7", "date": DATE, "sessions": 1, "use": {"time": 60}}
    assert (
        decode("retainer.usage.data", sent, decoder=decoder).changes.usage[DATA].totals[0, 1] == 60
    )


@pytest.mark.parametrize("deletes", ["ignore", "erase"])
def test_a_delete_is_no_erasure_unless_the_mapping_says_so(deletes):
    mapping = {"topic": "crm", "columns": {"subscriber_id": "msisdn"}, "deletes": deletes}
    row = {"msisdn": 7, "plan": "gold", "age": "unknown"}
    change = {"before": row, "after": None, "op": "d", "source": {"table": "lines"}, "ts_ms": 1}
    found = decode("crm", change, None, decoder=with_mappings(subscribers=mapping))
    assert (found.dead_letters, found.changes.attributes) == ([], [])
    erased = [(one.subscriber_id, str(one.date)) for one in found.deletions]
    assert erased == [("7", DATE)] * (deletes == "erase")
    assert len(found.changes.erasures) == len(erased)


def test_a_mapped_opt_out_counts_beside_bad_fields_and_is_read_first():
    columns = {"subscriber_id": "id", "opted_out": "consent.dnc", "date": "at"}
    values = {"messages": {"subscribers": {"topic": "crm", "columns": columns}}}
    sent = json.dumps({"id": 7, "at": "never", "plan": {"a": 1}, "Consent": {"DNC": "Y"}}).encode()
    found = decode("crm", sent, decoder=Decoder(parse_settings(values)))
    assert profile(found.changes).details[0].opted_out("opted_out") is True
    assert "crm" in urgent_topics(parse_settings(values))


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ({"topic": "retainer.alerts"}, "two kinds of message"),
        (CDR | {"columns": {"secs": "d"}}, "messages.calls.columns: 'secs' is none of"),
        (CDR | {"columns": {"date": 2}}, "no positions"),
        (CDR | {"columns": {"seconds": ["a", "b"]}}, "say how the columns of seconds add up"),
    ],
)
def test_a_bad_mapping_says_why(mapping, words):
    with pytest.raises(RetainerError, match=words):
        with_mappings(calls=mapping)
