"""Profiles as they stood on a past day, rebuilt from history without any server."""

from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, FilledCounts, build_calendar, newest_days
from retainer.profiles.changes import Changes
from retainer.profiles.merge import merge
from retainer.schemas.days import NO_DAY


def profiles_on(changes: Changes, day: int) -> Profiles:
    """Nothing dated after `day` is in them. Someone not yet heard of has a blank profile."""
    profiles = Profiles.blank(changes.ids)
    merge(profiles, changes.between(NO_DAY, day))
    return profiles


def calendar_on(filled: FilledCounts, day: int) -> Calendar:
    """The calendar once `day` has closed. As live, no feed closes beyond its newest day."""
    so_far = {cell: count for cell, count in filled.items() if cell[1] <= day}
    return build_calendar(so_far, newest_days(so_far))
