"""On which days a line was in use: by one feed, and by all of them together."""

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.kernels import kernel
from retainer.schemas.days import WINDOW_DAYS

WEEK, MONTH, BEFORE = range(3)  # the spans averaged: the last 7 days, the last 30, the 150 before
UNKNOWN, SILENT, ACTIVE = -1, 0, 1

States = NDArray[np.int8]  # [n, WINDOW_DAYS]


@kernel
def combine(
    states: NDArray[np.int8],  # [feed, n, WINDOW_DAYS]
    behind: NDArray[np.int32],  # [feed, n]: by how many days each window ends before `as_of`
    begins: NDArray[np.int32],
    is_sparse: NDArray[np.bool_],
    as_of: NDArray[np.int32],
) -> States:
    """A day is active if one feed says so, and silent if all do that this subscriber uses.

    So a stray or a new feed, of which most days are unknown, does not hide anyone's silence.
    Nor does a sparse one, where another is used.
    """
    feeds, unasked = len(states), ACTIVE + 1
    combined = np.full((len(as_of), WINDOW_DAYS), unasked, np.int8)
    used, padded = np.empty(feeds, np.bool_), np.full(2 * WINDOW_DAYS, UNKNOWN, np.int8)
    for row in range(len(as_of)):
        uses_any, uses_dense, either = False, False, combined[row]
        for feed in range(feeds):
            used[feed] = _count(states[feed, row], ACTIVE, 0, WINDOW_DAYS) > 0
            uses_any, uses_dense = (
                uses_any | used[feed],
                uses_dense | (used[feed] & ~is_sparse[feed]),
            )
        for feed in range(feeds):
            if uses_any and not used[feed]:
                continue
            stored, only_use = states[feed, row], is_sparse[feed] & uses_dense
            for position in range(WINDOW_DAYS):
                state = stored[position]
                padded[position] = UNKNOWN if only_use & (state == SILENT) else state
            own, counts_from = padded[min(behind[feed, row], WINDOW_DAYS) :], WINDOW_DAYS
            if used[feed] and not only_use:
                counts_from = np.int64(begins[feed]) - as_of[row] + WINDOW_DAYS - 1
            for position in range(WINDOW_DAYS):
                state, other = own[position], either[position]
                both = ACTIVE if (state == ACTIVE) | (other == ACTIVE) else min(state, other)
                either[position] = both if (state != UNKNOWN) | (position >= counts_from) else other
        for position in range(WINDOW_DAYS):
            either[position] = UNKNOWN if either[position] == unasked else either[position]
    return combined


@kernel
def count_activity(states: States) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """[n, span] the share of known days that were active; [n] silent days since the last one."""
    shares, idle_days = np.empty((len(states), 3), np.float32), np.empty(len(states), np.float32)
    for row in range(len(states)):
        own = states[row]
        for span, start, stop in (
            (WEEK, WINDOW_DAYS - 7, WINDOW_DAYS),
            (MONTH, WINDOW_DAYS - 30, WINDOW_DAYS),
            (BEFORE, 0, WINDOW_DAYS - 30),
        ):
            known = stop - start - _count(own, UNKNOWN, start, stop)
            shares[row, span] = np.float32(_count(own, ACTIVE, start, stop)) / np.float32(known)
        idle, position = 0, WINDOW_DAYS - 1
        while position >= 0 and own[position] != ACTIVE:
            idle, position = idle + (own[position] == SILENT), position - 1
        idle_days[row] = idle if idle or position >= 0 else np.nan
    return shares, idle_days


@kernel
def usual_gaps(states: States) -> NDArray[np.float32]:
    """The mean of the known days from one active day to the next. NaN without two of them."""
    gaps = np.empty(len(states), np.float32)
    for row in range(len(states)):
        active, known, spanned = 0, 0, 0
        for state in states[row]:
            known += (active > 0) & (state != UNKNOWN)
            if state == ACTIVE:
                active, spanned = active + 1, known
        gaps[row] = spanned / (active - 1) if active > 1 else np.nan
    return gaps


@kernel
def _count(states: NDArray[np.int8], state: int, start: int, stop: int) -> int:
    count = np.uint8(0)
    for position in range(np.uint64(start), np.uint64(stop)):
        count = np.uint8(count + (states[position] == np.int8(state)))
    return int(count)
