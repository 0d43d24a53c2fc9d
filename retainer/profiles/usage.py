"""Reads the windows as the models see them: what is known, its averages and its coarse shape."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.profiles.cells import ABSENT, TOTALS
from retainer.schemas.attributes import JOINED
from retainer.schemas.contract import STEPS
from retainer.schemas.days import NO_DAY, WINDOW_DAYS

STEP_DAYS = WINDOW_DAYS // STEPS
WEEK, MONTH, BEFORE = range(3)  # the spans averaged: the last 7 days, the last 30, the 150 before
EITHER = 2  # beside the two feeds: use of any kind
UNKNOWN, SILENT, ACTIVE = -1, 0, 1


class UsageSummary(NamedTuple):
    """Arrays by profile. Averages skip unknown days, and are NaN where no day is known."""

    ends: NDArray[np.int32]  # [n, feed] the last day of each window, or NO_DAY
    sequences: NDArray[np.float32]  # [feed, n, STEPS, field] min-max scaled, then averaged
    means: NDArray[np.float32]  # [n, feed, span, field] per day
    active_share: NDArray[np.float32]  # [n, feed or EITHER, span]
    idle_days: NDArray[np.float32]  # [n, feed or EITHER] silent days since the last active one
    activity: NDArray[np.int8]  # [n, WINDOW_DAYS] of EITHER, ending on the later of `ends`


def summarise(profiles: Profiles, calendar: Calendar) -> UsageSummary:
    count = len(profiles)
    summary = UsageSummary(
        window_ends(profiles, calendar),
        np.empty((2, count, STEPS, 4), np.float32),
        np.empty((count, 2, 3, 4), np.float32),
        np.empty((count, 3, 3), np.float32),
        np.empty((count, 3), np.float32),
        np.empty((count, WINDOW_DAYS), np.int8),
    )
    cells, newest = profiles.fixed["cells"], profiles.fixed["newest"]
    begins = np.array([feed.begins for feed in calendar], np.int32)
    _summarise(cells, newest, _first_days(profiles), begins, *_gaps(calendar), TOTALS, *summary)
    return summary


def window_ends(profiles: Profiles, calendar: Calendar) -> NDArray[np.int32]:
    closed = np.array([feed.closed for feed in calendar], np.int32)
    ends: NDArray[np.int32] = np.maximum(profiles.fixed["newest"], closed)
    return ends


def daily_totals(profiles: Profiles, calendar: Calendar) -> NDArray[np.float32]:
    """[n, feed, WINDOW_DAYS, field], each feed ending on its `window_ends`. NaN is unknown."""
    totals = np.empty((len(profiles), 2, WINDOW_DAYS, 4), np.float32)
    closed, gaps = _gaps(calendar)
    for row, first_day in enumerate(_first_days(profiles)):
        cells, newest = profiles.fixed["cells"][row], profiles.fixed["newest"][row]
        for feed in range(2):
            window = totals[row, feed]
            _unpack(cells[feed], newest[feed], first_day, closed[feed], gaps[feed], TOTALS, window)
    return totals


def _first_days(profiles: Profiles) -> NDArray[np.int32]:
    """Before these days the line was not this subscriber's."""
    joined = [details.day(JOINED) for details in profiles.details]
    days = np.array([NO_DAY if day is None else day for day in joined], np.int32)
    first_days: NDArray[np.int32] = np.maximum(days, profiles.fixed["erased_through"] + 1)
    return first_days


