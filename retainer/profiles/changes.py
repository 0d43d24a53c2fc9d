"""Valid events as arrays, ready to merge. Kafka messages and history files both become these."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from types import MappingProxyType
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.consent import Consent, Statement, opt_out_ms
from retainer.profiles.details import Handset
from retainer.schemas.attributes import AttributeValue
from retainer.schemas.days import NO_DAY
from retainer.schemas.events import FileOrigin
from retainer.schemas.feeds import Feed
from retainer.schemas.values import Moment


class Usage(NamedTuple):
    """The daily totals of one feed, an event a row."""

    row: NDArray[np.int32]  # whose they are: an index into `Changes.ids`
    day: NDArray[np.int32]
    totals: NDArray[np.float32]  # [n, field]; NaN is a null field
    correction: NDArray[np.bool_]
    timestamp_ms: NDArray[np.int64]  # 0 for files, which never undo a correction

    @classmethod
    def of(
        cls, row: NDArray[np.int32], day: NDArray[np.int32], totals: NDArray[np.float32]
    ) -> "Usage":
        """Plain totals, as files hold them."""
        return cls(row, day, totals, np.zeros(len(row), bool), np.zeros(len(row), np.int64))

    @classmethod
    def sent(
        cls,
        row: NDArray[np.int32],
        day: NDArray[np.int32],
        totals: NDArray[np.float32],
        correction: NDArray[np.bool_],
        from_file: NDArray[np.bool_],
        timestamp_ms: NDArray[np.int64],
    ) -> "Usage":
        return cls(row, day, totals, correction, np.where(from_file & ~correction, 0, timestamp_ms))

    def where(self, keep: NDArray[np.bool_]) -> "Usage":
        rows = np.flatnonzero(keep)  # taking these is several times as fast as masking
        return Usage._make(column.take(rows, axis=0) for column in self)

    @classmethod
    def joined(cls, parts: Iterable["Usage"]) -> "Usage":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


class Records(NamedTuple):
    """Single records of one feed."""

    row: NDArray[np.int32]
    day: NDArray[np.int32]
    key: NDArray[np.uint64]  # what tells a record, or a session, from the others of its line
    amounts: NDArray[np.int64]  # [n, field] in thousandths, or UNKNOWN_AMOUNT
    reading_ms: NDArray[np.int64]  # when a session's counters were read; 0 for any other record
    origin: NDArray[np.object_]  # the message that it came in, if any

    def where(self, keep: NDArray[np.bool_]) -> "Records":
        return Records._make(column[keep] for column in self)

    @classmethod
    def joined(cls, parts: Iterable["Records"]) -> "Records":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


class Counting(NamedTuple):
    """How `Records` are to be counted."""

    zone: tzinfo = UTC
    late_days: int = 0
    # Before these days a history's sums will do, and its records need not be remembered.
    summed_before: Mapping[Feed, int] = MappingProxyType({})


class AttributeUpdate(NamedTuple):
    row: int
    day: int
    timestamp_ms: int  # when it was sent; 0 in a backfill
    values: dict[str, AttributeValue]
    time_ms: int | None = None  # if its `date` has a time of day
    file: FileOrigin | None = None
    undated: bool = False

    @property
    def stamp(self) -> tuple[int, int, int]:
        """As `Dated.stamp`."""
        if self.time_ms is None:
            return self.day, self.timestamp_ms, 0
        return self.day, self.time_ms, self.timestamp_ms


class ConsentUpdate(NamedTuple):
    row: int
    day: int  # NO_DAY if it holds on every day of a history
    statement: Statement
    at_ms: int = 0

    @classmethod
    def restoring(cls, row: int, consent: Consent) -> list["ConsentUpdate"]:
        return [
            cls(row, NO_DAY, "opt_out", consent.opted_out_ms),
            cls(row, NO_DAY, "opt_in", consent.opted_in_ms),
        ]


class Sighting(NamedTuple):
    row: int
    handset: Handset  # first and last seen on the day of the sighting


class Erased(NamedTuple):
    row: int
    day: int


_Columns = TypeVar("_Columns", Usage, Records)
_Event = TypeVar("_Event", AttributeUpdate, Sighting, Erased, ConsentUpdate)


@dataclass
class Changes:
    ids: list[str]  # each subscriber once
    usage: dict[Feed, Usage] = field(default_factory=dict)
    attributes: list[AttributeUpdate] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    erasures: list[Erased] = field(default_factory=list)
    consents: list[ConsentUpdate] = field(default_factory=list)
    records: dict[Feed, Records] = field(default_factory=dict)
    counting: Counting = field(default_factory=Counting)
    # A history's `records` as totals, for the days on which they are not counted one by one.
    sums: dict[Feed, Usage] = field(default_factory=dict)

    def between(self, first_day: int, last_day: int) -> "Changes":
        """The events dated in that span, for the same ids in the same order."""

        def dated(by_feed: dict[Feed, _Columns]) -> dict[Feed, _Columns]:
            return {
                f: e.where((e.day >= first_day) & (e.day <= last_day)) for f, e in by_feed.items()
            }

        return Changes(
            self.ids,
            dated(self.usage),
            [update for update in self.attributes if first_day <= update.day <= last_day],
            [seen for seen in self.sightings if first_day <= seen.handset.first_seen <= last_day],
            [erased for erased in self.erasures if first_day <= erased.day <= last_day],
            [stated for stated in self.consents if first_day <= stated.day <= last_day],
            dated(self.records),
            self.counting,
            dated(self.sums),
        )

    def only(self, keep: NDArray[np.bool_]) -> "Changes":
        """The events of those subscribers, numbered afresh."""
        new_rows = (np.cumsum(keep) - 1).astype(np.int32)

        def theirs(by_feed: dict[Feed, _Columns]) -> dict[Feed, _Columns]:
            own = {feed: events.where(keep[events.row]) for feed, events in by_feed.items()}
            return {feed: events._replace(row=new_rows[events.row]) for feed, events in own.items()}

        def kept(events: list[_Event]) -> list[_Event]:
            return [e._replace(row=int(new_rows[e.row])) for e in events if keep[e.row]]

        return Changes(
            [self.ids[row] for row in np.flatnonzero(keep)],
            theirs(self.usage),
            kept(self.attributes),
            kept(self.sightings),
            kept(self.erasures),
            kept(self.consents),
            theirs(self.records),
            self.counting,
            theirs(self.sums),
        )

    def split(self, subscribers: int) -> Iterator["Changes"]:
        """In parts of that many subscribers, each with all of its events."""
        parts = np.arange(len(self.ids)) // subscribers
        return (self.only(parts == part) for part in np.unique(parts))


def consent_updates(
    row: int,
    dated: Moment | None,
    opted_out: AttributeValue,
    opted_in_ms: int | None,
    now_ms: int,
    zone: tzinfo,
    sent_ms: int | None = None,
) -> Iterator[ConsentUpdate]:
    """What one row or message of `subscribers` says. `sent_ms` is its timestamp, if believable."""
    day = dated.day if dated else NO_DAY
    if opted_in_ms is not None:
        yield ConsentUpdate(row, day, "opt_in", opted_in_ms)
    if opted_out is False:
        yield ConsentUpdate(row, day, "denial")
    elif opted_out and dated:
        yield ConsentUpdate(row, day, "opt_out", opt_out_ms(dated, now_ms, zone))
    elif opted_out:
        yield ConsentUpdate(row, day, "undated_opt_out", sent_ms or now_ms)
