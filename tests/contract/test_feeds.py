"""What holds for every feed, among them three that only these settings declare."""

import random
import re
from collections import Counter

import numpy as np
import pytest

from retainer.alerts.facts import Explained, Facts
from retainer.alerts.phrases import phrase
from retainer.features.builder import build_features, derived_inputs
from retainer.features.feed_inputs import usage_inputs
from retainer.features.snapshot import calendar_on, profiles_on
from retainer.files.history import open_history
from retainer.files.preview import preview
from retainer.kafka.decoder import Decoder
from retainer.kafka.message_types import message_schemas
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import NOT_BEGUN, DayCounts, FeedCalendar, build_calendar
from retainer.profiles.changes import Changes, Erased, Usage
from retainer.profiles.merge import merge
from retainer.profiles.respell import as_events
from retainer.profiles.volumes import record_counts
from retainer.schemas.contract import Description
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import BALANCE, CALLS, SMS, TOPUPS
from retainer.scoring.subscriber import view_subscriber
from retainer.settings.load import parse_settings
from tests.builders import NOW_MS, TODAY, profile, record, usage

SETTINGS = parse_settings(
    {
        "feeds": {
            "tv": {"fields": ["plays", "seconds", "films", "shows", "sport", "down_bytes"]},
            "shop_visits": {"fields": ["visits"], "kind": "sparse", "use": []},
            "points": {"fields": ["held", "expiring"], "kind": "level"},
        }
    }
)
FEEDS = SETTINGS.all_feeds
every_feed = pytest.mark.parametrize("feed", FEEDS, ids=lambda feed: feed.name)


def closed(*feeds, declared=FEEDS):
    return {f: FeedCalendar(TODAY, TODAY - 179) if f in feeds else NOT_BEGUN for f in declared}


def with_days(feed, values):
    """By days ago. Field n has n + 1 times the value."""
    scale = np.arange(len(feed.fields)) + 1
    return Changes(["a"], {feed: usage(*((TODAY - ago, v * scale) for ago, v in values.items()))})


def messages(feed, seed=0):
    chance = random.Random(seed)
    return [
        {"subscriber_id": "a", "date": str(to_date(TODAY - ago))}
        | {name: chance.randrange(2000) for name in feed.field_names}
        for ago in chance.sample(range(180), 40)
    ]


def decoded(feed, sent):
    found = Decoder(SETTINGS).decode(
        [[record(f"retainer.usage.{feed.name}", m) for m in sent]], NOW_MS
    )
    assert found.dead_letters == []
    return found.changes


def view(profiles, feed):
    return view_subscriber(profiles, closed(feed), SETTINGS.alerts)


@every_feed
def test_its_messages_are_stored_and_shown(feed):
    sent = messages(feed)
    [(name, window)] = view(profile(decoded(feed, sent)), feed).usage.items()
    assert (name, tuple(window.totals)) == (feed.name, feed.field_names)
    days = [str(to_date(day)) for day in range(TODAY - 179, TODAY + 1)]
    for message in sent:
        shown = {n: values[days.index(message["date"])] for n, values in window.totals.items()}
        assert shown.items() <= message.items()
    [schema] = message_schemas(SETTINGS)[feed.name]["$defs"].values()
    assert set(feed.field_names) < schema["properties"].keys()


@every_feed
def test_its_file_gives_what_its_messages_do_in_any_order(feed, tmp_path):
    sent = messages(feed)
    sent.append(sent[0] | {feed.field_names[-1]: 1000})
    lines = [sent[0].keys(), *(message.values() for message in sent)]
    path = tmp_path / f"{feed.name}_2024.csv"
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    with open_history([path], SETTINGS) as history:
        [changes] = history.chunks()
        assert any(line.startswith(f"{feed.name}: 1 subscribers") for line in preview(history))
        assert calendar_on(history.counts, TODAY)[feed].closed == history.last_day
    one_by_one = profile(*(decoded(feed, [message]) for message in (*sent[::-1], *sent[:5])))
    assert profiles_on(changes, TODAY).to_bytes() == one_by_one.to_bytes()


