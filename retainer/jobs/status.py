"""The health of a whole deployment, as `retainer status` and the dashboard show it."""

import asyncio
import datetime
import time
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from msgspec import Struct

from retainer.jobs import problems
from retainer.kafka.cluster import Cluster
from retainer.kafka.topics import input_topics
from retainer.profiles.calendar import newest_days
from retainer.schemas.contract import ModelName
from retainer.schemas.days import NO_DAY, to_date
from retainer.schemas.errors import NeedsBackfillError, RetainerError
from retainer.schemas.feeds import SEQUENCES
from retainer.schemas.ids import several_spellings
from retainer.scoring.versions import Versions, resolve_versions
from retainer.serving.client import ServingClient
from retainer.settings.root import Settings
from retainer.store.connection import Connection, public_address
from retainer.store.counts import read_filled, recent_counts, total_counts
from retainer.store.damaged import damaged_ids
from retainer.store.migration import OtherSpellingsError, check_readable
from retainer.store.outbox import outbox_size
from retainer.store.profiles import unscored_count
from retainer.store.spellings import find_two_spellings
from retainer.store.state import EmptiedError, State, read_state
from retainer.store.sweep import unswept_buckets
from retainer.store.workers import WorkerReport, read_reports
from retainer.stream.recovery import LostEventsError, lost_offsets
from retainer.stream.watermarks import due_day

_T = TypeVar("_T")
_PATIENCE_S = 8


class FeedStatus(Struct):
    closed_day: datetime.date | None
    newest_day: datetime.date | None
    days_late: int
    unhealthy_days: list[datetime.date]


class Status(Struct):
    kafka: str | None
    redis: str | None
    serving: str | None
    dashboard: str | None
    reachable: bool = True  # all three servers answered, and agree
    needs_backfill: bool = False
    healthy: bool = False
    problems: list[str] = []
    lag: int | None = None  # records in the input topics that Redis has not got
    sweeping: bool = False
    undelivered: int = 0  # outbox entries
    unscored: int = 0
    damaged: int = 0  # profiles that are set aside
    models: dict[ModelName, int] = {}
    shadow_models: dict[ModelName, int] = {}
    simulated: bool = False  # a live model was trained on simulated subscribers
    feeds: dict[str, FeedStatus] = {}
    workers: list[WorkerReport] = []
    counts: dict[str, int] = {}


async def read_status(settings: Settings) -> Status:
    """Never raises for a server that is away: that is one of the `problems`."""
    url = settings.redis.url
    status = Status(
        kafka=settings.kafka.servers,
        redis=public_address(url.get_secret_value()) if url else None,
        serving=settings.serving.address,
        dashboard=settings.dashboard.url,
    )
    versions = await _noting(status, "The model server", _add_models(status, settings))
    state = await _noting(status, "Redis", _add_redis(status, settings))
    await _noting(status, "Kafka", _add_kafka(status, settings, state))
    _add_unclosed_days(status, settings)
    if state and versions and versions.live:
        status.sweeping = bool(
            unswept_buckets(
                state, versions.score_fingerprint(state.scoring_inputs(settings.all_feeds))
            )
        )
    status.healthy = not status.problems
    return status


async def _noting(status: Status, server: str, step: Awaitable[_T]) -> _T | None:
    try:
        return await asyncio.wait_for(step, _PATIENCE_S)
    except RetainerError as error:
        status.problems.append(str(error))
        status.needs_backfill |= isinstance(error, NeedsBackfillError)
    except TimeoutError:
        status.problems.append(f"{server} did not answer within {_PATIENCE_S} s.")
    status.reachable = False
    return None


async def _add_models(status: Status, settings: Settings) -> Versions:
    async with ServingClient(settings.serving) as client:
        versions = await resolve_versions(client, settings)
    status.models = {model: served.version for model, served in versions.live.items()}
    status.shadow_models = {model: served.version for model, served in versions.shadow.items()}
    status.simulated = any(served.description.simulated for served in versions.live.values())
    status.problems += versions.refused
    if not versions.live:
        status.problems.append("No model is served, so nobody is scored. Run `retainer train DIR`.")
    return versions


