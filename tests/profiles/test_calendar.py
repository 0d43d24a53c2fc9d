from collections import Counter

import numpy as np
import pytest

from retainer.profiles.calendar import DayCounts, FeedCalendar, build_calendar
from retainer.schemas.feeds import CALLS
from tests.builders import TODAY


def calls_calendar(counts, closed=TODAY, accepted=()):
    filled = Counter({(0, day): n for day, n in counts.items() if n})
    counted = DayCounts([CALLS], filled, Counter())
    return build_calendar(counted, {CALLS: closed}, {CALLS: accepted})[CALLS]


def scaled(counts, days, share):
    return counts | {day: int(counts[day] * share) for day in days}


def weekly(size, days=180):
    """Two days a week fill a third less."""
    return {
        day: size * 2 // 3 if day % 7 < 2 else size for day in range(TODAY - days + 1, TODAY + 1)
    }


def test_a_weekly_rhythm_is_healthy():
    assert calls_calendar(weekly(90_000)) == FeedCalendar(TODAY, TODAY - 179)


def test_half_delivered_and_absent_days_are_unhealthy():
    counts = weekly(90_000)
    counts[TODAY] //= 2
    counts[TODAY - 9] = 0
    assert calls_calendar(counts).unhealthy == (TODAY - 9, TODAY)


def test_a_long_outage_does_not_become_the_usual():
    outage = range(TODAY - 80, TODAY - 5)
    assert calls_calendar(weekly(90_000) | dict.fromkeys(outage, 3)).unhealthy == tuple(outage)


def test_a_slow_decline_is_healthy():
    counts = {TODAY - back: 60_000 + 150 * back for back in range(180)}
    assert calls_calendar(counts).unhealthy == ()


def test_a_few_subscribers_may_all_be_silent():
    assert calls_calendar(weekly(6) | {TODAY - 3: 0}).unhealthy == ()


def test_stray_old_events_are_not_where_history_begins():
    assert calls_calendar(weekly(9000, days=20) | {TODAY - 100: 2}).begins == TODAY - 19


def test_days_after_the_closed_one_play_no_part():
    assert calls_calendar(weekly(9000) | {TODAY + 1: 10**7}) == calls_calendar(weekly(9000))


@pytest.mark.parametrize("days", [9, 30, 180])
@pytest.mark.parametrize("junk", [15_000, 10**7])
def test_a_day_of_junk_ids_has_no_effect_on_the_others(days, junk):
    counts = weekly(1500, days)
    counts[TODAY - 2] += junk
    assert calls_calendar(counts) == calls_calendar(weekly(1500, days))


@pytest.mark.parametrize("size", [9000, 90_000])
def test_a_fifth_that_has_gone_for_good_is_the_new_level_from_the_fifth_day(size):
    rng = np.random.default_rng(0)
    for days in (*range(1, 40), 100, 170):
        since = range(TODAY - days + 1, TODAY + 1)
        counts = scaled(weekly(size), since, 0.8)
        counts = {day: int(n * rng.uniform(0.99, 1.01)) for day, n in counts.items()}
        assert calls_calendar(counts).unhealthy == (tuple(since) if days < 5 else ())


def test_a_short_day_at_the_new_level_is_still_seen():
    counts = scaled(weekly(90_000), range(TODAY - 11, TODAY + 1), 0.8)
    assert calls_calendar(scaled(counts, [TODAY - 1], 0.8)).unhealthy == (TODAY - 1,)


def test_a_level_that_came_back_was_an_outage():
    dip = range(TODAY - 14, TODAY - 4)
    assert calls_calendar(scaled(weekly(90_000), dip, 0.8)).unhealthy == tuple(dip)


def test_an_unsteady_shortfall_is_no_level():
    since = range(TODAY - 5, TODAY + 1)
    counts = scaled(scaled(weekly(90_000), since, 0.8), since[::2], 0.7)
    assert calls_calendar(counts).unhealthy == tuple(since)


@pytest.mark.parametrize(("days", "share"), [(1, 0.8), (10, 0.3), (10, 0.05)])
def test_an_operator_can_accept_any_level_at_once(days, share):
    since = range(TODAY - days + 1, TODAY + 1)
    counts = scaled(weekly(90_000), since, share)
    assert calls_calendar(counts).short_since() == since[0]
    assert calls_calendar(counts, accepted=[since[0]]).unhealthy == ()