@every_feed
def test_it_costs_bytes_only_once_used_and_none_after_an_erasure(feed):
    profiles = Profiles.blank(["a", "b"])
    merge(profiles, Changes(profiles.ids, with_days(feed, {0: 3}).usage))
    [blank], (used, unused) = Profiles.blank(["b"]).to_bytes(), profiles.to_bytes()
    assert unused == blank
    assert len(used) - len(blank) == 360 * len(feed.fields) + 12 * len(feed.windows)
    merge(profiles, Changes(profiles.ids, erasures=[Erased(0, TODAY)]))
    assert len(profiles.to_bytes()[0]) == len(blank)


@every_feed
def test_a_correction_replaces_its_last_field_and_moves_with_a_respelt_id(feed):
    first, last = messages(feed)[0], feed.field_names[-1]
    keys = {"subscriber_id": "a", "date": str(to_date(TODAY))}
    for value in (first[last] - 1, first[last] + 1):
        fixed = keys | {last: value, "correction": True}
        profiles = profile(decoded(feed, [first | keys]), decoded(feed, [fixed]))
        assert view(profiles, feed).usage[feed.name].totals[last][-1] == value
        assert profile(as_events(profiles, ["a"], [])).to_bytes() == profiles.to_bytes()


@every_feed
def test_it_gives_every_input_and_a_fall_is_a_reason(feed):
    falling = with_days(feed, {ago: 10 if ago < 30 else 100 for ago in range(0, 180, 2)})
    profiles = profile(falling)
    features = build_features(profiles, closed(feed), {})
    assert features.numbers.keys() == {column.name for column in derived_inputs(FEEDS)}
    own = [column for column in usage_inputs([feed]) if not column.name.startswith("any.")]
    assert np.isfinite([features.numbers[column.name] for column in own]).all()
    others = {column.name for column in usage_inputs(FEEDS)} - {
        c.name for c in usage_inputs([feed])
    }
    assert np.isnan([features.numbers[name] for name in others]).all()

    facts = Facts(
        Description("churn", 1, [], [], []),
        features,
        0,
        Explained(profiles, features.calendar, [0]),
    )
    assert re.fullmatch(r"[a-z -]+ down (87|90)% in 30 days", phrase(facts, own[0].group).text)
    assert (features.history_days[0] > 0) == bool(feed.use)


@every_feed
def test_a_field_that_stops_is_broken(feed):
    rows, days = (axis.ravel().astype(np.int32) for axis in np.mgrid[:100, TODAY - 29 : TODAY + 1])
    totals = np.full((len(rows), len(feed.fields)), 5, np.float32)
    totals[days == TODAY, -1] = 0
    profiles = Profiles.blank([str(n) for n in range(100)])
    merged = merge(profiles, Changes(profiles.ids, {feed: Usage.of(rows, days, totals)}))
    volumes = merged.volumes(np.ones(100, bool))
    calendar = build_calendar(DayCounts([feed], record_counts(volumes), volumes), {feed: TODAY})
    assert (TODAY, len(feed.fields) - 1) in calendar[feed].broken
    assert {day for day, _ in calendar[feed].broken} == {TODAY}
    shown = view_subscriber(profiles, calendar, SETTINGS.alerts).usage[feed.name]
    assert shown.totals[feed.field_names[-1]][-2:] == [5, None]


def reason_and_inputs(feed, values):
    profiles = profile(with_days(feed, values), with_days(CALLS, dict.fromkeys(range(180), 1)))
    features = build_features(profiles, closed(feed, CALLS), {})
    facts = Facts(
        Description("churn", 1, [], [], []),
        features,
        0,
        Explained(profiles, features.calendar, [0]),
    )
    return phrase(facts, feed.group).text, {n: x[0] for n, x in features.numbers.items()}


