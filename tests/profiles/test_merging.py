import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.features.usage import daily_totals
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import AttributeUpdate, Changes, Erased
from retainer.profiles.details import MAX_HANDSETS, handset_identity
from retainer.profiles.merge import merge
from retainer.profiles.volumes import record_counts
from retainer.schemas.feeds import CALLS
from tests.builders import TODAY, changes, closed_through, profile

NAN = math.nan
EVERYONE = np.ones(1, bool)
days = st.one_of(st.integers(TODAY - 400, TODAY), st.integers(TODAY - 3, TODAY))
totals = st.tuples(*[st.one_of(st.integers(0, 2048), st.just(NAN))] * 4)


def calls_of(profiles, calendar=EMPTY_CALENDAR):
    return daily_totals(profiles, calendar)[CALLS][0]


@given(st.lists(st.lists(st.tuples(days, totals), min_size=1), min_size=1, max_size=6), days)
def test_the_window_agrees_with_a_plain_dictionary(batches, closed):
    largest = {}
    for day, values in (event for batch in batches for event in batch):
        largest[day] = np.fmax(largest.get(day, [NAN] * 4), values)
    end = max(*largest, closed)
    expected = [
        largest.get(day, [0 if day <= closed else NAN] * 4) for day in range(end - 179, end + 1)
    ]
    merged = profile(*(changes(calls=batch) for batch in batches))
    np.testing.assert_array_equal(calls_of(merged, closed_through(closed)), expected)


single_events = st.one_of(
    st.builds(lambda day, values: changes(calls=[(day, values)]), days, totals),
    st.builds(lambda day, values: changes(data=[(day, values)]), days, totals),
    st.builds(
        lambda day, ms, value: Changes(
            ["a"], attributes=[AttributeUpdate(0, day, ms, {"x": value})]
        ),
        days,
        st.integers(0, 1),
        st.sampled_from([None, 1.0, 2.0]),
    ),
    st.builds(
        lambda day, model: changes(handsets=[(day, "Acme", model)]),
        days,
        st.sampled_from(["One", "one ", "Two", "Three"]),
    ),
)


@given(st.lists(single_events, min_size=1, max_size=12), st.randoms())
def test_order_and_repeats_do_not_matter(events, random):
    shuffled = events + random.choices(events, k=4)
    random.shuffle(shuffled)
    assert profile(*shuffled).to_bytes() == profile(*events).to_bytes()


def test_each_event_is_counted_by_what_became_of_it():
    profiles = profile(changes(calls=[(TODAY, (5, 5, 5, 5))]))
    events = [(TODAY - 1, (1,) * 4), (TODAY, (6,) * 4), (TODAY, (6,) * 4), (TODAY, (2,) * 4)]
    merged = merge(profiles, changes(calls=[*events, (TODAY - 180, (1,) * 4)]))
    outcomes = ("filled", "updated", "repeated", "lower", "too_old")
    assert merged.tally(EVERYONE) == {f"calls.{outcome}": 1 for outcome in outcomes}
    assert record_counts(merged.volumes(EVERYONE)) == {(0, TODAY - 1): 1}


def test_a_day_that_has_left_everyones_window_makes_no_profile():
    profiles = Profiles.blank(["a"])
    merged = merge(profiles, changes(calls=[(TODAY - 180, (1,) * 4)]), closed_through(TODAY))
    assert merged.tally(EVERYONE) == {"calls.too_old": 1}
    assert not merged.changed[0]
    assert not profiles.holds_data()[0]


def test_a_correction_lowers_its_fields_and_older_totals_do_not_undo_it():
    original = changes(calls=[(TODAY, (90, 600, 2, 50), 1000, False)])
    correction = changes(calls=[(TODAY, (9, NAN, NAN, NAN), 2000, True)])
    from_a_file = changes(calls=[(TODAY, (90, 600, 2, 50))])
    later = changes(calls=[(TODAY, (10, 700, 2, 50), 3000, False)])
    for order in ((original, correction, original, from_a_file), (correction, original)):
        assert calls_of(profile(*order))[-1].tolist() == [9, 600, 2, 50]
    assert calls_of(profile(original, correction, later, correction))[-1].tolist() == [
        10,
        700,
        2,
        50,
    ]


def test_the_same_file_read_under_a_new_type_replaces_the_old_values():
    merged = profile(changes(attributes={"x": 3.0}), changes(attributes={"x": "3"}))
    assert merged.details[0].attribute("x") == "3"


def test_seeing_a_known_handset_again_is_no_replacement():
    seen = [(100, "Acme", "One"), (400, "Acme", "Two"), (500, "ACME", "one")]
    details = profile(changes(handsets=seen)).details[0]
    assert details.replacement_days() == [400]
    assert handset_identity(details.handsets[0].brand, details.handsets[0].model) == ("acme", "one")


def test_only_the_latest_handsets_are_kept():
    details = profile(changes(handsets=[(day, "Acme", str(day)) for day in range(40)])).details[0]
    assert [handset.first_seen for handset in details.handsets] == list(
        range(39, 39 - MAX_HANDSETS, -1)
    )


@pytest.mark.parametrize("erasure_at", [0, 1, 2])
def test_an_erasure_forgets_the_past_whenever_it_arrives(erasure_at):
    old = changes([(TODAY, (1,) * 4)], attributes={"age": 40.0}, handsets=[(TODAY, "Acme", "One")])
    events = [old, changes([(TODAY + 1, (7,) * 4)])]
    events.insert(erasure_at, Changes(["a"], erasures=[Erased(0, TODAY)]))
    merged = profile(*events, old)
    window = calls_of(merged, closed_through(TODAY + 1))
    assert window[-1].tolist() == [7] * 4
    assert np.isnan(window[:-1]).all()
    assert (merged.details[0].attributes, merged.details[0].handsets) == ({}, [])
