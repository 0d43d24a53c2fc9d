"""Turns fetched records into changes and dead letters. Pure: the time is an argument."""

import datetime
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from retainer.kafka.message_types import input_types
from retainer.kafka.rejections import RejectedError, check_date, check_size
from retainer.kafka.subscriber_messages import SubscriberReader
from retainer.kafka.timestamps import believable_timestamps, is_believable
from retainer.profiles.changes import (
    AttributeUpdate,
    Changes,
    Erased,
    Sighting,
    Usage,
    consent_updates,
)
from retainer.profiles.details import Handset
from retainer.schemas.days import day_at, to_date, to_day
from retainer.schemas.feeds import Feed
from retainer.schemas.ids import BadIdError, canonical_ids
from retainer.schemas.outputs import DeadLetter
from retainer.settings.root import Settings

_NOT_A_NUMBER = re.compile(rb'"([^"]{1,64})"\s*:\s*(NaN|-?Infinity)')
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
    ids: list[str]
    timestamps_ms: list[int]


class Decoder:
    def __init__(self, settings: Settings) -> None:
        types = input_types(settings)
        self._sources = {settings.kafka.topic(source): source for source in types}
        del types["subscribers"]
        self._decoders = {source: msgspec.json.Decoder(kind) for source, kind in types.items()}
        self._feeds = {feed.name: feed for feed in settings.all_feeds}
        self._subscribers = SubscriberReader(settings)
        self._zone, self._country = settings.time_zone, settings.country

    def decode(self, fetched: Iterable[Sequence[Record]], now_ms: int) -> Decoded:
        """`fetched` holds lists of records, each in order and from one partition."""
        decoded, rows = Decoded(Changes([])), _Rows()
        valid = {source: _Valid([], [], []) for source in self._decoders}
        tomorrow = to_date(day_at(now_ms / 1000, self._zone) + 1)
        for records in filter(None, fetched):
            source = self._sources[records[0].topic]
            timestamps_ms = believable_timestamps([r.timestamp for r in records], now_ms)
            if source == "subscribers":
                for record, sent_ms in zip(records, timestamps_ms, strict=True):
                    self._add_subscriber(decoded, rows, record, sent_ms, now_ms)
            else:
                self._add_valid(decoded, valid[source], records, timestamps_ms, tomorrow)

        changes, handsets, erasures = decoded.changes, valid["handsets"], valid["erasures"]
        for name, feed in self._feeds.items():
            if valid[name].events:
                changes.usage[feed] = _usage(feed, valid[name], rows)
        for event, name in zip(handsets.events, handsets.ids, strict=True):
            changes.sightings.append(Sighting(rows[name], _handset(event)))
        for event, name in zip(erasures.events, erasures.ids, strict=True):
            changes.erasures.append(Erased(rows[name], to_day(event.date)))
        changes.ids = list(rows)
        return decoded

    def _add_valid(
        self,
        decoded: Decoded,
        valid: _Valid,
        all_records: Sequence[Record],
        all_timestamps_ms: list[int],
        tomorrow: datetime.date,
    ) -> None:
        """Checks them all at once, and one by one only if that fails."""
        source = self._sources[all_records[0].topic]
        waiting = deque([(all_records, all_timestamps_ms)])
        while waiting:
            records, timestamps_ms = waiting.popleft()
            try:
                events, ids = self._parsed([record.value for record in records], source, tomorrow)
            except RejectedError as rejected:
                if len(records) == 1:
                    decoded.dead_letters.append(_dead_letter(records[0], rejected))
                else:
                    waiting += (([r], [ms]) for r, ms in zip(records, timestamps_ms, strict=True))
            else:
                valid.events.extend(events)
                valid.ids.extend(ids)
                valid.timestamps_ms.extend(timestamps_ms)

    def _add_subscriber(
        self, decoded: Decoded, rows: "_Rows", record: Record, sent_ms: int, now_ms: int
    ) -> None:
        try:
            message = self._subscribers.read(record.value, now_ms)
        except RejectedError as rejected:
            decoded.dead_letters.append(_dead_letter(record, rejected))
            return
        if message.rejected:
            decoded.dead_letters.append(_dead_letter(record, message.rejected))
        if not (message.values or message.opted_out):
            return
        row, dated, file = rows[message.subscriber_id], message.dated, message.file
        if message.values:
            undated_day = (file and file.usage_ends) or day_at(sent_ms / 1000, self._zone)
            day, time_ms = dated or (undated_day, None)
            decoded.changes.attributes.append(
                AttributeUpdate(row, day, sent_ms, message.values, time_ms, file, dated is None)
            )
        own_ms = record.timestamp if is_believable(record.timestamp, now_ms) else None
        decoded.changes.consents += consent_updates(
            row, dated, message.opted_out, message.opted_in_ms, now_ms, self._zone, own_ms
        )

    def _parsed(
        self, values: list[Any], source: str, tomorrow: datetime.date
    ) -> tuple[list[Any], list[str]]:
        """The events and their ids. A rejection's reason is exact where there is only one."""
        if None in values:
            raise RejectedError.tombstone()
        check_size(max(map(len, values)))
        try:
            events = list(map(self._decoders[source].decode, values))
            ids = canonical_ids([event.subscriber_id for event in events], self._country)
        except BadIdError as error:
            raise RejectedError("invalid", f"The subscriber_id {error}") from None
        except msgspec.ValidationError as error:
            raise RejectedError("invalid", str(error)) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            if found := _NOT_A_NUMBER.search(values[0]):
                name, spelling = (part.decode(errors="replace") for part in found.groups())
                raise RejectedError(
                    "invalid", f"{spelling} is not finite - at `$.{name}`"
                ) from None
            raise RejectedError("malformed", f"Not JSON in UTF-8: {error}") from None
        for date in {event.date for event in events}:
            check_date(date, tomorrow)
        if feed := self._feeds.get(source):
            count = len(feed.fields)
            no_totals: Any = (None,) * count if count > 1 else None  # as attrgetter gives them
            if no_totals in map(attrgetter(*feed.field_names), events):
                names = ", ".join(events[0].__struct_encode_fields__[2 : 2 + count])
                raise RejectedError("invalid", f"It has none of {names}")
        return events, ids


