"""The agent's work: each fetch through the batch, then maintenance, waiting out any server."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import structlog

from retainer.kafka.cluster import Cluster
from retainer.kafka.decoder import Decoder
from retainer.kafka.topics import input_topics, urgent_topics
from retainer.schemas.days import clock_ms
from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.store.migration import ensure_migrated
from retainer.store.state import BehindError, Partition, RestartedError, State
from retainer.store.workers import WorkerReport, publish_report
from retainer.stream.batch import BatchRunner, Underway, Work
from retainer.stream.maintenance import Maintenance
from retainer.stream.probes import STARTING, Health
from retainer.stream.reader import Fetch
from retainer.stream.recovery import recover, starting_offsets
from retainer.stream.watermarks import due_day

log = structlog.get_logger()

_T = TypeVar("_T")
_IDLE_PATIENCE_S = 0.5
_LONGEST_PAUSE_S = 2
_REPORT_EVERY_S = 1


async def retry_until_available(
    step: Callable[[], Awaitable[_T]],
    health: Health,
    between: Callable[[], Awaitable[None]] | None = None,
) -> _T:
    """Runs a step again until no server is in its way."""
    pause_s = 0.1
    while True:
        try:
            return await step()
        except UnavailableError as error:
            if str(error) != health.waiting_for:
                log.warning("waiting", cause=str(error))
            health.turn(waiting_for=str(error))
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        if between:
            await between()


class Worker:
    def __init__(self, runner: BatchRunner, cluster: Cluster, health: Health, http: str) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.patience_s = 0.0
        self.urgent_topics = urgent_topics(runner.settings)
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._busy = asyncio.Lock()  # held through a fetch, so that a stop can wait for its end
        self._runner = runner
        self._cluster = cluster
        self._health = health
        self._decoder = Decoder(runner.settings)
        self._maintenance = Maintenance(runner, cluster, self.name)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._underway: Underway | None = None
        self._due_maintenance: asyncio.Task[None] | None = None
        self._report = WorkerReport(self.name, http, time.time(), 0, 0, None, None)
        self._events_since_report = 0
        self._shown_at = 0.0
        runner.metrics.expect_topics(input_topics(runner.settings))

    async def start(self) -> None:
        self._heartbeat = asyncio.create_task(self._report_for_ever())
        await self._with_recovery(self._migrate)
        await self._with_recovery(self._maintenance.refresh_versions)
        self._maintenance.closer.topics = await self._with_recovery(self._cluster.input_topics)
        self._health.turn(STARTING)

    @property
    def topics(self) -> list[str]:
        return self._maintenance.closer.topics

    async def starting_offsets(self, partitions: list[Partition]) -> dict[Partition, int]:
        redis = self._runner.redis
        return await self._with_recovery(lambda: starting_offsets(redis, self._cluster, partitions))

    async def handle(self, fetch: Fetch) -> bool:
        """With a backlog, it returns once the fetch before is applied, so that no core waits."""
        async with self._busy:
            earlier, work = self._underway, await self._decode(fetch)
            task = self._spawn(self._apply(work, fetch, earlier))
            self._underway = Underway(work, task)
            if fetch.backlog and (earlier is None or await earlier.task):
                return True
            applied, self._underway = await task, None
            return applied and (earlier is None or earlier.task.result())

    async def finish(self, timeout_s: float) -> None:
        """Finishing what is under way saves others from redoing it. It is not needed for safety."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._busy.acquire()
                await asyncio.gather(*self._tasks, return_exceptions=True)
        for task in (*self._tasks, self._heartbeat):
            task.cancel()

    def fail(self, error: Exception) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    def _spawn(self, job: Coroutine[None, None, _T]) -> asyncio.Task[_T]:
        def ended(task: asyncio.Task[_T]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self.fail(error)

        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(ended)
        return task

    async def _decode(self, fetch: Fetch) -> Work:
        metrics = self._runner.metrics
        await self._with_recovery(lambda: self._decoder.prepare(fetch.records))
        with metrics.timed("decode"):
            decoded = self._decoder.decode(fetch.records, clock_ms())
        oldest_ms = min((records[0].timestamp for records in fetch.records), default=None)
        for records in fetch.records:
            metrics.events.labels(records[0].topic).inc(len(records))
            self._events_since_report += len(records)
        fetch.records.clear()  # the largest thing in memory, and Faust holds on to the fetch
        if decoded.deletions:  # first, as that topic is the record that no restore can undo
            await self._with_recovery(lambda: self._runner.publisher.record(decoded.deletions))
        return Work(decoded.changes, decoded.dead_letters, fetch.spans, oldest_ms, decoded.ignored)

    async def _apply(self, work: Work, fetch: Fetch, earlier: Underway | None) -> bool:
        try:
            state = await self._with_recovery(lambda: self._runner.run(work, earlier))
        except BehindError:
            log.warning("rewinding", cause="Redis has not got the events before this fetch")
            self._runner.metrics.rewinds.inc()
            return False
        self._note_progress(work, fetch, state)
        await self._maintain(state, caught_up=not any(fetch.lag.values()))
        return True

    async def _maintain(self, state: State, caught_up: bool) -> None:
        # Beside the fetches, as another worker's would be, so that no alert waits for them.
        if self._due_maintenance is None or self._due_maintenance.done():
            self._due_maintenance = self._spawn(self._run_due_maintenance())
        self.patience_s = _IDLE_PATIENCE_S
        try:
            if caught_up and await self._maintenance.sweep_a_page(state):
                self.patience_s = 0
        except RestartedError:
            pass  # the next batch recovers
        except UnavailableError as error:
            log.warning("sweep_postponed", cause=str(error))

    async def _run_due_maintenance(self) -> None:
        with suppress(RestartedError):  # the next batch recovers
            await self._maintenance.run_due()

    async def _with_recovery(self, step: Callable[[], Awaitable[_T]]) -> _T:
        async def recovering() -> _T:
            while True:
                try:
                    return await step()
                except RestartedError:
                    log.info("recovering", cause="Redis is new, restarted or backfilled")
                    await self._migrate()
                    await recover(self._runner.redis, self._cluster, self._runner.settings)

        return await retry_until_available(recovering, self._health, self._while_waiting)

    async def _migrate(self) -> None:
        def on_progress(_: int) -> None:
            self._health.turn("the store's migration, which it is running")

        await ensure_migrated(self._runner.redis, self._runner.settings, on_progress)

    async def _while_waiting(self) -> None:
        self._runner.metrics.waits.inc()
        with suppress(UnavailableError):  # the version that we asked for may have been unloaded
            await self._maintenance.refresh_versions()

    def _note_progress(self, work: Work, fetch: Fetch, state: State) -> None:
        metrics = self._runner.metrics
        self._health.turn(self._maintenance.waiting_for)
        if self._maintenance.waiting_for:  # fetches from a Kafka that is away are merely empty
            metrics.waits.inc()
        self._report.partitions = len(work.spans)
        if work.oldest_event_ms is not None:
            self._report.latency_ms = max(time.time() * 1000 - work.oldest_event_ms, 0)
        if time.time() - self._shown_at >= _REPORT_EVERY_S:
            self._shown_at = time.time()
            metrics.show_lag({p: lag + fetch.blocked.get(p, 0) for p, lag in fetch.lag.items()})
            settings = self._runner.settings
            metrics.show_held(settings.rules, state.held_rules)
            metrics.show_calendar(
                state.calendar(settings.all_feeds), due_day(settings, time.time())
            )

    async def _report_for_ever(self) -> None:
        """Beside the batches, so that a worker which a server holds up is still heard from."""
        report, health, delays = self._report, self._health, self._maintenance.closer.delays
        while True:
            await asyncio.sleep(_REPORT_EVERY_S)
            now = time.time()
            self._runner.metrics.show_delays(delays, self._runner.settings.all_feeds, now)
            report.events_per_s = self._events_since_report / (now - report.reported_at_s)
            report.reported_at_s, self._events_since_report = now, 0
            report.waiting_for = health.waiting_for if health.live else "a batch that is stuck"
            report.unapplied_since_s = delays.unapplied_since_s
            report.unclosed_since_s = delays.unclosed_since_s
            if report.waiting_for != STARTING:
                with suppress(RetainerError):  # the batches meet it too, and say so
                    await publish_report(self._runner.redis, report)
