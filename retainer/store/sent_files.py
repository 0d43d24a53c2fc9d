"""Remembers when each file of subscribers first came, so that sending it again changes nothing."""

from dataclasses import replace
from datetime import tzinfo

import msgspec

from retainer.profiles.changes import AttributeUpdate, Changes
from retainer.schemas.days import clock_ms, day_at
from retainer.store.connection import Connection

_decode = msgspec.json.Decoder(tuple[int, int]).decode


async def as_first_sent(redis: Connection, changes: Changes, zone: tzinfo) -> Changes:
    """Gives rows from files the timestamp, and undated ones the day, of their first coming."""
    now_ms, earliest = clock_ms(), {}
    for update in changes.attributes:
        if (file := update.file) and file.digest not in earliest:
            sent_ms = update.timestamp_ms or now_ms
            earliest[file.digest] = (sent_ms, file.usage_ends or day_at(sent_ms / 1000, zone))
    if not earliest:
        return changes
    arguments = [part for d, first in earliest.items() for part in (d, msgspec.json.encode(first))]
    noted = await redis.run("first_sent", [redis.key(0, "files")], arguments)
    firsts = dict(zip(earliest, map(_decode, noted), strict=True))

    def restamped(update: AttributeUpdate) -> AttributeUpdate:
        if update.file is None:
            return update
        sent_ms, day = firsts[update.file.digest]
        if update.undated:
            update = update._replace(day=day)
        return update._replace(timestamp_ms=sent_ms) if update.timestamp_ms else update

    return replace(changes, attributes=list(map(restamped, changes.attributes)))
