"""Consent and attributes, from a message's bytes to the profile."""

import datetime

import pytest

from retainer.features.usage import daily_totals
from retainer.kafka.decoder import Decoder
from retainer.profiles.batch import Profiles
from retainer.profiles.merge import merge
from retainer.schemas.days import to_date
from retainer.schemas.feeds import CALLS
from retainer.settings.load import parse_settings
from tests.builders import NOW_MS, TODAY, closed_through, record

HOUR_MS, DAY_MS = 3_600_000, 86_400_000


def day(ago=0):
    return str(to_date(TODAY - ago))


def time(ms):
    return datetime.datetime.fromtimestamp(ms / 1000, datetime.UTC).isoformat()


class Line:
    """The subscriber "a", stored between messages as a worker would."""

    def __init__(self, **settings):
        self.settings = parse_settings(settings)
        self.profiles, self.now_ms, self.letters = Profiles.blank(["a"]), NOW_MS, []

    def gets(self, message, timestamp=None, topic="subscribers"):
        self.now_ms += 1000
        value = {"subscriber_id": "a"} | message if isinstance(message, dict) else message
        sent = record(self.settings.kafka.topic(topic), value, 0, timestamp or self.now_ms)
        decoded = Decoder(self.settings).decode([[sent]], self.now_ms)
        self.letters += decoded.dead_letters
        if decoded.changes.ids:
            self.merged = merge(self.profiles, decoded.changes)
            self.profiles = Profiles.from_bytes(["a"], self.profiles.to_bytes())
        return self

    @property
    def opted_out(self):
        return self.profiles.details[0].opted_out(self.settings.alerts.opt_out_attribute)

    @property
    def attributes(self):
        return {name: dated.value for name, dated in self.profiles.details[0].attributes.items()}


