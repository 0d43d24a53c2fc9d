"""Turns the rows that a mapping has understood into changes."""

from contextlib import suppress

import msgspec
import numpy as np
import polars as pl

from retainer.files.fields import ID, OPTED_IN_MS, TIME_MS
from retainer.files.record_keys import (
    HASH,
    KEY,
    KNOWN_BY,
    KnownBy,
    as_records,
    keys_of,
    placed,
    text_hashes,
)
from retainer.files.subscriber_rows import sightings
from retainer.kafka.fetched import Decoded
from retainer.kafka.formats import Payload
from retainer.kafka.mapped import MappedReader, Message, Understood
from retainer.kafka.timestamps import is_believable
from retainer.profiles.changes import AttributeUpdate, Erased, Usage, consent_updates
from retainer.profiles.consent import opt_in_ms
from retainer.profiles.details import KEY_BYTES
from retainer.schemas.attributes import OPTED_IN
from retainer.schemas.days import day_at, to_date
from retainer.schemas.events import FILE_ORIGIN, FROM_FILE, RECORD_KEY, Erasure, FileOrigin
from retainer.schemas.feeds import Feed
from retainer.schemas.values import FLAGS, Moment, plain_name
from retainer.settings.root import Settings


def add_changes(
    decoded: Decoded, reader: MappedReader, found: Understood, settings: Settings, now_ms: int
) -> None:
    is_delete = [message.payload.is_delete for message in found.messages]
    if any(is_delete):
        for name, message in zip(found.rows[ID], found.messages, strict=True):
            if message.payload.is_delete:
                day = day_at(message.sent_ms / 1000, settings.time_zone)
                decoded.deletions.append(Erasure(name, to_date(day)))
                decoded.changes.erasures.append(Erased(decoded.rows[name], day))
        found = found.where([not deleted for deleted in is_delete])
    if not found.messages:
        return
    if reader.kind == "subscribers":
        _add_subscribers(decoded, reader, found, settings, now_ms)
        return
    who = np.array([decoded.rows[name] for name in found.rows[ID].to_list()], np.int32)
    if not isinstance(feed := reader.kind, Feed):
        decoded.changes.sightings += sightings(found.rows, who.tolist())
    elif HASH in found.rows.columns:
        origin = np.fromiter((message.record for message in found.messages), object, len(who))
        decoded.add_records(feed, as_records(feed, _with_keys(found), who, origin))
    else:
        usage = Usage.sent(
            who,
            found.rows["date"].to_physical().to_numpy(writable=True),
            found.rows.select(feed.field_names).to_numpy().astype(np.float32, order="C"),
            found.rows["correction"].fill_null(False).to_numpy(writable=True),
            np.array([m.payload.fields.get(FROM_FILE) is True for m in found.messages]),
            np.array([message.sent_ms for message in found.messages], np.int64),
        )
        decoded.add_usage(feed, usage)


def _with_keys(found: Understood) -> pl.DataFrame:
    rows, records = found.rows, [message.record for message in found.messages]
    keys_sent = [message.payload.fields.get(RECORD_KEY) for message in found.messages]
    valid = [key if type(key) is int and 0 <= key < 256**KEY_BYTES else None for key in keys_sent]
    if None in valid and (rows[KNOWN_BY] == KnownBy.PLACE).any():
        places = (f"{r.topic}:{r.partition}:{r.offset}:{r.timestamp}" for r in records)
        rows = placed(rows, text_hashes(places))
    return rows.with_columns(pl.Series(KEY, valid, pl.UInt64).fill_null(keys_of(rows[HASH])))


def _add_subscribers(
    decoded: Decoded, reader: MappedReader, found: Understood, settings: Settings, now_ms: int
) -> None:
    zone, flag, changes = settings.time_zone, settings.alerts.opt_out_attribute, decoded.changes
    flag_name = plain_name(reader.paths.get(flag, flag).rpartition(".")[2])
    attributes = {path: name for name, path in reader.paths.items() if name not in (ID, "date")}
    rows = found.rows.cast({pl.Date: pl.Int32}).iter_rows(named=True)
    for cells, message, picked in zip(rows, found.messages, found.picked, strict=True):
        is_lost = message.too_big or message.has_bad_date
        # Null makes an attribute unknown, where a gap or a bad value says nothing.
        values = {
            name: cells[name]
            for path, given in picked.items()
            if (name := attributes.get(path)) and (given is None or cells[name] is not None)
        }
        opted_out = _holds_opt_out(message.payload, flag_name) or cells[flag]
        if is_lost:
            values, opted_out = {}, opted_out or None
        if not (values or opted_out):
            continue
        row, file, sent_ms = decoded.rows[cells[ID]], _file_origin(message), message.sent_ms
        dated = None if cells["date"] is None else Moment(cells["date"], cells[TIME_MS])
        if values:
            day, time_ms = dated or (
                (file and file.usage_ends) or day_at(sent_ms / 1000, zone),
                None,
            )
            changes.attributes.append(
                AttributeUpdate(row, day, sent_ms, values, time_ms, file, dated is None)
            )
        opted_in = None
        if values.get(OPTED_IN) is not None:
            opted_in = opt_in_ms(Moment(values[OPTED_IN], cells[OPTED_IN_MS]), now_ms, zone)
        own_ms = (
            message.record.timestamp if is_believable(message.record.timestamp, now_ms) else None
        )
        changes.consents += consent_updates(row, dated, opted_out, opted_in, now_ms, zone, own_ms)


def _holds_opt_out(payload: Payload, flag_name: str) -> bool:
    """At any depth, and in any of two fields of one name."""
    waiting = [*payload.fields.items(), *payload.repeated]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += ((name, member) for member in value)
        elif plain_name(name) == flag_name and FLAGS.get(str(value).strip().lower()):
            return True
    return False


def _file_origin(message: Message) -> FileOrigin | None:
    with suppress(msgspec.ValidationError):
        if given := message.payload.fields.get(FILE_ORIGIN):
            return msgspec.convert(given, FileOrigin)
    return None
