"""Reads the windows as the models see them: what is known, its averages and its coarse shape."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.profiles.codes import ABSENT, BIAS, DROPPED_BITS, NULL, TOTALS, ZERO
from retainer.profiles.kernels import kernel
from retainer.profiles.layout import FIRST_DAY_WORD
from retainer.profiles.traits import Traits, read_traits
from retainer.schemas.contract import STEPS
from retainer.schemas.days import NO_DAY, WINDOW_DAYS

STEP_DAYS = WINDOW_DAYS // STEPS
WEEK, MONTH, BEFORE = range(3)  # the spans averaged: the last 7 days, the last 30, the 150 before
EITHER = 2  # beside the two feeds: use of any kind
UNKNOWN, SILENT, ACTIVE = -1, 0, 1

_NULL_DAY, _ZERO_DAY = (np.full(4, code, np.uint16).view(np.uint64)[0] for code in (NULL, ZERO))


class UsageSummary(NamedTuple):
    """Arrays by profile. Averages skip unknown days, and are NaN where no day is known."""

    ends: NDArray[np.int32]  # [n, feed] the last day of each window, or NO_DAY
    sequences: NDArray[np.float32]  # [feed, n, STEPS, field] min-max scaled, then averaged
    means: NDArray[np.float32]  # [n, feed, span, field] per day
    active_share: NDArray[np.float32]  # [n, feed or EITHER, span]
    idle_days: NDArray[np.float32]  # [n, feed or EITHER] silent days since the last active one
    activity: NDArray[np.int8]  # [n, WINDOW_DAYS] of EITHER, ending on the later of `ends`


def summarise(profiles: Profiles, calendar: Calendar, traits: Traits | None = None) -> UsageSummary:
    count = len(profiles)
    summary = UsageSummary(
        window_ends(profiles, calendar),
        np.empty((2, count, STEPS, 4), np.float32),
        np.empty((count, 2, 3, 4), np.float32),
        np.empty((count, 3, 3), np.float32),
        np.empty((count, 3), np.float32),
        np.empty((count, WINDOW_DAYS), np.int8),
    )
    begins = np.array([feed.begins for feed in calendar], np.int32)
    arguments: Any = (*_windows(profiles, calendar, traits), begins, *summary)
    _summarise(*arguments)
    return summary


def window_ends(profiles: Profiles, calendar: Calendar) -> NDArray[np.int32]:
    closed = np.array([feed.closed for feed in calendar], np.int32)
    ends: NDArray[np.int32] = np.maximum(profiles.fixed["newest"], closed)
    return ends


def daily_totals(profiles: Profiles, calendar: Calendar) -> NDArray[np.float32]:
    """[n, feed, WINDOW_DAYS, field], each feed ending on its `window_ends`. NaN is unknown."""
    windows = np.empty((len(profiles), 2, WINDOW_DAYS), np.uint64)
    words, newest, first_days, closed, gaps, broken = _windows(profiles, calendar, None)
    for row, feed in np.ndindex(len(profiles), 2):
        stored, window = words[row, FIRST_DAY_WORD + feed * WINDOW_DAYS :], windows[row, feed]
        _fill_gaps(stored, newest[row, feed], first_days[row], closed[feed], gaps[feed], window)
        _hide_broken(broken, feed, max(newest[row, feed], closed[feed]), window.view(np.uint16))
    return TOTALS[windows[..., None].view(np.uint16)]


def _windows(profiles: Profiles, calendar: Calendar, traits: Traits | None) -> tuple[Any, ...]:
    """The stored windows, and all that it takes to fill their gaps."""
    fixed, joined = profiles.fixed, (traits or read_traits(profiles.details)).joined
    # Before these days the line was not this subscriber's.
    first_days = np.fmax(joined, fixed["erased_through"] + 1).astype(np.int32)
    gaps = np.full((2, 2 * WINDOW_DAYS), _NULL_DAY)  # what an absent day stands for
    for of_feed, feed in zip(gaps, calendar, strict=True):
        if feed.closed > NO_DAY:
            last = WINDOW_DAYS - 1  # the closed day's place
            of_feed[max(last - (feed.closed - feed.begins), 0) : last + 1] = _ZERO_DAY
            of_feed[[last - (feed.closed - day) for day in feed.unhealthy]] = _NULL_DAY
    closed = np.array([feed.closed for feed in calendar], np.int32)
    broken = [(feed, *where) for feed, of in enumerate(calendar) for where in of.broken]
    hidden = np.array(broken, np.int32).reshape(-1, 3)
    return profiles.words, fixed["newest"].copy(), first_days, closed, gaps, hidden


@kernel
def _summarise(
    words: NDArray[np.uint64],
    newest: NDArray[np.int32],
    first_days: NDArray[np.int32],
    closed: NDArray[np.int32],
    gaps: NDArray[np.uint64],
    broken: NDArray[np.int32],
    begins: NDArray[np.int32],
    ends: NDArray[np.int32],
    sequences: NDArray[np.float32],
    means: NDArray[np.float32],
    active_share: NDArray[np.float32],
    idle_days: NDArray[np.float32],
    activity: NDArray[np.int8],
) -> None:
    window = np.empty(WINDOW_DAYS, np.uint64)
    codes = window.view(np.uint16)
    scratch = np.empty((4, 4 * WINDOW_DAYS), np.float32)
    states = np.full((2, 2 * WINDOW_DAYS), UNKNOWN, np.int8)  # so are the days after a window
    for row in range(len(words)):
        for feed in range(2):
            stored = words[row, FIRST_DAY_WORD + feed * WINDOW_DAYS :]
            _fill_gaps(stored, newest[row, feed], first_days[row], closed[feed], gaps[feed], window)
            _classify(window, states[feed])  # first, as any total shows use, whatever its unit
            _hide_broken(broken, feed, ends[row, feed], codes)
            open_days = ends[row, feed] - closed[feed] if closed[feed] > NO_DAY else 0
            _hide_partial(codes, min(open_days, WINDOW_DAYS))
            if open_days or len(broken):
                _forget_silences(window, states[feed], WINDOW_DAYS - open_days)
            _average(codes, scratch, sequences[feed, row], means[row, feed])
            idle_days[row, feed] = _count_activity(states[feed], active_share[row, feed])
        _combine(states, ends[row], begins, activity[row])
        idle_days[row, EITHER] = _count_activity(activity[row], active_share[row, EITHER])


@kernel
def _fill_gaps(
    stored: NDArray[np.uint64],
    newest: int,
    first_day: int,
    closed: int,
    gaps: NDArray[np.uint64],
    window: NDArray[np.uint64],
) -> None:
    """The days up to the later of `newest` and `closed`, with each absent one zero or null."""
    end = np.int64(max(newest, closed))
    moved, gaps = min(end - newest, WINDOW_DAYS), gaps[min(end - closed, WINDOW_DAYS) :]
    stored = stored[moved:WINDOW_DAYS]
    for position in range(WINDOW_DAYS):
        window[position] = gaps[position]
    for position in range(len(stored)):
        day = stored[position]
        window[position] = window[position] if day == ABSENT else day
    for position in range(min(int(first_day - end) + WINDOW_DAYS - 1, WINDOW_DAYS)):
        window[position] = _NULL_DAY


@kernel
def _hide_broken(broken: NDArray[np.int32], feed: int, end: int, codes: NDArray[np.uint16]) -> None:
    """`broken` has rows of feed, day and field."""
    for at in range(len(broken)):
        position = WINDOW_DAYS - 1 - (end - broken[at, 1])
        if broken[at, 0] == feed and position >= 0:
            codes[4 * position + broken[at, 2]] = NULL


@kernel
def _hide_partial(codes: NDArray[np.uint16], open_days: int) -> None:
    """An open day's total may still grow, so it counts only from the last closed week's mean up."""
    first_open = WINDOW_DAYS - open_days
    for field in range(4 if open_days else 0):
        week, known = np.float32(0), np.float32(0)
        for position in range(max(first_open - 7, 0), first_open):
            code = codes[4 * position + field]
            week, known = week + _total(code), known + np.float32(code >= ZERO)
        for position in range(first_open, WINDOW_DAYS):
            if not known or _total(codes[4 * position + field]) * known < week:
                codes[4 * position + field] = NULL


@kernel
def _forget_silences(window: NDArray[np.uint64], states: NDArray[np.int8], first_open: int) -> None:
    """A day that is open, or all of whose fields are hidden, shows no silence."""
    for position in range(WINDOW_DAYS):
        unsure = (window[position] == _NULL_DAY) | (position >= first_open)
        states[position] = UNKNOWN if unsure & (states[position] == SILENT) else states[position]


@kernel
def _average(
    codes: NDArray[np.uint16],
    scratch: NDArray[np.float32],
    steps: NDArray[np.float32],
    means: NDArray[np.float32],
) -> None:
    """All four fields at once: they lie side by side, so the day after is four further on."""
    totals, known, step_totals, step_known = scratch[0], scratch[1], scratch[2], scratch[3]
    for cell in range(4 * WINDOW_DAYS):
        totals[cell], known[cell] = _total(codes[cell]), codes[cell] >= ZERO
    # From every day on, though only each step's first is read: that is quicker than picking.
    for cell in range(4 * (WINDOW_DAYS - STEP_DAYS + 1)):
        total, count = totals[cell], known[cell]
        for day in range(1, STEP_DAYS):
            total, count = total + totals[cell + 4 * day], count + known[cell + 4 * day]
        step_totals[cell], step_known[cell] = total, count

    for field in range(4):
        means[BEFORE, field] = _mean(step_totals, step_known, field, 0, WINDOW_DAYS - 30, STEP_DAYS)
        means[MONTH, field] = _mean(
            step_totals, step_known, field, WINDOW_DAYS - 30, WINDOW_DAYS, STEP_DAYS
        )
        means[WEEK, field] = _mean(totals, known, field, WINDOW_DAYS - 7, WINDOW_DAYS, 1)
        # Codes order as totals do, and less ZERO, a null one wraps round to the top.
        lowest, highest = np.uint16(0xFFFF), np.uint16(0)
        days = codes.view(np.uint64)
        for position in range(WINDOW_DAYS):
            code = np.uint16(days[position] >> np.uint64(16 * field))
            lowest, highest = min(lowest, np.uint16(code - ZERO)), max(highest, code)
        low, high = _total(np.uint16(lowest + ZERO)), _total(highest)
        # The paper leaves a constant series undefined; here it is all zeros.
        scale = np.float32(1) / (high - low) if high > low else np.float32(0)
        for step in range(STEPS):
            cell = 4 * STEP_DAYS * step + field
            steps[step, field] = (step_totals[cell] / step_known[cell] - low) * scale


@kernel
def _total(code: np.uint16) -> np.float32:
    """`TOTALS[code]` without the table, and 0 for a null."""
    return np.int32((np.int32(code) + BIAS) << DROPPED_BITS if code > ZERO else 0).view(np.float32)


@kernel
def _mean(
    totals: NDArray[np.float32],
    known: NDArray[np.float32],
    field: int,
    start: int,
    stop: int,
    by: int,
) -> np.float32:
    total, count = np.float32(0), np.float32(0)
    for day in range(start, stop, by):
        total, count = total + totals[4 * day + field], count + known[4 * day + field]
    return total / count


@kernel
def _classify(window: NDArray[np.uint64], states: NDArray[np.int8]) -> None:
    for position in range(WINDOW_DAYS):
        largest = np.uint16(0)
        for field in range(4):
            largest = max(largest, np.uint16(window[position] >> np.uint64(16 * field)))
        states[position] = ACTIVE if largest > ZERO else SILENT if largest == ZERO else UNKNOWN


@kernel
def _combine(
    states: NDArray[np.int8],
    ends: NDArray[np.int32],
    begins: NDArray[np.int32],
    either: NDArray[np.int8],
) -> None:
    """A day is active if one feed says so, and silent if all do that this subscriber uses.

    So a stray or a new feed, of which most days are unknown, does not hide anyone's silence.
    """
    used = (_count(states[0], ACTIVE, 0, WINDOW_DAYS), _count(states[1], ACTIVE, 0, WINDOW_DAYS))
    as_of, unasked = np.int64(max(ends[0], ends[1])), ACTIVE + 1
    for position in range(WINDOW_DAYS):
        either[position] = unasked
    for feed in range(2):
        if not used[feed] and used[1 - feed]:
            continue
        own = states[feed, min(as_of - ends[feed], WINDOW_DAYS) :]
        counts_from = begins[feed] - as_of + WINDOW_DAYS - 1 if used[feed] else WINDOW_DAYS
        for position in range(WINDOW_DAYS):
            state, other = own[position], either[position]
            both = ACTIVE if (state == ACTIVE) | (other == ACTIVE) else min(state, other)
            either[position] = both if (state != UNKNOWN) | (position >= counts_from) else other
    for position in range(WINDOW_DAYS):
        either[position] = UNKNOWN if either[position] == unasked else either[position]


@kernel
def _count_activity(states: NDArray[np.int8], shares: NDArray[np.float32]) -> float:
    """Fills in the share of active days by span, and returns the idle days."""
    for span, start, stop in (
        (WEEK, WINDOW_DAYS - 7, WINDOW_DAYS),
        (MONTH, WINDOW_DAYS - 30, WINDOW_DAYS),
        (BEFORE, 0, WINDOW_DAYS - 30),
    ):
        known = stop - start - _count(states, UNKNOWN, start, stop)
        shares[span] = np.float32(_count(states, ACTIVE, start, stop)) / np.float32(known)
    idle = 0
    for position in range(WINDOW_DAYS - 1, -1, -1):
        if states[position] == ACTIVE:
            return idle
        idle += states[position] == SILENT
    return idle if idle else np.nan


@kernel
def _count(states: NDArray[np.int8], state: int, start: int, stop: int) -> int:
    count = np.uint8(0)
    for position in range(np.uint64(start), np.uint64(stop)):
        count = np.uint8(count + (states[position] == np.int8(state)))
    return int(count)
