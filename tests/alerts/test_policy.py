"""Conditions, the holdout and quiet hours, for one subscriber."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.alerts.policy import Subject, alert_id, deliver_after, in_holdout, matches, obstacle
from retainer.settings.load import parse_settings
from retainer.settings.rules import AlertPolicy, Rule
from tests.builders import TODAY

LONDON = ZoneInfo("Europe/London")


def subject(name="a", replaced_on=None, **attributes):
    return Subject(name, TODAY, attributes.get, 100, replaced_on)


@pytest.mark.parametrize(
    ("name", "condition", "meets", "fails"),
    [
        ("plan", "Gold", " gold", "silver"),
        ("star_level", [4, "5"], "4", "3"),
        ("age", {"min": 18, "max": 25}, 25.0, 17.0),
        ("age", {"min": 0}, 0.0, "as an earlier declaration stored it"),
        ("lines", 1, 1.0, 2.0),
        ("lines", 0, 0.0, False),
        ("lines", [2, 3], 3.0, 1.0),
        ("plan_discount", 0.1, 0.1, 0.2),
        ("contract_end", {"min": 0, "max": 60}, TODAY + 60, TODAY - 1),
        ("opted_out", False, False, True),
    ],
)
def test_conditions(name, condition, meets, fails):
    written = {"model": "churn", "probability": 0.5, "where": {name: condition}}
    rule = parse_settings({"rules": {"r": written}}).rules["r"]
    assert matches(rule, subject(**{name: meets}))
    assert not matches(rule, subject(**{name: fails}))
    assert not matches(rule, subject())


def test_a_handset_seen_after_the_scored_day_is_a_fresh_replacement_unless_that_is_turned_off():
    rule, buyer = Rule(model="upgrade", top_percent=2), subject(replaced_on=TODAY + 1)
    assert obstacle(rule, AlertPolicy(), buyer) == "just_replaced"
    assert obstacle(rule, AlertPolicy(just_replaced_days=0), buyer) is None


def holdout(**limits):
    policy = AlertPolicy(**limits)
    return {
        n for n in range(10_000) if in_holdout(policy, subject(f"{n:08}", account_id=f"{n // 4}"))
    }


def test_the_holdout_has_its_share_and_only_grows_with_it():
    tenth = holdout(holdout_percent=10)
    assert len(tenth) == pytest.approx(1000, abs=100)
    assert tenth < holdout(holdout_percent=20)
    assert len(tenth & holdout(holdout_percent=10, holdout_salt="x")) < 150
    assert (len(holdout()), len(holdout(holdout_percent=100))) == (0, 10_000)


def test_the_holdout_can_take_whole_accounts():
    lines = holdout(holdout_percent=10, account_attribute="account_id")
    assert len(lines) == 4 * len({line // 4 for line in lines}) == pytest.approx(1000, abs=200)


def test_ids_and_the_holdout_stay_the_same_from_release_to_release():
    assert alert_id("a", "retention", TODAY) == "3d3f76cbb08e13faf797d38085d0707f"
    assert sorted(holdout(holdout_percent=10))[:4] == [15, 51, 52, 71]


@pytest.mark.parametrize(
    ("hours", "now", "expected"),
    [
        ("21:00 09:00", "2024-06-01 21:00", "2024-06-02 08:00"),
        ("21:00 09:00", "2024-06-01 08:59", "2024-06-01 08:00"),
        ("21:00 09:00", "2024-06-01 09:00", None),
        ("12:00 14:00", "2024-01-01 13:00", "2024-01-01 14:00"),
        ("12:00 14:00", "2024-01-01 22:00", None),
        ("21:00 09:00", "2024-10-26 22:00", "2024-10-27 09:00"),  # the clocks go back meanwhile
        ("21:00 01:30", "2024-10-26 22:00", "2024-10-27 01:30"),  # 01:30 comes twice
    ],
)
def test_quiet_hours_end_in_utc(hours, now, expected):
    local = datetime.fromisoformat(now).replace(tzinfo=LONDON)
    ends = deliver_after(AlertPolicy(quiet_hours=hours.split()), local)
    assert (ends and f"{ends.astimezone(UTC):%F %R}") == expected


@given(st.lists(st.integers(0, 23), min_size=2, max_size=2, unique=True), st.integers(0, 100))
@pytest.mark.parametrize("clock_change", ["2024-03-30T00:00Z", "2024-10-26T00:00Z"])
def test_delivery_is_never_in_the_past(clock_change, hours, half_hours):
    now = (datetime.fromisoformat(clock_change) + timedelta(hours=half_hours / 2)).astimezone(
        LONDON
    )
    ends = deliver_after(AlertPolicy(quiet_hours=[time(hour, 30) for hour in hours]), now)
    assert ends is None or 0 < ends.timestamp() - now.timestamp() <= 25 * 3600
