"""Counts single records once each, and hands the merge each day's running totals.

A sum is not idempotent, and the commit relies on that. So a profile remembers, for recent days,
which records it has counted.
"""

import math
from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.batch import Profiles
from retainer.profiles.changes import Counting, Records, Usage
from retainer.profiles.codes import ABSENT, TOTALS, encode
from retainer.profiles.details import KEY_BYTES, UNKNOWN_AMOUNT, CountedDay, Reading, RecordMemory
from retainer.profiles.sessions import Totals, session_days, with_reading
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.events import MAX_NUMBER
from retainer.schemas.feeds import Feed

MAX_DAILY_RECORDS = 100_000  # of one subscriber and feed

_MOST = int(MAX_NUMBER) * 1000
_DAY_BITS = 20


class RecordOutcome(IntEnum):
    COUNTED = 0
    REPEATED = 1
    ERASED = 2
    TOO_LATE = 3  # its day has totals, and no memory of which records are in them
    TOO_MANY = 4


class Counted(NamedTuple):
    records: Records
    outcomes: NDArray[np.uint8]
    totals: Usage
    lowers: NDArray[np.bool_]  # these totals replace higher ones


def count_records(
    profiles: Profiles, feed: Feed, records: Records, closed_day: int, counting: Counting
) -> Counted:
    if feed in counting.summed_before:
        records = _needed(profiles, feed, records, counting.summed_before[feed])
    counter = _Counter(profiles, feed, closed_day, counting)
    outcomes = np.empty(len(records.row), np.uint8)
    by_day, keys, amounts = defaultdict(list), records.key.tolist(), records.amounts.tolist()
    erased_through = profiles.fixed["erased_through"].tolist()
    places = zip(
        records.row.tolist(), records.day.tolist(), records.reading_ms.tolist(), strict=True
    )
    for at, (row, day, reading_ms) in enumerate(places):
        if day <= erased_through[row]:
            outcomes[at] = RecordOutcome.ERASED
        elif reading_ms:
            reading = Reading(day, reading_ms, amounts[at])
            outcomes[at] = counter.add_reading(row, keys[at], reading, erased_through[row])
        else:
            by_day[row, day].append(at)
    for (row, day), own in by_day.items():
        outcomes[own] = counter.add_records(row, day, [(keys[at], amounts[at]) for at in own])
    return Counted(records, outcomes, *counter.changed_totals())


def is_remembered(profiles: Profiles, feed: Feed, events: Usage | Records) -> NDArray[np.bool_]:
    """Whether each one's day is counted record by record."""
    remembered = [
        row << _DAY_BITS | day
        for row in np.flatnonzero(profiles.details.has("records")).tolist()
        for day in profiles.details[row].records.get(feed.key, RecordMemory()).days
    ]
    return np.isin(events.row.astype(np.int64) << _DAY_BITS | events.day, remembered)


def _needed(profiles: Profiles, feed: Feed, records: Records, first_day: int) -> Records:
    """Of a history: recent days, days that are remembered, and all of the sessions on those."""
    needed = (records.day >= first_day) | is_remembered(profiles, feed, records)
    if (is_reading := records.reading_ms > 0).any():
        sessions = records.row.astype(np.int64) << 8 * KEY_BYTES | records.key.astype(np.int64)
        needed |= is_reading & np.isin(sessions, sessions[needed & is_reading])
    return records.where(needed)


