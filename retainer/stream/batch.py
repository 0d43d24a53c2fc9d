"""The order of one batch, on which the promise to lose nothing rests."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.alerts.alerter import Alerter
from retainer.kafka.fetched import dead_letter
from retainer.kafka.rejections import RejectedError
from retainer.kafka.topics import input_topics
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, last_closed
from retainer.profiles.changes import Changes
from retainer.profiles.count_records import MAX_DAILY_RECORDS, RecordOutcome
from retainer.profiles.merge import Merged, merge
from retainer.profiles.record_expiry import expire_records
from retainer.schemas.contract import MAX_BATCH, ModelName
from retainer.schemas.days import to_day
from retainer.schemas.outputs import DeadLetter
from retainer.scoring.scorer import Scorer
from retainer.scoring.scores import Prediction
from retainer.settings.root import Settings
from retainer.store.commit import Update, commit
from retainer.store.connection import Connection
from retainer.store.counts import utc_day
from retainer.store.migration import is_migrated
from retainer.store.profiles import read_profiles
from retainer.store.sent_files import as_first_sent
from retainer.store.state import RestartedError, Spans, State, read_state
from retainer.stream.metrics import Metrics
from retainer.stream.publisher import Publisher

PART_SUBSCRIBERS = MAX_BATCH
_LANES = 4  # parts in flight. More keep the cores busier, and cost 15 MB each
_LOOP_TURNS = 10  # enough for a request to get from a coroutine onto the wire

# History that is still arriving looks long gone until its recent part comes.
_EXPIRY_RESPITE_DAYS = 7


@dataclass
class Work:
    changes: Changes
    dead_letters: list[DeadLetter] = field(default_factory=list)
    spans: Spans = field(default_factory=dict)
    oldest_event_ms: int | None = None
    ignored: Counter[str] = field(default_factory=Counter)
    sweeping: bool = False


class Underway(NamedTuple):
    work: Work
    task: asyncio.Task[bool]  # whether it was applied


@dataclass
class BatchRunner:
    redis: Connection
    scorer: Scorer
    alerter: Alerter
    publisher: Publisher
    settings: Settings
    metrics: Metrics
    _lanes: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_LANES), init=False)
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    async def run(self, work: Work, earlier: Underway | None = None) -> State:
        """A large fetch goes in parts, so that one is scored while others are read and written.

        Its first parts may run beside the last ones of an `earlier` fetch.
        """
        servers: list[str] = []
        work = replace(
            work, changes=await as_first_sent(self.redis, work.changes, self.settings.time_zone)
        )
        in_parts = len(work.changes.ids) > PART_SUBSCRIBERS
        if earlier and not (in_parts and _may_overlap(earlier.work, work)):
            await asyncio.wait([earlier.task])
            earlier = None
        if not in_parts:
            return await self._run_in_order(work, servers)
        # Each part verifies the stored offsets. They advance only after the last part commits.
        applied = (earlier.work if earlier else work).spans
        unmoved = {partition: (start, start) for partition, (start, _) in applied.items()}
        parts = (
            replace(work, changes=changes, dead_letters=[], spans=unmoved)
            for changes in work.changes.split(PART_SUBSCRIBERS)
        )

        async def lane() -> None:
            async with self._lanes:
                for part in parts:
                    await self._run_in_order(part, servers)

        lanes = (lane() for _ in range(_LANES))
        for failure in filter(None, await asyncio.gather(*lanes, return_exceptions=True)):
            raise failure
        if earlier:  # if it has failed, its offsets have not moved, and these are refused
            await asyncio.wait([earlier.task])
        return await self._run_in_order(replace(work, changes=Changes([])), servers)

    async def _run_in_order(self, work: Work, servers: list[str]) -> State:
        """Safe to interrupt anywhere and to run again, here or on another worker.

        Nothing leaves the process before the commit, which stores the profiles, what is owed to
        Kafka and the offsets as one. Before it, a crash loses nothing, as the offsets have not
        moved. After it, the outbox holds all that is unsent, and any worker will send it.

        `servers` notes the Redis processes of a fetch's first read. Others may have lost its
        earlier commits, and must not get its offsets.
        """
        changes, timed = work.changes, self.metrics.timed
        while True:
            with timed("read"):
                profiles, state = await self._read(changes.ids)
                state.check(work.spans)
                servers[:] = servers or state.servers
                if servers != state.servers or not is_migrated(state, self.settings):
                    raise RestartedError
            with timed("merge"):
                calendar = state.calendar(self.settings.all_feeds)
                update = Update.of(profiles, merge(profiles, changes, calendar))
                late_days = self.settings.records.late_days
                expire_records(profiles, calendar, late_days)
                update.refused = list(_refused_records(update.merged, late_days))
                _attach_progress(update, work, state, self.settings)
            with timed("score"):
                shadow = await self._score(update, state, work.sweeping)
            with timed("commit"):
                committed = await commit(self.redis, update)
            with timed("publish"):
                await self.publisher.drain(committed.entries, profiles, shadow)
            self.metrics.count(update, committed, work.oldest_event_ms)
            if not committed.lost.any():
                return state
            changes = changes.only(committed.lost)

    async def _read(self, ids: list[str]) -> tuple[Profiles, State]:
        """One lane at a time, or all would compute together, and then all wait together."""
        async with self._turn:
            # In this order, so that the calendar is no older than any score just read.
            profiles = await read_profiles(self.redis, ids)
            state = await read_state(self.redis)
            # Other lanes' requests go out first, so that the servers work during our arithmetic.
            for _ in range(_LOOP_TURNS):
                await asyncio.sleep(0)
        return profiles, state

    async def _score(
        self, update: Update, state: State, sweeping: bool
    ) -> dict[ModelName, Prediction]:
        """Scores the profiles whose score is out of date. Returns the shadow models' answers."""
        profiles, feeds = update.profiles, self.settings.all_feeds
        calendar = state.calendar(feeds)
        damaged = profiles.damaged()
        present = profiles.holds_data() & ~damaged
        if sweeping:
            update.delete = present & self._long_gone(update, calendar)
        gone = update.delete | damaged | (update.write & ~present)
        profiles.forget_scores(gone)
        update.write |= gone
        update.announce |= gone

        fingerprint = self.scorer.versions.score_fingerprint(state.scoring_inputs(feeds))
        stale = present & ~gone & (profiles.fixed["score_fingerprint"] != fingerprint)
        if not (stale.any() and self.scorer.versions.live):
            return {}  # once a model is served, the sweep scores what has been merged meanwhile
        chosen, now = profiles.where(stale), datetime.now(self.settings.time_zone)
        assessment = await self.scorer.assess(chosen, calendar, now)
        chosen.fixed["score_fingerprint"] = np.where(assessment.scored, fingerprint, 0)
        # The sweep that follows a backfill only scores: history raises no alerts.
        quiet = sweeping and state.just_backfilled(to_day(now.date()))
        raised = [] if quiet else await self.alerter.raise_alerts(chosen, assessment, now)
        if chosen is not profiles:
            profiles.fixed[stale] = chosen.fixed

        self.metrics.count_dropped_shadows(assessment.shadow_dropped, len(chosen))
        rows = np.flatnonzero(stale)
        update.write |= stale
        update.announce[rows] = assessment.scored
        update.unscored[rows] = ~assessment.scored
        update.alerts = [(rows[row], alert) for row, alert in raised]
        return {model: found.spread(stale) for model, found in assessment.shadow.items()}

    def _long_gone(self, update: Update, calendar: Calendar) -> NDArray[np.bool_]:
        profiles, days = update.profiles, self.settings.worker.expire_after_days
        untouched = profiles.fixed["changed_on"] < utc_day() - _EXPIRY_RESPITE_DAYS
        return np.asarray(untouched & (profiles.last_heard() < last_closed(calendar) - days))


