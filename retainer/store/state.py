"""What each bucket records beside its profiles: the marker, offsets, and the shared calendar."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import msgspec

from retainer.profiles.calendar import NOT_BEGUN, Calendar, FeedCalendar
from retainer.schemas.days import NO_DAY
from retainer.schemas.errors import NeedsBackfillError, RetainerError
from retainer.schemas.feeds import CALLS, DATA, Feeds
from retainer.store.connection import Connection

Partition: TypeAlias = tuple[str, int]  # topic and number
Spans: TypeAlias = Mapping[Partition, tuple[int, int]]  # the offsets that a fetch went from and to

log = logging.getLogger(__name__)

HELD = "held:"  # and a rule's name

_decode_calendars: Callable[[str], dict[str, FeedCalendar] | list[FeedCalendar]] = (
    msgspec.json.Decoder(dict[str, FeedCalendar] | list[FeedCalendar]).decode
)


class EmptiedError(NeedsBackfillError):
    def __init__(self) -> None:
        super().__init__(
            "Redis has lost this deployment's profiles, and scores from hollow windows would be "
            "wrong. Restore a snapshot, or run `retainer backfill DIR` on the last 180 days; "
            "then start the workers again."
        )


class RestartedError(Exception):
    """Redis restarted or failed over, and may have forgotten alerts and erasures."""


class BehindError(Exception):
    """Redis has not got all the events before this fetch, so they must be read again."""


def offset_field(partition: Partition) -> str:
    return f"offset:{partition[0]}:{partition[1]}"


@dataclass(frozen=True)
class BucketState:
    server: str  # changes whenever writes may have been lost: a restart, failover or restore
    fields: dict[str, str]
    vouched_for: bool = True  # false if such a change could have gone unseen
    disconnects: int = 0  # of this process's sockets, before the read

    @property
    def restarted(self) -> bool:
        return self.fields.get("server") != self.server or not self.vouched_for

    def offset(self, partition: Partition) -> int | None:
        stored = self.fields.get(offset_field(partition))
        return None if stored is None else int(stored)


@dataclass(frozen=True)
class State:
    buckets: list[BucketState]

    @property
    def marked(self) -> bool:
        """Whether every bucket has the marker that a first start or a backfill leaves."""
        return all("begins" in bucket.fields for bucket in self.buckets)

    @cached_property
    def calendars(self) -> dict[str, FeedCalendar]:
        """By name, also of feeds that only other processes declare."""
        stored = _decode_calendars(self.buckets[0].fields.get("calendar") or "{}")
        if isinstance(stored, list):  # beside profile format 2
            return {feed.name: days for feed, days in zip((CALLS, DATA), stored, strict=True)}
        return stored

    def calendar(self, feeds: Feeds) -> Calendar:
        return {feed: self.calendars.get(feed.name, NOT_BEGUN) for feed in feeds}

    @property
    def last_closed(self) -> int:
        return max((days.closed for days in self.calendars.values()), default=NO_DAY)

    @property
    def held_rules(self) -> dict[str, int]:
        """Those whose alerts are withheld after a storm, and its day."""
        fields = self.buckets[0].fields.items()
        return {name.removeprefix(HELD): int(day) for name, day in fields if name.startswith(HELD)}

    def scoring_inputs(self, feeds: Feeds) -> object:
        """When this changes, everyone is scored and decided on again."""
        calendar = self.calendar(feeds).items()
        begun = [(f.name, f.kind, f.use, days) for f, days in calendar if days.closed > NO_DAY]
        return sorted(begun), self.buckets[0].fields.get("releases")

    @property
    def servers(self) -> list[str]:
        return [bucket.server for bucket in self.buckets]

    def just_backfilled(self, today: int) -> bool:
        """Whether no day has closed since the last backfill; without usage, none has passed."""
        fields, closed = self.buckets[0].fields, self.last_closed
        if closed == NO_DAY:
            return today <= int(fields.get("backfilled_on", NO_DAY))
        return closed <= int(fields.get("backfilled_through", NO_DAY))

    def offset(self, partition: Partition) -> int | None:
        """Every bucket has all the events before this offset."""
        stored = [bucket.offset(partition) for bucket in self.buckets]
        return None if None in stored else min(offset or 0 for offset in stored)

    def check(self, spans: Spans) -> None:
        """Raises unless a worker may build on this state with a fetch of these spans."""
        if not self.marked:
            raise EmptiedError
        if any(bucket.restarted for bucket in self.buckets):
            raise RestartedError
        for partition, (start, _) in spans.items():
            stored = self.offset(partition)
            if stored is None or stored < start:
                raise BehindError


async def read_state(redis: Connection) -> State:
    return State(await asyncio.gather(*(read_bucket(redis, bucket) for bucket in redis.buckets)))


async def read_bucket(redis: Connection, bucket: int) -> BucketState:
    key, history = redis.key(bucket, "state"), redis.histories[bucket]
    before, disconnects = history.seen, redis.sockets.disconnects
    stored, info = await redis.with_info(redis.call("hgetall", key))
    fields = {name.decode(): value.decode() for name, value in stored.items()}
    server = f"{info.identity}/{fields.get('rollback', '')}"
    if not fields:
        redis.tags.forget()
        history.forget()
        history.note_read(server, fields)
    elif not info.is_replica:  # which may merely lag
        if history.shows_loss(before, server, fields):
            # A mere reader leaves alone a store that awaits recovery, as it may be a new one.
            if history.has_written or fields.get("server") == server:
                notice = {"rollback": secrets.token_hex(8), "server": ""}  # for every process
                await redis.call("hset", key, mapping=notice)
                return await read_bucket(redis, bucket)
            history.forget()
        history.note_read(server, fields)
    return BucketState(server, fields, redis.can_vouch_for(info), disconnects)


async def replace_field(redis: Connection, bucket: int, field: str, old: str, new: str) -> bool:
    return bool(await redis.run("replace", [redis.key(bucket, "state")], [field, old, new]))


async def mark(redis: Connection, begins: int) -> None:
    """Leaves the marker that tells an empty deployment from an emptied one."""
    for bucket in redis.buckets:
        await redis.call("hset", redis.key(bucket, "state"), "begins", begins)


async def mark_backfilling(redis: Connection, through: int, today: int) -> None:
    """From now until a later day closes, sweeps raise no alerts."""
    days = {"backfilled_through": through, "backfilled_on": today}
    await redis.call("hset", redis.key(0, "state"), mapping=days)


async def mark_backfilled(redis: Connection, begins: int) -> None:
    for bucket in redis.buckets:
        # So that workers apply the erasures again, and the sweep scores what was loaded.
        await redis.call("hdel", redis.key(bucket, "state"), "server")
        await redis.call("hincrby", redis.key(bucket, "state"), "backfills", 1)
    await mark(redis, begins)


async def mark_recovered(redis: Connection, state: State) -> None:
    for number, bucket in enumerate(state.buckets):
        if not bucket.vouched_for:  # the sweep's cursor may be another process's
            await redis.call("hdel", redis.key(number, "state"), "sweep")
        await redis.call("hset", redis.key(number, "state"), "server", bucket.server)
    redis.disconnects_at_recovery = min(bucket.disconnects for bucket in state.buckets)


async def move_offsets(redis: Connection, state: State, offsets: Mapping[Partition, int]) -> None:
    """Sets offsets outright, in each bucket where they are still as in `state`."""
    by_field = {offset_field(partition): offset for partition, offset in offsets.items()}
    await asyncio.gather(
        *(
            replace_field(redis, number, field, bucket.fields.get(field, ""), str(offset))
            for number, bucket in enumerate(state.buckets)
            for field, offset in by_field.items()
        )
    )


async def start_offsets(redis: Connection, offsets: Mapping[Partition, int]) -> None:
    """Sets offsets in the buckets that have none for those partitions."""
    await move_offsets(redis, State([BucketState("", {}) for _ in redis.buckets]), offsets)


async def refuse_eviction(redis: Connection) -> None:
    policies = set()
    for bucket in redis.buckets:  # from INFO, as hosted Redis often forbids CONFIG GET
        _, info = await redis.with_info(
            redis.call("hgetall", redis.key(bucket, "state")), ["memory"]
        )
        policies.add(info.field("maxmemory_policy"))
    for policy in policies - {"noeviction", ""}:
        raise RetainerError(
            f"Redis at {redis.address} has maxmemory-policy {policy}, and could drop "
            "profiles or contact caps without a word. Set it to noeviction."
        )
    if "" in policies:
        log.warning("Redis at %s hides its maxmemory-policy. It must be noeviction.", redis.address)