def _gaps(calendar: Calendar) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The closed days, and what an absent cell stands for 0, 1, 2, ... days before them."""
    gaps = np.full((2, WINDOW_DAYS), np.nan, np.float32)
    for index, feed in enumerate(calendar):
        if feed.closed > NO_DAY:
            gaps[index, : feed.closed - feed.begins + 1] = 0
            gaps[index, [feed.closed - day for day in feed.unhealthy]] = np.nan
    return np.array([feed.closed for feed in calendar], np.int32), gaps


_kernel = njit(cache=True, nogil=True, error_model="numpy")  # so that 0 / 0 is NaN


@_kernel  # type: ignore[untyped-decorator]
def _summarise(
    cells: NDArray[np.uint16],
    newest: NDArray[np.int32],
    first_days: NDArray[np.int32],
    begins: NDArray[np.int32],
    closed: NDArray[np.int32],
    gaps: NDArray[np.float32],
    totals_by_code: NDArray[np.float32],
    ends: NDArray[np.int32],
    sequences: NDArray[np.float32],
    means: NDArray[np.float32],
    active_share: NDArray[np.float32],
    idle_days: NDArray[np.float32],
    activity: NDArray[np.int8],
) -> None:
    window = np.empty((WINDOW_DAYS, 4), np.float32)
    states = np.empty((2, WINDOW_DAYS), np.int8)
    for row in range(len(cells)):
        for feed in range(2):
            _unpack(
                cells[row, feed], newest[row, feed], first_days[row],
                closed[feed], gaps[feed], totals_by_code, window,
            )  # fmt: skip
            for field in range(4):
                _average(
                    window[:, field], sequences[feed, row, :, field], means[row, feed, :, field]
                )
            _classify(window, states[feed])
            idle_days[row, feed] = _count_activity(states[feed], active_share[row, feed])
        _combine(states, ends[row], begins, activity[row])
        idle_days[row, EITHER] = _count_activity(activity[row], active_share[row, EITHER])


@_kernel  # type: ignore[untyped-decorator]
def _unpack(
    cells: NDArray[np.uint16],
    newest: int,
    first_day: int,
    closed: int,
    gaps: NDArray[np.float32],
    totals_by_code: NDArray[np.float32],
    window: NDArray[np.float32],
) -> None:
    end = max(newest, closed)
    for position in range(WINDOW_DAYS):
        day = end - (WINDOW_DAYS - 1 - position)
        stored = position + (end - newest)
        if day >= first_day and stored < WINDOW_DAYS and cells[stored, 0] != ABSENT:
            for field in range(4):
                window[position, field] = totals_by_code[cells[stored, field]]
        else:
            gap = gaps[closed - day] if first_day <= day <= closed else np.float32(np.nan)
            for field in range(4):
                window[position, field] = gap


@_kernel  # type: ignore[untyped-decorator]
def _average(
    series: NDArray[np.float32], steps: NDArray[np.float32], means: NDArray[np.float32]
) -> None:
    zero, one = np.float32(0), np.float32(1)
    low, high = np.float32(np.inf), zero
    total, known = zero, zero
    for step in range(STEPS):
        if step == STEPS - 30 // STEP_DAYS:
            means[BEFORE] = total / known
            total, known = zero, zero
        step_total, step_known = zero, zero
        for offset in range(STEP_DAYS):
            value = series[step * STEP_DAYS + offset]
            step_total += value if value == value else zero
            step_known += one if value == value else zero
            low = value if value < low else low
            high = value if value > high else high
        steps[step] = step_total / step_known
        total += step_total
        known += step_known
    means[MONTH] = total / known

    total, known = zero, zero
    for position in range(WINDOW_DAYS - 7, WINDOW_DAYS):
        if series[position] == series[position]:
            total += series[position]
            known += one
    means[WEEK] = total / known

    # The paper leaves a constant series undefined; here it is all zeros.
    scale = one / (high - low) if high > low else zero
    for step in range(STEPS):
        steps[step] = (steps[step] - low) * scale


@_kernel  # type: ignore[untyped-decorator]
def _classify(window: NDArray[np.float32], states: NDArray[np.int8]) -> None:
    for position in range(WINDOW_DAYS):
        used, known = False, False
        for field in range(4):
            used |= window[position, field] > 0
            known |= window[position, field] >= 0
        states[position] = used + known - 1


@_kernel  # type: ignore[untyped-decorator]
def _combine(
    states: NDArray[np.int8],
    ends: NDArray[np.int32],
    begins: NDArray[np.int32],
    either: NDArray[np.int8],
) -> None:
    """A day is active if one feed says so, and silent if all do that this subscriber uses.

    So a stray or a new feed, of which most days are unknown, does not hide anyone's silence.
    """
    used = (states[0].max() == ACTIVE, states[1].max() == ACTIVE)
    as_of, unasked = max(ends[0], ends[1]), ACTIVE + 1
    either[:] = unasked
    for feed in range(2):
        if not used[feed] and used[1 - feed]:
            continue
        behind = min(as_of - ends[feed], WINDOW_DAYS)
        for position in range(WINDOW_DAYS):
            own, day = position + behind, as_of - (WINDOW_DAYS - 1 - position)
            state, other = states[feed, own] if own < WINDOW_DAYS else UNKNOWN, either[position]
            if state == UNKNOWN and (day < begins[feed] or not used[feed]):
                continue
            either[position] = ACTIVE if state == ACTIVE or other == ACTIVE else min(state, other)
    for position in range(WINDOW_DAYS):
        if either[position] == unasked:
            either[position] = UNKNOWN


@_kernel  # type: ignore[untyped-decorator]
def _count_activity(states: NDArray[np.int8], shares: NDArray[np.float32]) -> float:
    """Fills in the share of active days by span, and returns the idle days."""
    for span, start, stop in (
        (WEEK, WINDOW_DAYS - 7, WINDOW_DAYS),
        (MONTH, WINDOW_DAYS - 30, WINDOW_DAYS),
        (BEFORE, 0, WINDOW_DAYS - 30),
    ):
        active, known = 0, 0
        for position in range(start, stop):
            active += states[position] == ACTIVE
            known += states[position] != UNKNOWN
        shares[span] = np.float32(active) / np.float32(known)
    idle = 0
    for position in range(WINDOW_DAYS - 1, -1, -1):
        if states[position] == ACTIVE:
            return idle
        idle += states[position] == SILENT
    return idle if idle else np.nan
