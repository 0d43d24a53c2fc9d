import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.features.builder import (
    attribute_inputs,
    build_features,
    derived_inputs,
    training_inputs,
)
from retainer.features.usage import daily_totals
from retainer.profiles.calendar import EMPTY_CALENDAR, FeedCalendar
from retainer.schemas.attributes import DEFAULT_ATTRIBUTES
from retainer.schemas.feeds import CALLS, SHIPPED_FEEDS
from retainer.settings.root import Settings
from tests.builders import TODAY, calendar_of, changes, closed_through, profile

YESTERDAY = TODAY - 1


def features(events, calendar):
    return build_features(profile(events), calendar, DEFAULT_ATTRIBUTES)


def daily(first, last, total=4):
    return [(day, (total,) * 4) for day in range(first, last + 1)]


@given(
    st.dictionaries(
        st.integers(TODAY - 179, TODAY),
        st.tuples(*[st.one_of(st.integers(0, 10**9), st.just(math.nan))] * 4),
        min_size=1,
    ),
    st.sets(st.integers(TODAY - 179, TODAY)),
)
def test_sequences_and_means_agree_with_numpy(records, unhealthy):
    events, calendar = changes(calls=records.items()), closed_through(TODAY, unhealthy)
    window = daily_totals(profile(events), calendar)[CALLS][0].astype(float)
    with warnings.catch_warnings(action="ignore"):  # of slices with nothing known
        low, high = np.nanmin(window, axis=0), np.nanmax(window, axis=0)
        scaled = (window - low) / np.where(high > low, high - low, 1)
        steps = np.nanmean(scaled.reshape(36, 5, 4), axis=1)
        means = [np.nanmean(span, axis=0) for span in (window[-7:], window[-30:], window[:-30])]
    found = features(events, calendar)
    np.testing.assert_allclose(found.tensors["calls"][0], steps, atol=1e-3)
    np.testing.assert_allclose(found.usage.feeds[CALLS].means[0], means, rtol=1e-5)


def test_every_derived_input_is_computed():
    numbers = features(changes(), EMPTY_CALENDAR).numbers
    assert {column.name for column in derived_inputs(SHIPPED_FEEDS)} <= numbers.keys()
    assert {column.dtype for column in numbers.values()} == {np.dtype(np.float32)}


def test_todays_calls_do_not_make_todays_data_look_like_zero():
    events = changes(calls=daily(TODAY - 90, TODAY), data=daily(TODAY - 90, YESTERDAY))
    found = features(events, closed_through(YESTERDAY))
    assert [summary.ends[0] for summary in found.usage.feeds.values()] == [TODAY, YESTERDAY]
    assert found.numbers["data.idle_days"][0] == 0
    assert found.numbers["data.active_7d"][0] == 1


def test_an_outage_is_not_silence():
    events, outage = changes(calls=daily(TODAY - 179, TODAY - 5)), range(TODAY - 4, TODAY + 1)
    assert features(events, closed_through(TODAY)).numbers["any.idle_days"][0] == 5
    during = features(events, closed_through(TODAY, outage)).numbers
    assert (during["any.idle_days"][0], during["out_calls.change_7d"][0]) == (0, 0)


def test_a_stray_or_a_new_feed_hides_no_silence():
    calls, every_other = closed_through(TODAY)[CALLS], daily(TODAY - 179, TODAY - 11)[::2]
    alone = features(changes(calls=every_other), calendar_of(calls, FeedCalendar())).usage.activity
    stray = features(
        changes(calls=every_other), calendar_of(calls, FeedCalendar(TODAY - 50, TODAY - 50))
    )
    assert (stray.usage.activity == alone).all()
    assert stray.numbers["any.idle_days"][0] == 11
    both = changes(calls=every_other, data=daily(TODAY, TODAY))
    new = features(both, calendar_of(calls, FeedCalendar(TODAY, TODAY - 3)))
    assert (new.usage.activity[0, :-1] == alone[0, :-1]).all()


def test_days_closed_without_their_records_make_nothing_more_recent():
    missing = range(TODAY - 13, TODAY + 1)
    found = features(changes(calls=daily(TODAY - 33, TODAY - 14)), closed_through(TODAY, missing))
    assert (found.as_of[0], found.known_through[0], found.history_days[0]) == (
        TODAY,
        TODAY - 14,
        20,
    )


def test_someone_who_has_come_back_is_active():
    back = changes(calls=daily(TODAY, TODAY), attributes={"left": TODAY - 90, "joined": TODAY - 5})
    assert features(back, closed_through(TODAY)).active[0]


def test_days_before_joining_and_before_history_are_unknown():
    recent = daily(TODAY - 9, TODAY)
    joined = features(
        changes(calls=recent, attributes={"joined": TODAY - 9}), closed_through(TODAY)
    )
    short_history = features(changes(calls=recent), calendar_of(FeedCalendar(TODAY, TODAY - 9)))
    for found in (joined, short_history):
        assert found.numbers["out_calls.mean_30d"][0] == 4
        assert np.isnan(found.numbers["out_calls.change_30d"][0])
        assert found.history_days[0] == 10


@pytest.mark.parametrize(
    ("last_used", "left", "active"),
    [
        (TODAY - 29, None, True),
        (TODAY - 30, None, False),
        (TODAY, TODAY, False),
        (TODAY, TODAY + 5, True),
    ],
)
def test_closed_and_long_silent_lines_are_not_active(last_used, left, active):
    events = changes(calls=daily(TODAY - 100, last_used), attributes={"left": left})
    assert features(events, closed_through(TODAY)).active[0] == active


def test_handsets_and_attributes():
    events = changes(
        attributes={"gender": " F", "contract_end": TODAY + 12, "age": "stored as a category"},
        handsets=[
            (TODAY - 1300, "Acme", "1"),
            (TODAY - 700, "Bolt", "2"),
            (TODAY - 300, "Core", "3"),
        ],
    )
    found = features(events, closed_through(TODAY))
    numbers = {name: column[0] for name, column in found.numbers.items()}
    assert (numbers["handset.age_days"], numbers["handset.mean_interval_days"]) == (300, 500)
    assert (numbers["contract_end"], found.categories["gender"][0]) == (12, "f")
    assert np.isnan(numbers["age"])
    assert found.tensors["handset_categories"][0, :, 0].tolist() == ["core", "bolt", "acme", "", ""]


@pytest.mark.parametrize(
    ("declared", "trained_on", "served"),
    [
        ({}, False, True),
        ({"gender": "category"}, False, True),
        ({"gender": {"type": "category", "model_input": True}}, True, True),
        ({"gender": {"type": "category", "model_input": False}}, False, False),
    ],
)
def test_gender_is_an_input_only_if_declared_so_or_already_learnt(declared, trained_on, served):
    attributes = Settings(attributes=declared).attributes
    assert ("gender" in {column.name for column in training_inputs(attributes)}) == trained_on
    assert ("gender" in {column.name for column in attribute_inputs(attributes)}) == served
