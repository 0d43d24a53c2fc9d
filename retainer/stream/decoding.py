"""Turns fetched records into changes and dead letters. Pure: the day is an argument."""

import datetime
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
from msgspec import UNSET

from retainer.profiles.changes import AttributeUpdate, Changes, Erased, Sighting, Usage
from retainer.profiles.details import Handset
from retainer.schemas.attributes import AttributeValue
from retainer.schemas.days import day_at, to_date, to_day
from retainer.schemas.events import (
    EARLIEST_DATE,
    FEEDS,
    MAX_MESSAGE_BYTES,
    USAGE_FIELDS,
    Feed,
)
from retainer.schemas.messages import input_types
from retainer.schemas.outputs import DeadLetter, DeadLetterKind
from retainer.schemas.servers import Topic
from retainer.schemas.settings import Settings

_NOT_A_NUMBER = re.compile(rb'"([^"]{1,64})"\s*:\s*(NaN|-?Infinity)')
_TOTALS: dict[str, Any] = {feed: attrgetter(*names) for feed, names in USAGE_FIELDS.items()}
_NO_TOTALS = (None,) * 4
_MAX_REASON_CHARS = 300
_MAX_KEPT_BYTES = 700_000  # as base64, this fits a topic of default size


class Record(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int  # ms
    key: bytes | None
    value: bytes | None


@dataclass
class Decoded:
    changes: Changes
    dead_letters: list[DeadLetter] = field(default_factory=list)


class _Valid(NamedTuple):
    events: list[Any]
    timestamps_ms: list[int]


class _RejectedError(Exception):
    def __init__(self, kind: DeadLetterKind, reason: str) -> None:
        self.kind, self.reason = kind, reason[:_MAX_REASON_CHARS]


class Decoder:
    def __init__(self, settings: Settings) -> None:
        types = input_types(settings)
        self._sources = {settings.kafka.topic(source): source for source in types}
        self._decoders = {source: msgspec.json.Decoder(kind) for source, kind in types.items()}
        self._attributes = settings.attributes
        self._zone = settings.time_zone

    def decode(self, fetched: Iterable[Sequence[Record]], today: int) -> Decoded:
        """`fetched` holds lists of records, each from one topic."""
        valid = {source: _Valid([], []) for source in self._decoders}
        dead_letters = []
        tomorrow = to_date(today + 1)

        waiting = deque(filter(None, fetched))
        while waiting:
            records = waiting.popleft()
            source = self._sources[records[0].topic]
            try:
                values = [record.value for record in records]
                events = _parsed(values, self._decoders[source].decode, source, tomorrow)
            except _RejectedError as rejected:
                if len(records) == 1:
                    dead_letters.append(_dead_letter(records[0], rejected))
                else:
                    waiting.extendleft([record] for record in reversed(records))
            else:
                valid[source].events.extend(events)
                valid[source].timestamps_ms.extend([record.timestamp for record in records])
        return Decoded(self._changes(valid, today), dead_letters)

    def _changes(self, valid: dict[Topic, _Valid], today: int) -> Changes:
        rows: dict[str, int] = {}

        def row(event: Any) -> int:
            return rows.setdefault(event.subscriber_id, len(rows))

        calls, data = (_usage(feed, valid[feed], rows) for feed in FEEDS)
        attributes = [
            AttributeUpdate(row(event), self._day(event, at_ms, today), at_ms, self._values(event))
            for event, at_ms in zip(*valid["subscribers"], strict=True)
        ]
        sightings = [Sighting(row(event), _handset(event)) for event in valid["handsets"].events]
        erasures = [Erased(row(event), to_day(event.date)) for event in valid["erasures"].events]
        return Changes(list(rows), (calls, data), attributes, sightings, erasures)

    def _day(self, event: Any, timestamp_ms: int, today: int) -> int:
        if event.date is not None:
            return to_day(event.date)
        # A producer's wrong clock must not date a value so late that nothing can replace it.
        believable = 0 <= timestamp_ms < (today + 2) * 86_400_000
        return day_at(timestamp_ms / 1000, self._zone) if believable else today

    def _values(self, event: Any) -> dict[str, AttributeValue]:
        given = ((name, getattr(event, name)) for name in self._attributes)
        return {name: _stored(value) for name, value in given if value is not UNSET}


def _parsed(values: list[Any], parse: Any, source: Topic, tomorrow: datetime.date) -> list[Any]:
    """Checks many at once. The reason is exact where there is only one."""
    if None in values:
        raise _RejectedError("tombstone", "It has no value. To forget a subscriber, use `erase`.")
    if (size := max(map(len, values))) > MAX_MESSAGE_BYTES:
        reason = f"It is {size:,} bytes long, and the limit is {MAX_MESSAGE_BYTES:,}"
        raise _RejectedError("oversized", reason)
    try:
        events = list(map(parse, values))
    except msgspec.ValidationError as error:
        raise _RejectedError("invalid", str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if found := _NOT_A_NUMBER.search(values[0]):
            name, spelling = (part.decode(errors="replace") for part in found.groups())
            raise _RejectedError("invalid", f"{spelling} is not finite - at `$.{name}`") from None
        raise _RejectedError("malformed", f"Not JSON in UTF-8: {error}") from None
    for date in {event.date for event in events} - {None}:
        if not EARLIEST_DATE <= date <= tomorrow:
            when = "after tomorrow" if date > tomorrow else f"before {EARLIEST_DATE}"
            raise _RejectedError("bad_date", f"The date {date} is {when}")
    if any(map(str.isspace, [event.subscriber_id for event in events])):
        raise _RejectedError("invalid", "The subscriber_id is blank")
    if source in _TOTALS and _NO_TOTALS in map(_TOTALS[source], events):
        names = ", ".join(events[0].__struct_encode_fields__[2:6])
        raise _RejectedError("invalid", f"It has none of {names}")
    return events


def _usage(feed: Feed, valid: _Valid, rows: dict[str, int]) -> Usage:
    events, dates = valid.events, [event.date for event in valid.events]
    days = {date: to_day(date) for date in set(dates)}
    totals = [list(map(attrgetter(name), events)) for name in USAGE_FIELDS[feed]]
    return Usage(
        np.array([rows.setdefault(event.subscriber_id, len(rows)) for event in events], np.int32),
        np.fromiter(map(days.__getitem__, dates), np.int32, len(dates)),
        np.array(totals, float).T.astype(np.float32, order="C"),
        np.array([event.correction for event in events], bool),
        np.array(valid.timestamps_ms, np.int64),
    )


def _handset(event: Any) -> Handset:
    day = to_day(event.date)
    return Handset(
        event.brand, event.model, day, day, event.network, event.price, event.screen_inches
    )


def _stored(value: AttributeValue | datetime.date) -> AttributeValue:
    if isinstance(value, datetime.date):
        return to_day(value)
    return str(value) if type(value) is int else value  # only a category decodes to an int


def _dead_letter(record: Record, rejected: _RejectedError) -> DeadLetter:
    letter = DeadLetter(
        record.topic, record.partition, record.offset, record.timestamp,
        rejected.kind, rejected.reason, record.key, record.value, truncated=False,
    )  # fmt: skip
    return letter.cut_to(_MAX_KEPT_BYTES)