async def _add_redis(status: Status, settings: Settings) -> State:
    async with Connection(settings.redis) as redis:
        state = await read_state(redis)
        newest = newest_days(await read_filled(redis), settings.all_feeds)
        recent = await recent_counts(redis)
        status.counts = dict(sorted((await total_counts(redis)).items()))
        status.workers = await read_reports(redis)
        status.undelivered, status.unscored = await outbox_size(redis), await unscored_count(redis)
        damaged = await damaged_ids(redis)
        spellings = None if settings.country else await find_two_spellings(redis)
        try:
            await check_readable(redis, settings)
        except OtherSpellingsError as error:
            status.problems.append(str(error))

    due = due_day(settings, time.time())
    for feed, days in state.calendar(settings.all_feeds).items():
        name, newest_day = feed.name, newest[feed]
        if newest_day == NO_DAY and name not in (*SEQUENCES, *settings.feeds):
            continue
        unhealthy = [to_date(day) for day in days.unhealthy_or_broken()]
        status.feeds[name] = FeedStatus(
            _date(days.closed), _date(newest_day), days.days_late(due), unhealthy
        )
        if newest_day < due and days.days_late(due):
            status.problems.append(f"The {name} feed is late: it ends on {_date(newest_day)}.")
        status.problems += problems.unhealthy_days(feed, days)
        status.problems += problems.lower_totals(name, recent)
        status.problems += problems.refused_records(name, recent)
    status.problems += problems.held_rules(state.held_rules)
    status.damaged = len(damaged)
    status.problems += problems.refused_messages(recent, input_topics(settings).values())
    status.problems += problems.damaged_profiles(damaged)
    if spellings:
        status.problems.append(f"The ids {several_spellings(*spellings)}")
    if status.unscored:
        status.problems.append(f"A model gives no probability for {status.unscored:,} subscribers.")
    if not status.workers:
        status.problems.append("No worker is running.")
    status.problems += [
        f"{w.name} waits for: {w.waiting_for}" for w in status.workers if w.waiting_for
    ]
    return state


async def _add_kafka(status: Status, settings: Settings, state: State | None) -> None:
    async with Cluster(settings) as cluster:
        extents = await cluster.extents(await cluster.input_partitions())
        status.problems += await cluster.topic_problems()
        if state is None:
            return
        if not state.marked and await cluster.group_has_committed():
            raise EmptiedError
    offsets = {p: state.offset(p) or extent.first for p, extent in extents.items()}
    status.lag = sum(extent.high_watermark - offsets[p] for p, extent in extents.items())
    if waited_s := _overdue_s(settings, (worker.unapplied_since_s for worker in status.workers)):
        status.problems += problems.waiting_events(
            waited_s, extents, offsets, status.workers, settings.kafka.group
        )
    for partition, offset in lost_offsets(state, extents).items():
        raise LostEventsError(partition, offset, extents[partition])


def _overdue_s(settings: Settings, since: Iterable[float | None]) -> float | None:
    """For how long, by the worker that has seen it longest; None if that is not yet too long."""
    waited_s = time.time() - min(filter(None, since), default=time.time())
    return waited_s if waited_s > settings.worker.overdue_after_s else None


def _add_unclosed_days(status: Status, settings: Settings) -> None:
    due = to_date(due_day(settings, time.time()))
    for name, feed in status.feeds.items():
        since = (worker.unclosed_since_s.get(name) for worker in status.workers)
        if feed.newest_day and (waited_s := _overdue_s(settings, since)):
            day = min(due, feed.newest_day)
            if feed.closed_day is None or feed.closed_day < day:
                status.problems.append(problems.unclosed_day(name, day, waited_s, status.lag))


def _date(day: int) -> datetime.date | None:
    return None if day == NO_DAY else to_date(day)
