"""A broken field, an open day and an unknown one are never news."""

from collections import Counter

import numpy as np
import pytest

from retainer.features.activity import SILENT, UNKNOWN
from retainer.features.builder import build_features
from retainer.features.labels import LOST, UNDECIDED, label_day, labels_after
from retainer.features.snapshot import calendar_on, drop_open_days, unknown_days
from retainer.features.usage import daily_totals
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import DayCounts, FeedCalendar
from retainer.profiles.changes import Changes, Usage
from retainer.profiles.merge import merge
from retainer.profiles.volumes import record_counts
from retainer.schemas.feeds import CALLS, SHIPPED_FEEDS
from retainer.settings.training import ChurnLabel
from tests.builders import TODAY, calendar_of, changes, closed_through, profile

LINES, DAYS = 400, 60
EVERYONE = np.ones(LINES, bool)
LAST_WEEK = range(TODAY - 6, TODAY + 1)


def records(seed=0):
    """Each line calls on four days in five."""
    rng = np.random.default_rng(seed)
    rows, places = np.nonzero(rng.random((LINES, DAYS)) < 0.8)
    counts = rng.poisson(3, (len(rows), 2)) + np.array([1, 0])
    totals = np.repeat(counts, 2, axis=1) * np.array([1, 90, 1, 90])
    return rows.astype(np.int32), (TODAY - places).astype(np.int32), totals.astype(np.float32)


def load(rows, days, totals):
    profiles = Profiles.blank([str(n) for n in range(LINES)])
    events = Usage.of(*map(np.ascontiguousarray, (rows, days, totals)))
    merged = merge(profiles, Changes(profiles.ids, {CALLS: events}))
    volumes = merged.volumes(EVERYONE)
    return profiles, DayCounts(SHIPPED_FEEDS, record_counts(volumes), volumes)


def spoilt(fields, factor, when=LAST_WEEK):
    rows, days, totals = records()
    totals[np.ix_(np.isin(days, when), fields)] *= factor
    profiles, counts = load(rows, days, totals)
    return profiles, calendar_on(counts, TODAY)


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_days_are_not_broken(seed):
    assert calendar_on(load(*records(seed))[1], TODAY)[CALLS].broken == ()


def test_a_week_of_zeros_is_unknown_for_everyone():
    profiles, calendar = spoilt([0, 1, 2, 3], 0)
    assert calendar[CALLS].recently_unhealthy() == list(LAST_WEEK)
    features = build_features(profiles, calendar, {})
    assert (features.usage.activity[:, -7:] == UNKNOWN).all()
    assert np.isnan(features.numbers["out_calls.change_7d"]).all()


@pytest.mark.parametrize("factor", [np.nan, 0, 1 / 60, 1000])
def test_a_field_that_stops_or_changes_its_unit_is_unknown_and_the_others_count(factor):
    profiles, calendar = spoilt([1], factor)
    assert calendar[CALLS].broken == tuple((day, 1) for day in LAST_WEEK)
    assert np.isnan(daily_totals(profiles, calendar)[CALLS][:, -7:, 1]).all()  # with no record too
    found, sound = (build_features(*pair, {}) for pair in ((profiles, calendar), spoilt([1], 1)))
    assert np.isnan(found.numbers["out_seconds.change_7d"]).all()
    for name in ("out_calls.change_7d", "in_seconds.mean_30d", "any.idle_days", "any.active_7d"):
        np.testing.assert_array_equal(found.numbers[name], sound.numbers[name])


def test_once_most_days_have_the_new_unit_the_old_ones_are_the_unknown():
    _, calendar = spoilt([1], 1000, range(TODAY - 39, TODAY + 1))
    assert [day for day, _ in calendar[CALLS].broken] == list(range(TODAY - 59, TODAY - 39))


def test_lines_whose_only_use_is_in_the_broken_fields_are_not_silent():
    rows, days, totals = records()
    totals[rows % 2 == 0, 2:] = 0
    totals[np.isin(days, LAST_WEEK), :2] = 0
    profiles, counts = load(rows, days, totals)
    activity = build_features(profiles, calendar_on(counts, TODAY), {}).usage.activity
    assert not (activity[:, -7:] == SILENT).any()
    assert unknown_days(counts) == set(LAST_WEEK)


@pytest.mark.parametrize("seed", range(3))
def test_volumes_add_up_to_what_is_stored_in_any_order_of_growing_totals(seed):
    rows, days, totals = records(seed)
    rng, summed = np.random.default_rng(seed), Counter()
    profiles = Profiles.blank([str(n) for n in range(LINES)])
    for _ in range(4):
        at = rng.integers(len(rows), size=len(rows))
        part = totals[at] * rng.choice(np.float32([0, 0.5, 1, np.nan]), (len(at), 4))
        events = Changes(profiles.ids, {CALLS: Usage.of(rows[at], days[at], part)})
        summed.update(merge(profiles, events).volumes(EVERYONE))
    assert +summed == profiles.volumes(EVERYONE)


def test_days_stored_without_volumes_are_not_judged_by_them():
    _, counts = load(*records())
    recent = Counter({key: n for key, n in counts.volumes.items() if key[1] > TODAY - 3})
    assert calendar_on(counts._replace(volumes=recent), TODAY) == calendar_on(counts, TODAY)


USUAL = [(TODAY - back, [10, 600, 10, 600]) for back in range(180)]


def with_open_day(totals):
    profiles = profile(changes(calls=[*USUAL, (TODAY + 1, totals)]))
    return profiles, build_features(profiles, closed_through(TODAY), {}).numbers


@pytest.mark.parametrize("so_far", [[1, 20, 0, 0], [0, 0, 0, 0], [9, 599, 10, 600]])
def test_a_day_in_progress_is_no_fall(so_far):
    _, numbers = with_open_day(so_far)
    assert (numbers["out_calls.mean_30d"], numbers["in_seconds.change_7d"]) == (10, 0)
    assert (numbers["calls.active_7d"], numbers["calls.idle_days"]) == (1, 0)


def test_a_day_in_progress_can_be_a_rise():
    assert with_open_day([40, 20, 0, 0])[1]["out_calls.mean_30d"] == 11


def test_drift_sees_the_windows_without_their_open_days():
    profiles, _ = with_open_day([40, 20, 0, 0])
    drop_open_days(profiles, closed_through(TODAY))
    features = build_features(profiles, closed_through(TODAY), {})
    assert (features.as_of, features.numbers["out_calls.mean_30d"]) == (TODAY, 10)


def test_a_label_waits_for_the_unknown_days_after_its_horizon():
    holidays = range(TODAY + 35, TODAY + 47)
    leaver = profile(changes(calls=[(TODAY + ahead, [1] * 4) for ahead in range(-60, 26)]))

    def label_on(day):
        calendar = calendar_of(FeedCalendar(day, TODAY - 60, tuple(holidays)))
        return labels_after("churn", leaver, calendar, TODAY, ChurnLabel())

    assert label_day("churn", TODAY) == TODAY + 60
    assert label_on(TODAY + 60) == UNDECIDED
    assert label_day("churn", TODAY, holidays) == TODAY + 72
    assert label_on(TODAY + 72) == LOST
    assert label_day("churn", TODAY, range(TODAY, TODAY + 500)) == TODAY + 90
    assert label_day("upgrade", TODAY, holidays) == TODAY + 30


def test_a_line_without_a_feed_adds_nothing_to_its_volumes():
    rows, days, totals = records()
    profiles, counts = load(*(column[rows > 0] for column in (rows, days, totals)))
    assert profiles.volumes(EVERYONE) == counts.volumes
