from retainer.profiles.calendar import FeedCalendar, build_calendar
from retainer.schemas.days import NO_DAY
from tests.builders import TODAY


def calls_calendar(counts, closed=TODAY):
    return build_calendar({(0, day): n for day, n in counts.items() if n}, [closed, NO_DAY])[0]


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