class _Counter:
    def __init__(self, profiles: Profiles, feed: Feed, closed_day: int, counting: Counting) -> None:
        self._profiles, self._feed, self._zone = profiles, feed, counting.zone
        self._windows = [profiles.windows[key] for key in feed.windows]
        self._closed_day, self._first_open = closed_day, closed_day - counting.late_days
        self._summed_before = counting.summed_before.get(feed, NO_DAY)
        self._changes: dict[tuple[int, int], tuple[Totals, Totals]] = {}  # before, and now

    def add_records(
        self, row: int, day: int, records: list[tuple[int, list[int]]]
    ) -> list[RecordOutcome]:
        if (counted := self._open(row, day)) is None:
            return [RecordOutcome.TOO_LATE] * len(records)
        stored, outcomes, new = counted.keys, [], []
        known = {stored[at : at + KEY_BYTES] for at in range(0, len(stored), KEY_BYTES)}
        for number, amounts in records:
            if (key := number.to_bytes(KEY_BYTES)) in known:
                outcomes.append(RecordOutcome.REPEATED)
            elif len(known) >= MAX_DAILY_RECORDS:
                outcomes.append(RecordOutcome.TOO_MANY)
            else:
                known.add(key)
                new.append(amounts)
                outcomes.append(RecordOutcome.COUNTED)
        if new:
            counted.keys = b"".join(sorted(known))
            self._add(row, day, counted, list(map(_sum, zip(*new, strict=True))))
        return outcomes

    def add_reading(self, row: int, key: int, new: Reading, erased_through: int) -> RecordOutcome:
        if new.day >= self._summed_before and self._open(row, new.day) is None:
            return RecordOutcome.TOO_LATE
        sessions = self._memory(row).sessions
        before = sessions.get(key, [])
        if not before and len(sessions) >= MAX_DAILY_RECORDS:
            return RecordOutcome.TOO_MANY
        if (after := with_reading(before, new)) == before:
            return RecordOutcome.REPEATED
        sessions[key] = after
        old, now = (session_days(readings, self._feed, self._zone) for readings in (before, after))
        nothing: Totals = [None] * len(self._feed.fields)
        for day in old.keys() | now.keys():
            was, share = old.get(day, nothing), now.get(day, nothing)
            if day > erased_through and was != share:
                self._share(row, day, list(map(_difference, share, was)))
        return RecordOutcome.COUNTED

    def changed_totals(self) -> tuple[Usage, NDArray[np.bool_]]:
        shape = len(self._changes), 2, len(self._feed.fields)
        both = (np.array(list(self._changes.values()), float).reshape(shape) / 1000).astype("f4")
        rows, days = np.array(list(self._changes), np.int32).reshape(-1, 2).T.copy()
        before, now = both[:, 0], both[:, 1].copy()
        # A late reading moves some of a session to an earlier day. Totals from elsewhere stay.
        fell = np.flatnonzero((now < before).any(axis=1))
        lowered = np.full((len(fell), shape[2]), np.nan, np.float32)
        for place, at in enumerate(fell):
            ours = TOTALS[encode(before[at])] == self._stored(rows[at], days[at])
            lowered[place, ours] = now[at, ours]
        totals = Usage.joined(
            [Usage.of(rows[fell], days[fell], lowered), Usage.of(rows, days, now)]
        )
        return totals, np.arange(len(totals.row)) < len(fell)

    def _memory(self, row: int) -> RecordMemory:
        memories = self._profiles.details[row].records
        return memories.get(self._feed.key) or memories.setdefault(self._feed.key, RecordMemory())

    def _open(self, row: int, day: int) -> CountedDay | None:
        """A day without any record yet can be begun however late it is."""
        memory = self._memory(row)
        if (counted := memory.days.get(day)) is None:
            is_recent = day >= self._first_open and day > memory.forgotten_through
            if day < self._summed_before or (not is_recent and self._place(row, day) is not None):
                return None
            counted = memory.days[day] = CountedDay(b"", [None] * len(self._feed.fields))
        return counted

    def _share(self, row: int, day: int, amounts: Totals) -> None:
        if counted := self._open(row, day):
            self._add(row, day, counted, amounts)
        elif day >= self._summed_before:  # a long session adds to the stored, rounded totals
            stored = (
                None if math.isnan(x) else round(1000 * x) for x in self._stored(row, day).tolist()
            )
            _, totals = self._changes.get((row, day), (None, list(stored)))
            self._add(row, day, CountedDay(b"", totals), amounts)

    def _add(self, row: int, day: int, counted: CountedDay, amounts: Totals) -> None:
        held = (counted.totals + [None] * len(amounts))[: len(amounts)]  # fields may be added
        totals = [
            total if amount is None else min(max((total or 0) + amount, 0), _MOST)
            for total, amount in zip(held, amounts, strict=True)
        ]
        self._changes[row, day] = self._changes.get((row, day), (held,))[0], totals
        counted.totals = totals + counted.totals[len(amounts) :]
        counted.late_by = max(self._closed_day - day, counted.late_by)

    def _place(self, row: int, day: int) -> int | None:
        """Of that day's record in the windows, if there is one."""
        newest, days = self._windows[0]
        place = WINDOW_DAYS - 1 - (int(newest[row]) - day)
        return place if 0 <= place < WINDOW_DAYS and days[row, place] != ABSENT else None

    def _stored(self, row: int, day: int) -> NDArray[np.float32]:
        if (place := self._place(row, day)) is None:
            return np.full(len(self._feed.fields), np.nan, np.float32)
        codes = np.concatenate([window.codes[row, place] for window in self._windows])
        return np.asarray(TOTALS[codes[: len(self._feed.fields)]])


def _sum(amounts: tuple[int, ...]) -> int | None:
    unknown = amounts.count(UNKNOWN_AMOUNT)
    return None if unknown == len(amounts) else sum(amounts) - unknown * UNKNOWN_AMOUNT


def _difference(now: int | None, before: int | None) -> int | None:
    return None if now is before is None else (now or 0) - (before or 0)
