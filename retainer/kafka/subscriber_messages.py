"""Reads a `subscribers` message field by field, so that a bad field costs only itself."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from retainer.kafka.rejections import RejectedError, check_date, check_size
from retainer.profiles.consent import IN_THE_FUTURE, opt_in_ms
from retainer.schemas.attributes import OPTED_IN, AttributeValue
from retainer.schemas.days import day_at, to_date
from retainer.schemas.events import FILE_ORIGIN, FileOrigin, field_names
from retainer.schemas.ids import BadIdError, canonical_id
from retainer.schemas.outputs import DeadLetterKind
from retainer.schemas.values import (
    BadValueError,
    Moment,
    is_gap,
    is_unicode,
    plain_name,
    read_flag,
    read_moment,
    read_value,
)
from retainer.settings.root import Settings


@dataclass
class SubscriberMessage:
    subscriber_id: str
    dated: Moment | None = None
    values: dict[str, AttributeValue] = field(default_factory=dict)
    opted_out: AttributeValue = None  # this counts even where nothing else does
    opted_in_ms: int | None = None
    file: FileOrigin | None = None
    rejected: RejectedError | None = None  # why all or some of it is also a dead letter


class SubscriberReader:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._flag = settings, settings.alerts.opt_out_attribute
        renamed = settings.kafka.fields.get("subscribers", {})
        ours = field_names("subscribers", settings.attributes)
        self._exact = {renamed.get(name, name): name for name in ours}
        self._loose = {plain_name(theirs): name for theirs, name in self._exact.items()}
        self._flag_name = plain_name(renamed.get(self._flag, self._flag))
        self._id_name = renamed.get("subscriber_id", "subscriber_id")

    def read(self, value: bytes | None, now_ms: int) -> SubscriberMessage:
        """Raises `RejectedError` only if it cannot tell whose message it is."""
        given, opted_out = self._parse(value)
        fields = self._known_fields(given)
        message = SubscriberMessage(self._id(fields.pop("subscriber_id", None)))
        try:
            message.dated = self._date(fields.pop("date", None), now_ms)
            check_size(len(value or b""))
            self._read_fields(message, fields, now_ms)
        except RejectedError as rejected:
            message.rejected = rejected
        with suppress(msgspec.ValidationError):
            message.file = msgspec.convert(given.get(FILE_ORIGIN), FileOrigin | None)
        message.opted_out = opted_out or message.values.get(self._flag)
        return message

    def _parse(self, value: bytes | None) -> tuple[dict[str, Any], bool]:
        """Also whether it holds an opt-out: at any depth, and in any of two fields of one name."""
        flags: list[bool | None] = []

        def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            flags.extend(read_flag(v) for name, v in pairs if plain_name(name) == self._flag_name)
            return dict(pairs)

        if value is None:
            raise RejectedError.tombstone()
        try:  # unlike msgspec, this gets past a NaN
            given = json.loads(
                value.decode("utf-8-sig", "surrogateescape"), object_pairs_hook=as_dict
            )
        except (ValueError, RecursionError) as error:
            raise RejectedError("malformed", f"Not JSON in UTF-8: {error}") from None
        if not isinstance(given, dict):
            raise RejectedError("invalid", "Expected `object`")
        return given, True in flags

    def _known_fields(self, given: dict[str, Any]) -> dict[str, Any]:
        """By our names. Case and punctuation count only to break a tie."""
        exact = {self._exact[name]: value for name, value in given.items() if name in self._exact}
        others = ((plain_name(n), value) for n, value in given.items() if n not in self._exact)
        return {self._loose[name]: value for name, value in others if name in self._loose} | exact

    def _id(self, given: Any) -> str:
        if type(given) not in (str, int, float):
            raise RejectedError("invalid", f"It has no `{self._id_name}` that is text or a number")
        if not is_unicode(str(given)):
            raise RejectedError("malformed", f"The {self._id_name} is not UTF-8")
        try:
            return canonical_id(given, self._settings.country)
        except BadIdError as error:
            raise RejectedError("invalid", f"The {self._id_name} {error}") from None

    def _date(self, given: Any, now_ms: int) -> Moment | None:
        if given is None or is_gap(given):
            return None
        zone = self._settings.time_zone
        try:
            dated = read_moment(given, zone)
        except BadValueError as error:
            raise RejectedError("invalid", f"`date` {error}") from None
        check_date(to_date(dated.day), to_date(day_at(now_ms / 1000, zone) + 1))
        return dated

    def _read_fields(self, message: SubscriberMessage, fields: dict[str, Any], now_ms: int) -> None:
        attributes, zone, problems = self._settings.attributes, self._settings.time_zone, []
        for name, given in fields.items():
            if is_gap(given):
                continue
            try:
                if name == OPTED_IN and given is not None:
                    message.opted_in_ms = opt_in_ms(read_moment(given, zone), now_ms, zone)
                    if message.opted_in_ms is None:
                        raise BadValueError(IN_THE_FUTURE)
                message.values[name] = read_value(attributes[name], given, zone)
            except BadValueError as error:
                problems.append(f"`{name}` {error}")
        kind: DeadLetterKind = "bad_field" if fields else "no_known_field"
        if problems or not fields:
            raise RejectedError(kind, "; ".join(problems) or "It has no declared attribute")
