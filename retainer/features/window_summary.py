"""Reads one window as the models see it: what is known, its averages and its coarse shape."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.features.activity import ACTIVE, BEFORE, MONTH, SILENT, UNKNOWN, WEEK, States
from retainer.profiles.calendar import FeedCalendar
from retainer.profiles.codes import ABSENT, BIAS, DROPPED_BITS, NULL, TOTALS, ZERO
from retainer.profiles.kernels import kernel
from retainer.profiles.windows import Window
from retainer.schemas.contract import STEPS
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import Feed

STEP_DAYS = WINDOW_DAYS // STEPS

_NULL_DAY, _ZERO_DAY = (np.full(4, code, np.uint16).view(np.uint64)[0] for code in (NULL, ZERO))


class WindowSummary(NamedTuple):
    """Arrays by profile. Averages skip unknown days, and are NaN where no day is known."""

    states: States
    sequences: NDArray[np.float32]  # [n, STEPS, field] min-max scaled, then averaged
    means: NDArray[np.float32]  # [n, span, field] per day
    latest: NDArray[np.float32]  # [n, field] a level's last known value, or the last total above 0


class WindowReader:
    """A window, and all that it takes to fill its gaps. It is read up to the day in `ends`."""

    def __init__(
        self,
        window: Window,
        feed: Feed,
        fields: slice,
        days: FeedCalendar,
        first_days: NDArray[np.int32],
        ends: NDArray[np.int32],
    ) -> None:
        gaps = np.full(2 * WINDOW_DAYS, _NULL_DAY)  # what an absent day stands for
        if days.closed > NO_DAY:
            last = WINDOW_DAYS - 1  # the closed day's place
            gaps[max(last - (days.closed - days.begins), 0) : last + 1] = _ZERO_DAY
            gaps[[last - (days.closed - day) for day in days.unhealthy]] = _NULL_DAY
        own = range(len(feed.fields))[fields]
        broken = [(day, field - own.start) for day, field in days.broken if field in own]
        hidden = np.array(broken, np.int32).reshape(-1, 2)
        self._count, self._width = len(ends), len(own)
        self._window: Any = (*window, first_days, ends, days.closed, gaps, hidden, feed.is_level)
        shows_use = np.zeros(4, np.uint16)
        shows_use[: len(own)] = [
            n in (feed.use or feed.field_names) for n in feed.field_names[fields]
        ]
        self._use_mask = (shows_use * np.uint16(0xFFFF)).view(np.uint64)[0]

    def totals(self) -> NDArray[np.float32]:
        """[n, WINDOW_DAYS, field]. NaN is unknown."""
        filled = np.empty((self._count, WINDOW_DAYS), np.uint64)
        _fill_all(*self._window, filled)  # type: ignore[call-arg]
        return TOTALS[filled[..., None].view(np.uint16)[..., : self._width]]

    def summary(self) -> WindowSummary:
        shapes = ((STEPS, 4), (3, 4), (4,))
        states = np.empty((self._count, WINDOW_DAYS), np.int8)
        numbers = [np.empty((self._count, *shape), np.float32) for shape in shapes]
        _summarise(*self._window, self._use_mask, states, *numbers)  # type: ignore[call-arg]
        return WindowSummary(states, *(array[..., : self._width] for array in numbers))


@kernel
def _fill_all(
    newest: NDArray[np.int32],
    days: NDArray[np.uint64],
    first_days: NDArray[np.int32],
    ends: NDArray[np.int32],
    closed: int,
    gaps: NDArray[np.uint64],
    broken: NDArray[np.int32],
    is_level: bool,
    filled: NDArray[np.uint64],
) -> None:
    for row in range(len(days)):
        window, end = filled[row], int(ends[row])
        own_gaps = gaps[min(end - closed, WINDOW_DAYS) :]
        _fill_gaps(days[row], end - newest[row], first_days[row] - end, own_gaps, window)
        _hide_broken(broken, end, window)
        if is_level:
            _carry_forward(days[row], end - newest[row], window)


@kernel
def _summarise(
    newest: NDArray[np.int32],
    days: NDArray[np.uint64],
    first_days: NDArray[np.int32],
    ends: NDArray[np.int32],
    closed: int,
    gaps: NDArray[np.uint64],
    broken: NDArray[np.int32],
    is_level: bool,
    use_mask: np.uint64,
    states: States,
    sequences: NDArray[np.float32],
    means: NDArray[np.float32],
    latest: NDArray[np.float32],
) -> None:
    window = np.empty(WINDOW_DAYS, np.uint64)
    codes = window.view(np.uint16)
    scratch = np.empty((4, 4 * WINDOW_DAYS), np.float32)
    for row in range(len(days)):
        end = int(ends[row])
        own_gaps = gaps[min(end - closed, WINDOW_DAYS) :]
        _fill_gaps(days[row], end - newest[row], first_days[row] - end, own_gaps, window)
        if is_level:
            _hide_broken(broken, end, window)
            _carry_forward(days[row], end - newest[row], window)
            _classify(window, use_mask, states[row])
        else:
            _classify(window, use_mask, states[row])  # first: any total shows use, in any unit
            _hide_broken(broken, end, window)
            open_days = min(end - closed, WINDOW_DAYS) if closed > NO_DAY else 0
            _forget_silences(window, use_mask, broken, end, open_days, states[row])
        _latest(codes, ZERO if is_level else ZERO + 1, latest[row])
        if not is_level and closed > NO_DAY:
            _hide_partial(codes, min(end - closed, WINDOW_DAYS))
        _average(codes, scratch, sequences[row], means[row])


@kernel
def _fill_gaps(
    stored: NDArray[np.uint64],
    moved: int,  # days from the newest record to the end
    first_day: int,  # counted from the end. Before it, the line was not this subscriber's
    gaps: NDArray[np.uint64],
    window: NDArray[np.uint64],
) -> None:
    """Each absent day becomes zero or null."""
    stored = stored[min(moved, WINDOW_DAYS) :]
    for position in range(WINDOW_DAYS):
        window[position] = gaps[position]
    for position in range(len(stored)):
        day = stored[position]
        window[position] = window[position] if day == ABSENT else day
    for position in range(min(first_day + WINDOW_DAYS - 1, WINDOW_DAYS)):
        window[position] = _NULL_DAY


@kernel
def _carry_forward(stored: NDArray[np.uint64], moved: int, window: NDArray[np.uint64]) -> None:
    """A level without a record is unchanged, where a total would be zero."""
    codes = window.view(np.uint16)
    for field in range(4):
        level = np.uint16(NULL)
        for position in range(WINDOW_DAYS):
            code, place = codes[4 * position + field], position + moved
            if place < WINDOW_DAYS and stored[place] != ABSENT:
                level = code if code >= ZERO else level
            elif code == ZERO:
                codes[4 * position + field] = level


@kernel
def _hide_broken(broken: NDArray[np.int32], end: int, window: NDArray[np.uint64]) -> None:
    """`broken` has rows of day and field."""
    codes = window.view(np.uint16)
    for at in range(len(broken)):
        position = WINDOW_DAYS - 1 - (end - broken[at, 0])
        if position >= 0:
            codes[4 * position + broken[at, 1]] = NULL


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
def _forget_silences(
    window: NDArray[np.uint64],
    use_mask: np.uint64,
    broken: NDArray[np.int32],
    end: int,
    open_days: int,
    states: NDArray[np.int8],
) -> None:
    """A day that is open, or on which every field of use is hidden, shows no silence."""
    for position in range(WINDOW_DAYS - open_days, WINDOW_DAYS):
        states[position] = UNKNOWN if states[position] == SILENT else states[position]
    for at in range(len(broken)):
        position = WINDOW_DAYS - 1 - (end - broken[at, 0])
        if position >= 0 and not window[position] & use_mask & ~_NULL_DAY:
            states[position] = UNKNOWN if states[position] == SILENT else states[position]


@kernel
def _classify(window: NDArray[np.uint64], use_mask: np.uint64, states: NDArray[np.int8]) -> None:
    """A record that gives any total, and none of use above zero, is a silent day."""
    for position in range(WINDOW_DAYS):
        day = window[position]
        use, largest = day & use_mask, np.uint16(0)
        for field in range(4):
            largest = max(largest, np.uint16(use >> np.uint64(16 * field)))
        states[position] = ACTIVE if largest > ZERO else SILENT if day & ~_NULL_DAY else UNKNOWN


@kernel
def _latest(codes: NDArray[np.uint16], least: int, latest: NDArray[np.float32]) -> None:
    for field in range(4):
        at = 4 * (WINDOW_DAYS - 1) + field
        while at >= 0 and codes[at] < least:
            at -= 4
        latest[field] = _total(codes[at]) if at >= 0 else np.nan


@kernel
def _average(
    codes: NDArray[np.uint16],
    scratch: NDArray[np.float32],
    steps: NDArray[np.float32],
    means: NDArray[np.float32],
) -> None:
    """All four fields at once: they lie side by side, so the day after is four further on."""
    totals, known, step_totals, step_known = scratch[0], scratch[1], scratch[2], scratch[3]
    for at in range(4 * WINDOW_DAYS):
        totals[at], known[at] = _total(codes[at]), codes[at] >= ZERO
    # From every day on, though only each step's first is read: that is quicker than picking.
    for at in range(4 * (WINDOW_DAYS - STEP_DAYS + 1)):
        total, count = totals[at], known[at]
        for day in range(1, STEP_DAYS):
            total, count = total + totals[at + 4 * day], count + known[at + 4 * day]
        step_totals[at], step_known[at] = total, count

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
            at = 4 * STEP_DAYS * step + field
            steps[step, field] = (step_totals[at] / step_known[at] - low) * scale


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
