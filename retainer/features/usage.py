"""What the windows of all feeds say of each profile."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.features.activity import UNKNOWN, States, combine, count_activity
from retainer.features.window_summary import WindowReader, WindowSummary
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, FeedCalendar
from retainer.profiles.traits import Traits, read_traits
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import Feed


class FeedSummary(NamedTuple):
    """As `WindowSummary`, with all of a feed's fields."""

    ends: NDArray[np.int32]  # the last day of each window, or NO_DAY
    states: States
    sequences: NDArray[np.float32]
    means: NDArray[np.float32]
    latest: NDArray[np.float32]
    active_share: NDArray[np.float32]  # [n, span]
    idle_days: NDArray[np.float32]  # silent days since the last active one


class UsageSummary(NamedTuple):
    feeds: dict[Feed, FeedSummary]  # without those of which nothing at all is known
    as_of: NDArray[np.int32]  # the latest of their `ends`
    activity: States  # use of any kind, up to `as_of`
    active_share: NDArray[np.float32]
    idle_days: NDArray[np.float32]


def summarise(profiles: Profiles, calendar: Calendar, traits: Traits | None = None) -> UsageSummary:
    first_days = _first_days(profiles, traits)
    feeds = {
        feed: _summarise_feed(profiles, feed, days, first_days)
        for feed, days in calendar.items()
        if days.closed > NO_DAY or feed.key in profiles.windows
    }
    as_of = np.full(len(profiles), NO_DAY, np.int32)
    for summary in feeds.values():
        np.maximum(as_of, summary.ends, out=as_of)
    if of_use := [feed for feed in feeds if feed.use]:
        activity = combine(
            np.stack([feeds[feed].states for feed in of_use]),
            np.stack([as_of - feeds[feed].ends for feed in of_use]),
            np.array([calendar[feed].begins for feed in of_use], np.int32),
            np.array([feed.kind == "sparse" for feed in of_use]),
            as_of,
        )
    else:
        activity = np.full((len(profiles), WINDOW_DAYS), UNKNOWN, np.int8)
    return UsageSummary(feeds, as_of, activity, *count_activity(activity))


def window_ends(profiles: Profiles, feed: Feed, days: FeedCalendar) -> NDArray[np.int32]:
    return np.asarray(np.maximum(profiles.windows[feed.key].newest, np.int32(days.closed)))


def daily_totals(profiles: Profiles, calendar: Calendar) -> dict[Feed, NDArray[np.float32]]:
    """[n, WINDOW_DAYS, field], each feed ending on its `window_ends`. NaN is unknown."""
    first_days = _first_days(profiles, None)
    return {
        feed: np.concatenate([r.totals() for r in _readers(profiles, feed, days, first_days)], 2)
        for feed, days in calendar.items()
    }


def _first_days(profiles: Profiles, traits: Traits | None) -> NDArray[np.int32]:
    joined = (traits or read_traits(profiles.details)).joined
    return np.asarray(np.fmax(joined, profiles.fixed["erased_through"] + 1), np.int32)


def _readers(
    profiles: Profiles, feed: Feed, days: FeedCalendar, first_days: NDArray[np.int32]
) -> Iterator[WindowReader]:
    ends = window_ends(profiles, feed, days)
    for key, fields in feed.windows.items():
        yield WindowReader(profiles.windows[key], feed, fields, days, first_days, ends)


def _summarise_feed(
    profiles: Profiles, feed: Feed, days: FeedCalendar, first_days: NDArray[np.int32]
) -> FeedSummary:
    whole, *others = parts = [r.summary() for r in _readers(profiles, feed, days, first_days)]
    if others:
        of_use = [
            part.states
            for part, fields in zip(parts, feed.windows.values(), strict=True)
            if not feed.use or set(feed.use) & set(feed.field_names[fields])
        ]
        numbers = (np.concatenate(arrays, -1) for arrays in list(zip(*parts, strict=True))[1:])
        whole = WindowSummary(np.maximum.reduce(of_use), *numbers)
    return FeedSummary(window_ends(profiles, feed, days), *whole, *count_activity(whole.states))