@pytest.mark.parametrize(
    ("message", "letter"),
    [
        ({"OPTED_OUT": True}, None),
        ({"optedOut": "Y"}, None),
        ({"opted out": 1}, None),
        ({"opted_out": " TRUE "}, None),
        ({"opted_out": False, "optedOut": True}, None),
        ({"opted_out": True, "age": float("nan"), "left": ""}, None),
        (b'{"subscriber_id": "a", "opted_out": true, "opted_out": false}', None),
        (b'\xef\xbb\xbf{"Subscriber ID": " a ", "opted_out": true}', None),
        ({"opted_out": True, "age": "unknown"}, "bad_field"),
        (b'{"subscriber_id": "a", "opted_out": true, "plan": "\xe9co"}', "bad_field"),
        ({"opted_out": True, "date": "soon"}, "invalid"),
        ({"opted_out": True, "date": day()[:7]}, "invalid"),
        ({"opted_out": True, "date": day(-9)}, "bad_date"),
        ({"opted_out": True, "date": "0001-01-01"}, "bad_date"),
        ({"opted_out": True, "note": "x" * 70_000}, "oversized"),
        ({"after": {"opted_out": True}}, "no_known_field"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_an_opt_out_counts_however_it_is_written(message, letter):
    line = Line().gets({"opted_in": day(1)}).gets(message)
    assert line.opted_out is True
    assert [found.kind for found in line.letters] == [letter] * bool(letter)


def test_the_operators_own_flag_under_their_own_name():
    line = Line(
        attributes={"dnc": "flag"},
        alerts={"opt_out_attribute": "dnc"},
        kafka={"fields": {"subscribers": {"dnc": "do_not_call"}}},
    )
    assert line.gets({"doNotCall": "y"}).gets({"do_not_call": False}).opted_out is True


@pytest.mark.parametrize(
    "timestamp", [NOW_MS + 400 * DAY_MS, NOW_MS + HOUR_MS, NOW_MS // 1000, NOW_MS - 9 * DAY_MS, -1]
)
def test_no_clock_loses_an_opt_out_or_keeps_it_for_ever(timestamp):
    line = Line().gets({"opted_in": day(1)}).gets({"opted_out": True}, timestamp)
    assert line.opted_out is True
    assert line.gets({"opted_in": time(line.now_ms + 500)}).opted_out is False


def test_only_a_later_opt_in_lifts_it():
    opt_out = {"opted_out": True, "date": day(5)}
    line = Line().gets({"opted_out": False, "date": day(1)}).gets(opt_out)
    assert line.merged.new_consent == {0}
    assert line.gets({"opted_out": False}).merged.ignored_denials == [0]
    for vain in (None, day(6), day(5), f"{day(5)}T23:00", day(-1), time(NOW_MS + HOUR_MS)):
        assert line.gets({"opted_in": vain, "opted_out": None}).opted_out is True
    assert [letter.reason for letter in line.letters] == ["`opted_in` is in the future"] * 2
    assert line.gets({"opted_in": day(4)}).merged.new_consent == {0}
    assert line.gets(opt_out).opted_out is False
    assert line.gets({"opted_out": True, "date": day(4)}).opted_out is True


def test_times_settle_an_opt_out_and_an_opt_in_of_one_day():
    line = Line().gets({"opted_out": True, "date": f"{day(1)} 09:00:00"})
    assert line.gets({"opted_in": f"{day(1)}T09:30:00+01:00"}).opted_out is True
    assert line.gets({"opted_in": f"{day(1)}T09:30:00Z"}).opted_out is False


def test_an_erasure_leaves_only_the_opt_out_and_refuses_no_later_one():
    erasure = {"date": day()}
    line = Line().gets({"opted_out": True, "age": 40}).gets(erasure, topic="erasures")
    assert (line.opted_out, line.attributes) == (True, {})
    line = Line().gets(erasure, topic="erasures").gets({"opted_out": True, "date": day(30)})
    assert (line.opted_out, line.attributes) == (True, {})


def test_a_bad_field_costs_only_itself_and_is_named():
    line = Line().gets({"age": 200, "PLAN": "gold", "joined": "never", "star_level": 4.0})
    assert line.attributes == {"plan": "gold", "star_level": "4"}
    assert line.letters[0].reason == "`age` is above 130; `joined` is not a date"
    assert line.gets({"account_id": 12345, "star_level": "5.0"}).attributes == {
        "plan": "gold", "star_level": "5", "account_id": "12345",
    }  # fmt: skip


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_time_on_the_same_day_wins(order):
    line = Line()
    for at, lines in [("08:00", 9), ("11:00", 1)][::order]:
        line.gets({"date": f"{day()} {at}", "lines": lines})
    assert line.attributes == {"lines": 1}
    assert line.gets({"date": f"{day()} 11:00", "lines": 0}).attributes == {"lines": 0}


@pytest.mark.parametrize("timestamp", [NOW_MS + DAY_MS, NOW_MS * 1000, NOW_MS // 1000])
def test_a_wrong_clock_freezes_nothing(timestamp):
    line = Line().gets({"lines": 1}).gets({"lines": 9}, timestamp)
    assert line.attributes == {"lines": 9}
    assert line.gets({"lines": 2}).attributes == {"lines": 2}

    line.gets({"date": day(), "out_calls": 3, "correction": True}, timestamp, "calls")
    line.gets({"date": day(), "out_calls": 5}, topic="calls")
    assert daily_totals(line.profiles, closed_through(TODAY))[CALLS][0, -1, 0] == 5


def test_a_wrong_clock_does_not_beat_what_follows_it_in_a_backlog():
    settings = parse_settings({})
    records = [
        record("retainer.subscribers", {"subscriber_id": "a", "lines": lines}, 0, at_ms)
        for lines, at_ms in ((9, NOW_MS + DAY_MS), (1, NOW_MS - HOUR_MS))
    ]
    profiles = Profiles.blank(["a"])
    merge(profiles, Decoder(settings).decode([records], NOW_MS).changes)
    assert profiles.details[0].attribute("lines") == 1


OLD_OWNER = {"age": 71, "account_id": "theirs", "joined": day(900)}


@pytest.mark.parametrize(
    "messages",
    [
        [OLD_OWNER | {"date": day(60)}, {"left": day(40), "date": day(40)}, {"joined": day(5)}],
        [OLD_OWNER | {"left": day(40)}, {"joined": day(5), "left": None}],
        [OLD_OWNER, {"joined": day(5), "left": day(40)}],
        [{"joined": day(5), "date": day(5)}, OLD_OWNER | {"left": day(40), "date": day(40)}],
    ],
    ids=["in order", "undated", "both at once", "the old row last"],
)
def test_a_reissued_number_inherits_nothing_but_an_opt_out(messages):
    old_handset = {"date": day(50), "brand": "Elm", "model": "Old"}
    line = Line().gets(old_handset, topic="handsets").gets({"opted_out": True, "date": day(99)})
    for message in messages:
        line.gets(message)
    line.gets({"plan": "new"}).gets(
        {"date": day(2), "brand": "Elm", "model": "New"}, topic="handsets"
    )
    line.gets(OLD_OWNER | {"date": day(70)}).gets(old_handset, topic="handsets")  # sent again
    line.gets({"joined": day(5), "left": day(40)})  # as each day's export repeats
    assert line.attributes == {"joined": TODAY - 5, "left": TODAY - 40, "plan": "new"}
    assert [handset.model for handset in line.profiles.details[0].handsets] == ["New"]
    assert line.opted_out is True


@pytest.mark.parametrize("left", ["1970-01-01", "1900-01-01", day(-30), day(5)])
def test_other_values_of_left_clear_nothing(left):
    line = Line().gets({"age": 30}).gets({"joined": day(5), "left": left})
    assert line.attributes["age"] == 30
