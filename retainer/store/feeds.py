"""Remembers how each of the operator's feeds was declared, as windows hold fields by position."""

from typing import NamedTuple

import msgspec

from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import SHIPPED_FEEDS, Feed, Feeds
from retainer.store.connection import Connection
from retainer.store.counts import read_filled
from retainer.store.state import State, replace_field


class _Declaration(NamedTuple):
    fields: tuple[str, ...]
    is_level: bool

    def reads_like(self, other: "_Declaration") -> bool:
        shared = min(len(self.fields), len(other.fields))
        return self.is_level == other.is_level and self.fields[:shared] == other.fields[:shared]


async def check_feeds(redis: Connection, state: State, feeds: Feeds) -> None:
    """Raises if stored records would be read as other fields than they were sent as."""
    for feed in feeds:
        stored = _stored(state, feed)
        if stored is None or stored.reads_like(_declared(feed)):
            continue
        if any(key == feed.key for key, _ in await read_filled(redis)):
            raise RetainerError(
                f"Setting feeds.{feed.name}: its records are stored as "
                f"{'levels' if stored.is_level else 'totals'} of {', '.join(stored.fields)}, in "
                "that order. Add new fields at the end, or give the feed a new name."
            )


async def register_feeds(redis: Connection, state: State, feeds: Feeds) -> None:
    """After `check_feeds`, and before anything is written."""
    for feed in feeds:
        stored, declared = _stored(state, feed), _declared(feed)
        is_known = stored and stored.reads_like(declared) and stored.fields >= declared.fields
        if feed not in SHIPPED_FEEDS and not is_known:
            before = state.buckets[0].fields.get(_field(feed), "")
            after = msgspec.json.encode(declared).decode()
            await replace_field(redis, 0, _field(feed), before, after)


def _field(feed: Feed) -> str:
    return f"feed:{feed.name}"


def _declared(feed: Feed) -> _Declaration:
    return _Declaration(feed.field_names, feed.is_level)


def _stored(state: State, feed: Feed) -> _Declaration | None:
    text = state.buckets[0].fields.get(_field(feed))
    return msgspec.json.decode(text, type=_Declaration) if text else None