class _Rows(dict[str, int]):
    """Numbers subscribers in the order in which they are asked for."""

    def __missing__(self, subscriber_id: str) -> int:
        return self.setdefault(subscriber_id, len(self))


def _usage(feed: Feed, valid: _Valid, rows: _Rows) -> Usage:
    events, dates = valid.events, [event.date for event in valid.events]
    days = {date: to_day(date) for date in set(dates)}
    totals = [list(map(attrgetter(name), events)) for name in feed.field_names]
    correction = np.array([event.correction for event in events], bool)
    from_file = np.array([event.from_file for event in events], bool)
    return Usage(
        np.array([rows.setdefault(name, len(rows)) for name in valid.ids], np.int32),
        np.fromiter(map(days.__getitem__, dates), np.int32, len(dates)),
        np.array(totals, float).T.astype(np.float32, order="C"),
        correction,
        np.where(from_file & ~correction, 0, np.array(valid.timestamps_ms, np.int64)),
    )


def _handset(event: Any) -> Handset:
    day = to_day(event.date)
    return Handset(
        event.brand, event.model, day, day, event.network, event.price, event.screen_inches
    )


def _dead_letter(record: Record, rejected: RejectedError) -> DeadLetter:
    letter = DeadLetter(
        record.topic, record.partition, record.offset, record.timestamp,
        rejected.kind, rejected.reason, record.key, record.value, truncated=False,
    )  # fmt: skip
    return letter.cut_to(_MAX_KEPT_BYTES)
