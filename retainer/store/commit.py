"""Writes a batch: profiles, outbox and offsets together, in one script per bucket."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.profiles.changes import Changes
from retainer.profiles.consent import Consent
from retainer.profiles.merge import Merged, merge
from retainer.profiles.volumes import record_counts
from retainer.schemas.outputs import Alert, DeadLetter, OptOut
from retainer.store.connection import Connection
from retainer.store.counts import counter_field, counts_key, utc_day
from retainer.store.damaged import KEY as DAMAGED_KEY
from retainer.store.fencing import run_fenced
from retainer.store.outbox import Entry, OutboxPayload, new_entry
from retainer.store.profiles import read_profiles
from retainer.store.state import BehindError, EmptiedError, RestartedError, Spans, offset_field
from retainer.store.suppressions import KEY as SUPPRESSIONS_KEY
from retainer.store.suppressions import suppressions_to_write

Rows = NDArray[np.bool_]

_REFUSALS = {b"emptied": EmptiedError, b"restarted": RestartedError, b"behind": BehindError}


@dataclass
class Update:
    """Profiles as read and then changed in memory, and all that must be written with them."""

    profiles: Profiles
    merged: Merged
    write: Rows
    delete: Rows
    announce: Rows  # their scores, or tombstones, are owed to Kafka
    unscored: Rows
    forgotten: Rows  # deleted since they have moved to another id, with their suppressions
    alerts: list[tuple[int, Alert]] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    refused: list[tuple[int, DeadLetter]] = field(default_factory=list)  # by the merge of that row
    counts: Counter[str] = field(default_factory=Counter)  # of the fetch, and so raised once
    spans: Spans = field(default_factory=dict)
    servers: list[str] | None = None  # a worker's commit is for these Redis processes only

    @classmethod
    def of(cls, profiles: Profiles, merged: Merged) -> "Update":
        """Writes what the merge changed, as yet unscored, and nothing else."""
        profiles.fixed["changed_on"][merged.changed] = utc_day()
        profiles.fixed["score_fingerprint"][merged.changed] = 0
        return cls(profiles, merged, merged.changed.copy(), *np.zeros((4, len(profiles)), bool))


@dataclass
class Committed:
    lost: Rows  # another writer got to these first, and nothing of theirs was written
    entries: list[Entry]


async def commit(redis: Connection, update: Update) -> Committed:
    """A bucket's offsets move only once none of its profiles has lost a race."""
    profiles = update.profiles
    read_revisions = profiles.fixed["revision"].copy()
    revision = os.urandom(8)
    profiles.fixed["revision"][update.write] = np.frombuffer(revision, np.uint64)
    profiles.fixed["revision"][update.delete] = 0
    values = profiles.to_edits()
    suppressions = _suppressions(update)
    for row in np.flatnonzero(update.delete):
        values[row] = b""
    buckets = redis.buckets_of(profiles.ids)
    committed = Committed(np.zeros(len(profiles), bool), [])

    async def write(bucket: int) -> None:
        rows, complete = buckets == bucket, True
        while rows.any() or (complete and update.spans):
            payload = _payload(update, rows, with_letters=complete and bucket == 0)
            entry = new_entry(bucket, revision, payload)
            written = np.flatnonzero(rows & update.write).tolist()
            outcome, *detail = await run_fenced(
                redis,
                "commit",
                bucket,
                update.servers[bucket] if update.servers else None,
                _keys(redis, bucket, [profiles.ids[row] for row in written]),
                [
                    _plan(update, rows, entry, complete, suppressions),
                    msgspec.msgpack.encode(entry.payload) if entry.payload else b"",
                    revision,
                    read_revisions[written].tobytes(),
                    *(values[row] for row in written),
                ],
            )
            if outcome in _REFUSALS:
                raise _REFUSALS[outcome]
            if outcome == b"written":
                committed.entries += [entry] if entry.payload else []
                return
            # The winners go in at once. Redoing them too could starve a busy deployment.
            losers = np.take(written, detail[0])
            committed.lost[losers], rows[losers], complete = True, False, False

    await asyncio.gather(*map(write, redis.buckets))
    return committed


async def merge_quietly(
    redis: Connection,
    changes: Changes,
    calendar: Calendar,
    amend: Callable[[Update], Awaitable[None]] | None = None,
) -> None:
    """Merges events in without scoring, beside any other writer."""
    while changes.ids:
        profiles = await read_profiles(redis, changes.ids)
        update = Update.of(profiles, merge(profiles, changes, calendar))
        if amend:
            await amend(update)
        lost = (await commit(redis, update)).lost
        changes = changes.only(lost) if lost.any() else Changes([])


def _keys(redis: Connection, bucket: int, ids: list[str]) -> list[str | bytes]:
    names = (
        "state",
        "filled",
        counts_key(),
        counts_key(utc_day()),
        "outbox",
        "unscored",
        "untouched",
        SUPPRESSIONS_KEY,
        DAMAGED_KEY,
        "volumes",
    )
    return [*(redis.key(bucket, name) for name in names), *redis.profile_keys(bucket, ids)]


def _payload(update: Update, rows: Rows, with_letters: bool) -> OutboxPayload:
    return OutboxPayload(
        [update.profiles.ids[row] for row in np.flatnonzero(rows & update.announce).tolist()],
        [alert for row, alert in update.alerts if rows[row]],
        [letter for row, letter in update.refused if rows[row]]
        + update.dead_letters * with_letters,
        [_opt_out(update.profiles, row) for row in sorted(update.merged.new_consent) if rows[row]],
    )


def _opt_out(profiles: Profiles, row: int) -> OptOut:
    consent = profiles.details[row].consent or Consent()
    return OptOut(profiles.ids[row], consent.opted_out_ms, consent.opted_in_ms)


def _suppressions(update: Update) -> dict[int, str]:
    """Of an expired profile, only an opt-out or an erasure stays."""
    for row in np.flatnonzero(update.delete):
        details = update.profiles.details[row]
        details.alerts, details.drawn_as = {}, None
    forgotten = dict.fromkeys(np.flatnonzero(update.forgotten).tolist(), "")
    return suppressions_to_write(update.profiles) | forgotten


def _plan(
    update: Update, rows: Rows, entry: Entry, complete: bool, suppressions: dict[int, str]
) -> bytes:
    spans, written = update.spans if complete else {}, rows & update.write
    volumes = update.merged.volumes(rows)
    if update.forgotten.any():
        volumes.subtract(update.profiles.volumes(rows & update.forgotten))
    counts = update.merged.tally(rows) if update.servers else Counter()
    counts.update(update.counts if complete and entry.bucket == 0 else ())
    counts.update("consent.ignored_false" for row in update.merged.ignored_denials if rows[row])
    counts.update(f"dead_letters.{letter.kind}" for letter in entry.payload.dead_letters)
    counts.update(
        f"{'withheld' if a.withheld else 'alerts'}.{a.rule}" for a in entry.payload.alerts
    )
    return msgspec.json.encode(
        {
            "server": update.servers[entry.bucket] if update.servers else "",
            "now_ms": str(int(time.time() * 1000)),
            "spans": {offset_field(partition): span for partition, span in spans.items()},
            "filled": {counter_field(key): n for key, n in record_counts(volumes).items()},
            "volumes": {counter_field(key): n for key, n in volumes.items()},
            "counts": counts,
            "unscored": np.flatnonzero(update.unscored[written]).tolist(),
            "suppressions": [
                (update.profiles.ids[row], text)
                for row, text in suppressions.items()
                if written[row]
            ],
            "entry_name": entry.name,
        }
    )
