"""Brings a store up to this release and these settings. It is safe to interrupt and to repeat."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing

import numpy as np

from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes
from retainer.profiles.formats import update_details
from retainer.profiles.layout import FORMAT
from retainer.profiles.merge import Merged
from retainer.profiles.respell import as_events, inherit_alerts, inherit_records
from retainer.schemas.days import NO_DAY, clock_ms
from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.schemas.feeds import Feeds
from retainer.schemas.ids import stored_id
from retainer.settings.root import Settings
from retainer.store.commit import Update, commit, merge_quietly
from retainer.store.connection import Connection
from retainer.store.damaged import note_damaged
from retainer.store.feeds import check_feeds, register_feeds
from retainer.store.profiles import read_profiles
from retainer.store.scan import all_ids
from retainer.store.state import State, read_state
from retainer.store.suppressions import suppressed_ids

_UNDER_WAY = "changing"  # in place of a country, so that workers with either one wait


class OtherSpellingsError(UnavailableError):
    """Merging cannot be undone, and `country` may be a slip. So a worker waits to be told."""

    def __init__(self, example: str) -> None:
        super().__init__(
            f"The store's ids, such as {example!r}, were not spelt under this setting of "
            "`country`. If the setting is right, run `retainer migrate` to merge them."
        )


def is_migrated(state: State, settings: Settings) -> bool:
    return _marks(settings).items() <= state.buckets[0].fields.items()


async def check_readable(redis: Connection, settings: Settings) -> State:
    """Raises unless this release, with this `country`, would find everyone under their id."""
    state = await read_state(redis)
    fields = state.buckets[0].fields
    _refuse_newer(state)
    await check_feeds(redis, state, settings.all_feeds)
    if (before := fields.get("country", "")) != (settings.country or ""):
        async with aclosing(_everyone(redis)) as pages:  # type: ignore[type-var]
            async for ids in pages:
                for name in ids:
                    if before or stored_id(name, settings.country) != name:
                        raise OtherSpellingsError(name)
    return state


async def ensure_migrated(
    redis: Connection, settings: Settings, on_progress: Callable[[int], None] = lambda _: None
) -> None:
    """Before anything is written. It leaves a change of `country` to `migrate`."""
    state = await check_readable(redis, settings)
    await register_feeds(redis, state, settings.all_feeds)
    if not is_migrated(state, settings):
        await migrate(redis, settings, on_progress)


async def migrate(
    redis: Connection, settings: Settings, on_progress: Callable[[int], None] = lambda _: None
) -> int:
    """Returns how many ids were respelt."""
    state, marks = await read_state(redis), _marks(settings)
    _refuse_newer(state)
    fields, had_profiles, respelt = state.buckets[0].fields, False, 0
    is_outdated = any(fields.get(name) != marks[name] for name in marks.keys() - {"country"})
    async for ids in _everyone(redis):
        if not had_profiles and fields.get("country", "") != marks["country"]:
            await redis.call("hset", redis.key(0, "state"), "country", _UNDER_WAY)
        had_profiles = True
        if is_outdated:
            await _update_details(redis, ids, settings)
        on_progress(len(ids))
    # Again until none is left, as a worker's last batch may have landed behind the scan.
    while had_profiles and (count := await _respell_all(redis, settings, on_progress)):
        respelt += count
    if respelt:
        await sweep_again(redis)
    await redis.call("hset", redis.key(0, "state"), mapping=marks)
    return respelt


async def sweep_again(redis: Connection) -> None:
    """So that workers score what has been written without a score."""
    for bucket in redis.buckets:
        await redis.call("hincrby", redis.key(bucket, "state"), "backfills", 1)


def _marks(settings: Settings) -> dict[str, str]:
    return {
        "format": str(FORMAT),
        "country": settings.country or "",
        f"opt_outs_from:{settings.alerts.opt_out_attribute}": "1",
    }


def _refuse_newer(state: State) -> None:
    if (found := int(state.buckets[0].fields.get("format", 0))) > FORMAT:
        raise RetainerError(
            f"The store is in format {found}, and this release reads up to {FORMAT}. "
            "Upgrade Retainer."
        )


async def _everyone(redis: Connection) -> AsyncIterator[list[str]]:
    """Also those of whom only an opt-out is left. Some come twice."""
    for pages in (all_ids(redis), suppressed_ids(redis)):
        async for ids in pages:
            yield ids


async def _update_details(redis: Connection, ids: list[str], settings: Settings) -> None:
    async def amend(update: Update) -> None:
        profiles, now_ms = update.profiles, clock_ms()
        for row, details in enumerate(profiles.details):
            consent = details.consent
            changed = update_details(details, settings, now_ms)
            # Writing it also makes its suppression.
            is_erased = profiles.fixed["erased_through"][row] > NO_DAY
            is_stored = profiles.fixed["revision"][row] != 0
            update.write[row] = is_stored and (changed or is_erased or bool(details.alerts))
            if details.consent != consent:
                update.merged.new_consent.add(row)

    await merge_quietly(redis, Changes(ids), EMPTY_CALENDAR, amend)


async def _respell_all(
    redis: Connection, settings: Settings, on_progress: Callable[[int], None]
) -> int:
    count = 0
    async for ids in _everyone(redis):
        formers = [name for name in ids if stored_id(name, settings.country) != name]
        count += len(formers)
        if formers:
            profiles = await read_profiles(redis, formers)
            new_ids = [stored_id(name, settings.country) for name in formers]
            await _copy(redis, profiles, new_ids, settings.all_feeds)
            await _remove(redis, profiles)
        on_progress(0)
    return count


async def _copy(redis: Connection, formers: Profiles, new_ids: list[str], feeds: Feeds) -> None:
    rows_of = defaultdict(list)
    for row, name in enumerate(new_ids):
        rows_of[name].append(row)

    async def amend(update: Update) -> None:
        heirs = update.profiles
        for row, name in enumerate(heirs.ids):
            is_new = heirs.fixed["revision"][row] == 0
            for at in rows_of[name]:
                inherit_alerts(heirs.details[row], formers.details[at], formers.ids[at], is_new)
                inherit_records(heirs.details[row], formers.details[at])
                if formers.damaged()[at]:
                    heirs.fixed["damaged"][row] = 1
                    await note_damaged(redis, name)
        update.write[:] = True

    await merge_quietly(redis, as_events(formers, new_ids, feeds), EMPTY_CALENDAR, amend)


async def _remove(redis: Connection, formers: Profiles) -> None:
    """One that has changed since it was copied stays, and the next pass copies it again."""
    update = Update.of(formers, Merged(np.ones(len(formers), bool)))
    update.delete[:] = update.announce[:] = update.forgotten[:] = True
    await commit(redis, update)
