"""The fast path, for messages that are exactly as `retainer schemas` describes them."""

import datetime
import re
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from retainer.kafka.fetched import Decoded, Record
from retainer.kafka.rejections import RejectedError, check_date, check_size
from retainer.profiles.changes import Erased, Sighting, Usage
from retainer.profiles.details import Handset
from retainer.schemas.days import to_day
from retainer.schemas.events import Erasure, event_type
from retainer.schemas.feeds import Feed
from retainer.schemas.ids import BadIdError, canonical_ids
from retainer.schemas.values import plain_name
from retainer.settings.root import Settings

_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `([^`]{1,100})`$")
_MOST_EXTRA_FIELDS = 100


class Events(NamedTuple):
    events: list[Any]
    ids: list[str]
    timestamps_ms: list[int]


class OwnForm:
    """Reads a feed's totals, handsets or erasures."""

    def __init__(self, source: Feed | str, renamed: dict[str, str], settings: Settings) -> None:
        self._source, self._country = source, settings.country
        self._type = Erasure if source == "erasures" else event_type(source, {}, renamed)
        self._extra_fields: list[str] = []
        # An extra field by one of these names means something to the shared rules.
        theirs = [path.partition(".")[0] for path in self._type.__struct_encode_fields__]
        others = (*source.directed, "direction") if isinstance(source, Feed) else ("tac",)
        self._meaningful = set(map(plain_name, (*theirs, *others, "__deleted")))
        strict = self._type if source == "erasures" else self._strict_type()
        self._decode = msgspec.json.Decoder(strict).decode

    def parse(
        self, records: Sequence[Record], tomorrow: datetime.date
    ) -> tuple[list[Any], list[str]]:
        """The events and their ids. Raises `RejectedError` unless every one is in our form."""
        values: list[Any] = [record.value for record in records]
        if None in values:
            raise RejectedError.tombstone()
        check_size(max(map(len, values)))
        try:
            events = self._decoded(values)
            ids = canonical_ids([event.subscriber_id for event in events], self._country)
        except BadIdError as error:
            raise RejectedError("invalid", f"The subscriber_id {error}") from None
        except msgspec.ValidationError as error:
            raise RejectedError("invalid", str(error)) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise RejectedError("malformed", f"Not JSON in UTF-8: {error}") from None
        for date in {event.date for event in events}:
            check_date(date, tomorrow)
        if isinstance(feed := self._source, Feed):
            count = len(feed.fields)
            no_totals: Any = (None,) * count if count > 1 else None  # as attrgetter gives them
            if no_totals in map(attrgetter(*feed.field_names), events):
                raise RejectedError("invalid", "It has no totals")
        elif self._source == "handsets" and not all(map(_is_tidy, events)):
            raise RejectedError("invalid", "Its text has blanks")
        return events, ids

    def add_to(self, decoded: Decoded, valid: Events) -> None:
        changes, rows = decoded.changes, decoded.rows
        if isinstance(self._source, Feed):
            decoded.add_usage(self._source, _usage(self._source, valid, rows))
            return
        for event, name in zip(valid.events, valid.ids, strict=True):
            day = to_day(event.date)
            if self._source == "erasures":
                changes.erasures.append(Erased(rows[name], day))
            else:
                about = event.network, event.price, event.screen_inches
                handset = Handset(event.brand, event.model, day, day, *about)
                changes.sightings.append(Sighting(rows[name], handset))

    def _decoded(self, values: list[bytes]) -> list[Any]:
        """Learns which extra fields the producers add, and passes over those from then on."""
        while True:
            try:
                return list(map(self._decode, values))
            except msgspec.ValidationError as error:
                found = _UNKNOWN_FIELD.match(str(error))
                is_full = len(self._extra_fields) == _MOST_EXTRA_FIELDS
                if not found or is_full or not self._is_harmless(found[1]):
                    raise
                self._extra_fields.append(found[1])
                self._decode = msgspec.json.Decoder(self._strict_type()).decode

    def _is_harmless(self, name: str) -> bool:
        is_plain = name.isprintable() and not {'"', "\\"} & set(name)  # or msgspec refuses it
        return (
            is_plain and name not in self._extra_fields and plain_name(name) not in self._meaningful
        )

    def _strict_type(self) -> type[Any]:
        extras = [
            (f"_extra_{number}", msgspec.Raw, msgspec.field(default=None, name=name))
            for number, name in enumerate(self._extra_fields)
        ]
        return msgspec.defstruct("Event", extras, bases=(self._type,), forbid_unknown_fields=True)


def _is_tidy(handset: Any) -> bool:
    texts = handset.brand, handset.model, handset.network
    return all(text is None or (text and text == text.strip()) for text in texts)


def _usage(feed: Feed, valid: Events, rows: dict[str, int]) -> Usage:
    events, dates = valid.events, [event.date for event in valid.events]
    days = {date: to_day(date) for date in set(dates)}
    totals = [list(map(attrgetter(name), events)) for name in feed.field_names]
    return Usage.sent(
        np.array([rows.setdefault(name, len(rows)) for name in valid.ids], np.int32),
        np.fromiter(map(days.__getitem__, dates), np.int32, len(dates)),
        np.array(totals, float).T.astype(np.float32, order="C"),
        np.array([event.correction for event in events], bool),
        np.array([event.from_file for event in events], bool),
        np.array(valid.timestamps_ms, np.int64),
    )
