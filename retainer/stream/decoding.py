"""Turns fetched records into changes and dead letters. Pure: the day is an argument."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Protocol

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
        valid: dict[Topic, list[tuple[Any, int]]] = {source: [] for source in self._decoders}
        dead_letters = []
        tomorrow = to_date(today + 1)
        for records in filter(None, fetched):
            source = self._sources[records[0].topic]
            parse, keep = self._decoders[source].decode, valid[source].append
            totals = _TOTALS.get(source)
            for record in records:
                try:
                    event = _parsed(record.value, parse, tomorrow)
                    if totals and totals(event) == _NO_TOTALS:
                        names = ", ".join(event.__struct_encode_fields__[2:6])
                        raise _RejectedError("invalid", f"It has none of {names}")
                    keep((event, record.timestamp))
                except _RejectedError as rejected:
                    dead_letters.append(_dead_letter(record, rejected))
        return Decoded(self._changes(valid, today), dead_letters)

    def _changes(self, valid: dict[Topic, list[tuple[Any, int]]], today: int) -> Changes:
        rows: dict[str, int] = {}

        def row(event: Any) -> int:
            return rows.setdefault(event.subscriber_id, len(rows))

        calls, data = (_usage(valid[feed], rows) for feed in FEEDS)
        attributes = [
            AttributeUpdate(row(event), self._day(event, at_ms, today), at_ms, self._values(event))
            for event, at_ms in valid["subscribers"]
        ]
        sightings = [Sighting(row(event), _handset(event)) for event, _ in valid["handsets"]]
        erasures = [Erased(row(event), to_day(event.date)) for event, _ in valid["erasures"]]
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


def _parsed(value: bytes | None, parse: Any, tomorrow: datetime.date) -> Any:
    if value is None:
        raise _RejectedError("tombstone", "It has no value. To forget a subscriber, use `erase`.")
    if len(value) > MAX_MESSAGE_BYTES:
        reason = f"It is {len(value):,} bytes long, and the limit is {MAX_MESSAGE_BYTES:,}"
        raise _RejectedError("oversized", reason)
    try:
        event = parse(value)
    except msgspec.ValidationError as error:
        raise _RejectedError("invalid", str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if found := _NOT_A_NUMBER.search(value):
            name, spelling = (part.decode(errors="replace") for part in found.groups())
            raise _RejectedError("invalid", f"{spelling} is not finite - at `$.{name}`") from None
        raise _RejectedError("malformed", f"Not JSON in UTF-8: {error}") from None
    if event.date is not None and not EARLIEST_DATE <= event.date <= tomorrow:
        when = "after tomorrow" if event.date > tomorrow else f"before {EARLIEST_DATE}"
        raise _RejectedError("bad_date", f"The date {event.date} is {when}")
    if event.subscriber_id.isspace():
        raise _RejectedError("invalid", "The subscriber_id is blank")
    return event


def _usage(events: list[tuple[Any, int]], rows: dict[str, int]) -> Usage:
    fields = [msgspec.structs.astuple(event) for event, _ in events]
    ids, dates, *totals, corrections = zip(*fields, strict=True) if fields else [()] * 7
    days = {date: to_day(date) for date in set(dates)}
    return Usage(
        np.array([rows.setdefault(name, len(rows)) for name in ids], np.int32),
        np.array([days[date] for date in dates], np.int32),
        np.array(totals, np.float32).T,
        np.array(corrections, bool),
        np.array([timestamp for _, timestamp in events], np.int64),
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
