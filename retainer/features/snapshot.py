"""Profiles as they stood on a past day, rebuilt from history without any server."""

import numpy as np

from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, DayCounts, build_calendar, newest_days, unknown_in
from retainer.profiles.changes import Changes
from retainer.profiles.codes import ABSENT
from retainer.profiles.merge import merge
from retainer.schemas.days import NO_DAY, WINDOW_DAYS


def profiles_on(changes: Changes, day: int) -> Profiles:
    """Nothing dated after `day` is in them. Someone not yet heard of has a blank profile."""
    profiles = Profiles.blank(changes.ids)
    merge(profiles, changes.between(NO_DAY, day))
    return profiles


def calendar_on(counts: DayCounts, day: int) -> Calendar:
    """The calendar once `day` has closed. As live, no feed closes beyond its newest day."""
    so_far = {key: count for key, count in counts.filled.items() if key[1] <= day}
    return build_calendar(counts, newest_days(so_far, counts.feeds))


def unknown_days(counts: DayCounts) -> frozenset[int]:
    """Those of a whole history, each judged among the days on both sides of it."""
    days = [day for _, day in counts.filled]
    step, unknown = WINDOW_DAYS // 3, set[int]()
    for last in range(max(days, default=0), min(days, default=0) - 1, -step):
        judged = range(last - step + 1, last + 1)
        unknown |= unknown_in(calendar_on(counts, last + step)).intersection(judged)
    return frozenset(unknown)


def drop_open_days(profiles: Profiles, calendar: Calendar) -> None:
    """Leaves the windows as they were when their feed last closed a day."""
    closed_days = {key: days.closed for feed, days in calendar.items() for key in feed.windows}
    for key, (newest, words) in profiles.windows.items():
        closed = closed_days.get(key, NO_DAY)
        for day in np.unique(newest[newest > closed]) if closed > NO_DAY else ():
            rows, days = newest == day, min(day - closed, WINDOW_DAYS)
            words[rows] = np.roll(words[rows], days, axis=1)
            words[rows, :days], newest[rows] = ABSENT, closed