def _may_overlap(earlier: Work, later: Work) -> bool:
    """Merging ignores order, except that of a correction and the totals around it.

    And no event may raise an alert before the opt-outs that were fetched ahead of it are in.
    """
    if earlier.changes.consents:
        return False
    ends = {partition: end for partition, (_, end) in earlier.spans.items()}
    starts = {partition: start for partition, (start, _) in later.spans.items()}
    usages = (*earlier.changes.usage.values(), *later.changes.usage.values())
    return ends == starts and not any(usage.correction.any() for usage in usages)


def _refused_records(merged: Merged, late_days: int) -> Iterator[tuple[int, DeadLetter]]:
    refusals = {
        RecordOutcome.TOO_LATE: RejectedError(
            "too_late",
            f"It is over {late_days} days late, so it cannot be told from a repeat. If it is "
            "new, run `retainer backfill` on all of that day's records.",
        ),
        RecordOutcome.TOO_MANY: RejectedError(
            "too_many", f"Its subscriber has over {MAX_DAILY_RECORDS:,} records on that day"
        ),
    }
    for records, outcomes, _, _ in merged.counted.values():
        for outcome, why in refusals.items():
            for at in np.flatnonzero(outcomes == outcome):
                yield records.row[at], dead_letter(records.origin[at], why)


def _attach_progress(update: Update, work: Work, state: State, settings: Settings) -> None:
    """The offsets and dead letters that Redis has not got yet."""
    update.servers = state.servers
    update.spans = {p: span for p, span in work.spans.items() if span[1] > (state.offset(p) or 0)}
    update.dead_letters = [
        letter
        for letter in work.dead_letters
        if letter.offset >= (state.buckets[0].offset((letter.topic, letter.partition)) or 0)
    ]
    sources = input_topics(settings)
    for partition, (_, end) in update.spans.items():
        if count := max(end - (state.buckets[0].offset(partition) or 0), 0):
            update.counts[f"messages.{sources[partition[0]]}"] += count
    if update.spans:
        update.counts.update({f"ignored.{why}": count for why, count in work.ignored.items()})
    update.counts.update(f"refused.{sources[letter.topic]}" for letter in update.dead_letters)