def test_a_top_up_is_overdue_by_that_lines_own_habit():
    reason, inputs = reason_and_inputs(TOPUPS, dict.fromkeys(range(21, 170, 7), 5))
    assert reason == "no top-ups for 21 days, usually every 7 days"
    assert (inputs["topups.idle_over_gap"], inputs["topups.amount.latest"]) == (3, 10)
    assert "no top-ups" not in reason_and_inputs(TOPUPS, dict.fromkeys(range(21, 170, 30), 5))[0]


def test_a_balance_holds_until_its_next_record_and_a_debt_is_zero():
    reason, inputs = reason_and_inputs(BALANCE, {100: 8, 20: 0, 15: 4, 8: -3})
    assert reason == "balance at zero for 9 days"
    assert (inputs["balance.zero_days_30d"], inputs["balance.balance.latest"]) == (14, 0)
    assert inputs["balance.balance.mean_30d"] == pytest.approx((9 * 8 + 7 * 4) / 30)


def idle_days(feed, last_totals, declared=FEEDS, calendar=None):
    old = (TODAY - 40, [1] * len(feed.fields))
    profiles = profile(Changes(["a"], {feed: usage(old, (TODAY, last_totals))}))
    calendar = calendar or closed(CALLS, SMS, declared=declared)
    return build_features(profiles, calendar, {}).numbers["any.idle_days"][0]


def test_only_the_fields_of_use_keep_a_line_alive():
    assert (idle_days(SMS, [1, np.nan]), idle_days(SMS, [np.nan, 1])) == (0, 40)
    outgoing = parse_settings({"feeds": {"calls": {"use": ["out_calls"]}}}).all_feeds
    assert (idle_days(CALLS, [0, 0, 2, 60]), idle_days(CALLS, [0, 0, 2, 60], outgoing)) == (0, 40)


def test_a_late_sparse_feed_hides_no_silence():
    profiles = profile(with_days(CALLS, {20: 1}), with_days(TOPUPS, {25: 1}))
    calendar = closed(CALLS) | {TOPUPS: FeedCalendar(TODAY - 10, TODAY - 179)}
    assert build_features(profiles, calendar, {}).numbers["any.idle_days"] == 20


def test_a_rare_feed_is_late_only_after_its_longest_lull():
    filled = Counter({(TOPUPS.key, TODAY - ago): 1 for ago in (0, 5, 7, 10)})
    days = build_calendar(DayCounts([TOPUPS], filled, Counter()), {TOPUPS: TODAY})[TOPUPS]
    assert (days.days_late(TODAY + 4), days.days_late(TODAY + 5)) == (0, 1)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"feeds": {"tv": {}}}, "feeds.tv needs its fields"),
        ({"feeds": {"TV": {"fields": ["a"]}}}, "feeds.TV: String should match"),
        ({"feeds": {"alerts": {"fields": ["a"]}}}, "uses that name"),
        ({"feeds": {"tv": {"fields": ["date"]}}}, "'date' is taken"),
        ({"feeds": {"tv": {"fields": ["a_b", "ab"]}}}, "'ab' is taken"),
        ({"feeds": {"tv": {"fields": [f"f{n}" for n in range(17)]}}}, "at most 16"),
        ({"feeds": {"sms": {"fields": ["texts"]}}}, "built in, with out_sms, in_sms"),
        ({"feeds": {"calls": {"use": ["out"]}}}, "'out' is none of out_calls"),
        ({"feeds": {"balance": {"use": ["balance"]}}}, "a level stays up"),
        ({"files": {"tv": {"rows": "events"}}}, "Unknown setting files.tv"),
        ({"kafka": {"topics": {"tv": "theirs"}}}, "'tv' is none of calls"),
    ],
)
def test_a_bad_declaration_says_why(values, words):
    with pytest.raises(RetainerError, match=words):
        parse_settings(values)
