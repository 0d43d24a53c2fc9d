"""The labels, on subscribers whose every day is written out."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.features.labels import (
    AT_RISK,
    KEPT,
    LOST,
    REPLACED,
    RETAINED,
    UNDECIDED,
    churn_labels,
    upgrade_labels,
)
from retainer.features.snapshot import calendar_on, profiles_on
from retainer.profiles.calendar import DayCounts, FeedCalendar
from retainer.profiles.changes import AttributeUpdate, Changes, Sighting, Usage
from retainer.profiles.details import Handset
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import CALLS, SHIPPED_FEEDS
from retainer.settings.load import parse_settings
from retainer.settings.training import ChurnLabel
from tests.builders import calendar_of

DAY = 20_000
SILENCE, RATIO = ChurnLabel(), ChurnLabel(rule="ratio")


def label_of(future, rule=SILENCE, **dates):
    """Active every day until DAY. Then a letter a day: Active, silent (.) or unknown (?)."""
    active = [*range(-100, 1), *(i for i, state in enumerate(future, 1) if state == "A")]
    days = DAY + np.array(active, np.int32)
    calls = Usage.of(np.zeros(len(days), np.int32), days, np.ones((len(days), 4), np.float32))
    leaving = [AttributeUpdate(0, DAY, 0, {name: DAY + at for name, at in dates.items()})]
    later = profiles_on(Changes(["x"], {CALLS: calls}, leaving), DAY + len(future))
    outage = tuple(DAY + i for i, state in enumerate(future, 1) if state == "?")
    calendar = calendar_of(FeedCalendar(DAY + len(future), DAY - 100, outage))
    return churn_labels(later, calendar, DAY, rule)[0]


@pytest.mark.parametrize(
    ("future", "label"),
    [
        ("A" * 60, RETAINED),
        ("." * 60, LOST),
        ("." * 30 + "A" * 30, LOST),
        ("." * 29 + "A" * 31, AT_RISK),
        ("A" * 29 + "." * 30 + "A", LOST),  # starts on the horizon's last day
        ("A" * 30 + "." * 30, RETAINED),  # starts a day too late
        ("A.." * 20, AT_RISK),
        ("A." * 30, RETAINED),
        ("." * 10 + "?" * 25 + "A" * 25, AT_RISK),  # an outage is no silence
        ("." * 10 + "?" * 25 + "." * 25, LOST),  # nor does it end one
        ("A" * 20 + "?" * 20 + "." * 20, UNDECIDED),
        ("?" * 60, UNDECIDED),
        ("." * 10, UNDECIDED),  # too soon to tell
    ],
)
def test_lost_is_thirty_silent_days_that_start_within_thirty(future, label):
    assert label_of(future) == label


@pytest.mark.parametrize(("left", "label"), [(1, LOST), (30, LOST), (31, RETAINED)])
def test_a_left_date_within_the_horizon_is_a_loss(left, label):
    assert label_of("A" * 60, left=left) == label


def test_the_left_date_of_an_earlier_stay_is_no_loss():
    assert label_of("A" * 60, left=-300, joined=-100) == RETAINED
    assert label_of("A" * 60, left=10, joined=20) == LOST


@given(st.lists(st.tuples(st.sampled_from("A."), st.integers(1, 35)), min_size=1))
def test_lost_agrees_with_a_search_of_the_text(runs):
    future = ("".join(state * days for state, days in runs) * 60)[:60]
    assert (label_of(future) == LOST) == (0 <= future.find("." * 30) < 30)


@pytest.mark.parametrize(
    ("days", "label"), [(14, LOST), (15, AT_RISK), (26, AT_RISK), (28, RETAINED)]
)
def test_the_papers_ratio_rule(days, label):
    assert label_of("A" * days + "." * (30 - days) + "A" * 30, RATIO) == label


def test_ratio_thresholds_must_be_in_order():
    with pytest.raises(RetainerError, match="lost_below must be less"):
        parse_settings({"training": {"churn": {"rule": "ratio", "lost_below": 0.95}}})


def test_each_profile_may_have_its_own_day():
    days = np.tile(np.arange(DAY - 100, DAY + 1, dtype=np.int32), 2)
    calls = Usage.of(np.repeat(np.arange(2, dtype=np.int32), 101), days, np.ones((202, 4), "f4"))
    later = profiles_on(Changes(["x", "y"], {CALLS: calls}), DAY + 60)
    filled = Counter({(0, day): 2 for day in range(DAY - 100, DAY + 61)})
    calendar = calendar_on(DayCounts(SHIPPED_FEEDS, filled, Counter()), DAY + 60)
    assert churn_labels(later, calendar, [DAY, DAY - 40], SILENCE).tolist() == [LOST, RETAINED]


@pytest.mark.parametrize(
    ("sightings", "label"),
    [
        ([("old", -200)], KEPT),
        ([("old", -200), ("new", 0)], KEPT),
        ([("old", -200), ("new", 1)], REPLACED),
        ([("old", -200), ("new", 30)], REPLACED),
        ([("old", -200), ("new", 31)], KEPT),
        ([("old", -200), ("new", -100), ("old", 5)], KEPT),  # back to a known handset
        ([("first", 5)], UNDECIDED),
        ([], UNDECIDED),
    ],
)
def test_a_replacement_is_a_new_handset_within_the_horizon(sightings, label):
    seen = [Sighting(0, Handset("b", model, DAY + at, DAY + at)) for model, at in sightings]
    later = profiles_on(Changes(["x"], sightings=seen), DAY + 60)
    assert upgrade_labels(later, DAY).tolist() == [label]
