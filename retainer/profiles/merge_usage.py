"""Merges daily totals into the rolling windows."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.batch import Profiles
from retainer.profiles.changes import Usage
from retainer.profiles.codes import ABSENT, NULL, ZERO, encode
from retainer.profiles.kernels import kernel
from retainer.profiles.windows import window_totals
from retainer.schemas.days import WINDOW_DAYS
from retainer.schemas.feeds import WINDOW_FIELDS, Feed


class Outcome(IntEnum):
    """What became of one usage event."""

    FILLED = 0  # the first record of that day
    UPDATED = 1
    REPEATED = 2
    LOWER = 3  # below the stored total, and not a correction
    TOO_OLD = 4
    ERASED = 5


class MergedUsage(NamedTuple):
    """By event: its `Outcome`, and its day's four codes, as one word, before and after it."""

    outcomes: NDArray[np.uint8]
    before: NDArray[np.uint64]
    after: NDArray[np.uint64]


def merge_usage(
    profiles: Profiles,
    feed: Feed,
    usage: Usage,
    closed_day: int,
    changed: NDArray[np.bool_],
    lowers: NDArray[np.bool_] | None = None,
) -> dict[int, MergedUsage]:
    """By the key of each of the feed's windows. Marks the profiles that have `changed`."""
    count, by_window = len(usage.row), {}
    for key, fields in feed.windows.items():
        merged = MergedUsage(np.empty(count, np.uint8), *np.zeros((2, count), np.uint64))
        own = usage._replace(totals=window_totals(usage.totals, fields))
        _merge(
            *profiles.windows[key],
            profiles.fixed["erased_through"].copy(),
            closed_day,
            feed.is_level,
            usage.row,
            usage.day,
            encode(_without_corrected_totals(profiles, key, own)),
            usage.correction if lowers is None else lowers,
            merged.outcomes,
            merged.before,
            merged.after,
            changed,
        )
        by_window[key] = merged
    return by_window


def _without_corrected_totals(profiles: Profiles, key: int, usage: Usage) -> NDArray[np.float32]:
    """Blanks each total that was sent before a correction of it, and notes new corrections."""
    affected = profiles.details.has("corrections")
    affected[usage.row[usage.correction]] = True
    if not affected.any():
        return usage.totals
    totals = usage.totals.copy()
    already_made = {row: set(profiles.details[row].corrections) for row in np.flatnonzero(affected)}
    for event in np.flatnonzero(affected[usage.row]):
        row, day, sent_ms = usage.row[event], int(usage.day[event]), int(usage.timestamp_ms[event])
        details = profiles.details[row]
        corrected_ms = {correction[:3]: correction[3] for correction in details.corrections}
        for field in np.flatnonzero(~np.isnan(totals[event])).tolist():
            replayed = usage.correction[event] and (key, day, field, sent_ms) in already_made[row]
            if replayed or sent_ms < corrected_ms.get((key, day, field), sent_ms):
                totals[event, field] = np.nan
            elif usage.correction[event]:
                corrected_ms[key, day, field] = sent_ms
        expired = profiles.windows[key].newest[row] - WINDOW_DAYS
        details.corrections = sorted(
            (*at, ms) for at, ms in corrected_ms.items() if at[0] != key or at[1] > expired
        )
    return totals


@kernel
def _merge(
    newest: NDArray[np.int32],
    words: NDArray[np.uint64],
    erased_through: NDArray[np.int32],
    closed_day: int,
    keeps_lowest: bool,
    rows: NDArray[np.int32],
    days: NDArray[np.int32],
    codes: NDArray[np.uint16],
    corrections: NDArray[np.bool_],
    outcomes: NDArray[np.uint8],
    before: NDArray[np.uint64],
    after: NDArray[np.uint64],
    changed: NDArray[np.bool_],
) -> None:
    # Each window moves once, to its newest day, so that a backfill does not move it 180 times.
    target = newest.copy()
    for event in range(len(rows)):
        row, day = rows[event], days[event]
        if day > max(target[row], erased_through[row], closed_day - WINDOW_DAYS):
            target[row] = day
    for row in range(len(newest)):
        if target[row] > newest[row]:
            _advance(words[row], target[row] - newest[row])
            newest[row] = target[row]

    stored_codes = words.view(np.uint16)
    for event in range(len(rows)):
        row, day = rows[event], days[event]
        if day <= erased_through[row]:
            outcomes[event] = Outcome.ERASED
        elif day <= max(newest[row], closed_day) - WINDOW_DAYS:
            outcomes[event] = Outcome.TOO_OLD
        else:
            word = WINDOW_DAYS - 1 - (newest[row] - day)
            stored, before[event] = stored_codes[row, WINDOW_FIELDS * word :], words[row, word]
            outcome = Outcome.FILLED if stored[0] == ABSENT else Outcome.REPEATED
            for field in range(WINDOW_FIELDS):
                code = codes[event, field]
                is_lower, wins = ZERO <= code < stored[field], code > stored[field]
                if keeps_lowest and stored[field] >= ZERO:
                    wins = is_lower
                if wins or (corrections[event] and code > NULL):
                    stored[field] = code
                    changed[row] = True
                    if outcome == Outcome.REPEATED:
                        outcome = Outcome.UPDATED
                elif is_lower:
                    outcome = Outcome.LOWER
            outcomes[event], after[event] = outcome, words[row, word]


@kernel
def _advance(window: NDArray[np.uint64], days: int) -> None:
    kept = max(WINDOW_DAYS - days, 0)
    for position in range(kept):
        window[position] = window[position + days]
    window[kept:] = ABSENT
