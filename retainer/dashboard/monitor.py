"""What a running dashboard knows, and the background work that keeps it current."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import structlog
from filelock import FileLock, Timeout

from retainer.dashboard.cache import CachedValue
from retainer.dashboard.outcomes import judge
from retainer.dashboard.rankings import Rankings
from retainer.dashboard.recorder import Recorder
from retainer.insights.band_history import BandCounts, record_bands
from retainer.insights.database import Database, open_database
from retainer.insights.outcomes import Judged, summarise_judged
from retainer.insights.scoreboard import Scoreboard
from retainer.jobs.status import read_status
from retainer.kafka.cluster import Cluster
from retainer.schemas.errors import RetainerError
from retainer.serving.client import ServingClient
from retainer.settings.root import Settings
from retainer.store.connection import Connection
from retainer.store.workers import read_reports

log = structlog.get_logger()

PULSES = 120
_PULSE_EVERY_S = 2.5
_SAVE_EVERY_S, _SAVE_ERASURES_EVERY_S = 60, 10


class Monitor:
    def __init__(
        self, settings: Settings, database: Database, redis: Connection, serving: ServingClient
    ) -> None:
        self.settings, self.database, self.redis, self.serving = settings, database, redis, serving
        self._snapshot_path = settings.dashboard.store / "scores.msgpack"
        self.board = Scoreboard.load(self._snapshot_path)
        self._saved_revision, self._saved_erasures = self.board.revision, 0
        self._saved_at = time.monotonic()
        self.recorder = Recorder(database, settings, self.board)
        self.status = CachedValue(partial(read_status, settings), fresh_s=2)
        self.pulses: deque[float] = deque(maxlen=PULSES)  # events a second, over all workers
        self.simulated = False
        self.judged: Judged | None = None
        self.waiting_for: dict[str, str] = {}  # by chore
        self._standings: Rankings | None = None
        self._bands_noted, self._verdicts = -1, 0
        self._summed_up: tuple[int, ...] = ()

    def standings(self) -> Rankings:
        is_whole = self.recorder.behind == 0
        if self._standings is None or not self._standings.is_current(is_whole):
            self._standings = Rankings(self.board, is_whole)
        return self._standings

    async def run(self) -> None:
        """Until it is cancelled. A fault that is no server's absence ends it."""
        chores = {self._record: 2, self._take_pulse: _PULSE_EVERY_S, self._note_bands: 5}
        chores |= {self._judge: 300, self._sum_up: 5, self._save_now_and_then: 2}
        try:
            async with asyncio.TaskGroup() as group:
                for chore, period_s in chores.items():
                    group.create_task(self._repeat(chore, period_s))
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None  # so that a full disk gets its one-line message

    async def save(self) -> None:
        revision, erasures = self.board.revision, self.recorder.erasures_seen
        if (revision, erasures) != (self._saved_revision, self._saved_erasures):
            await asyncio.to_thread(self.board.snapshot().write, self._snapshot_path)
            if erasures != self._saved_erasures:
                await asyncio.to_thread(self._empty_journal)
        self._saved_revision, self._saved_erasures = revision, erasures
        self._saved_at = time.monotonic()

    async def _repeat(self, chore: Callable[[], Awaitable[None]], period_s: float) -> None:
        name = chore.__name__
        while True:
            try:
                await chore()
                self.waiting_for.pop(name, None)
            except RetainerError as error:
                if name not in self.waiting_for:
                    log.warning("waiting", problem=str(error))
                self.waiting_for[name] = str(error)
            await asyncio.sleep(1 if name in self.waiting_for else period_s)

    async def _record(self) -> None:
        async with Cluster(self.settings) as cluster:
            await cluster.ensure_topics()
            self.waiting_for.pop(self._record.__name__, None)
            await self.recorder.catch_up(cluster)
            await self.recorder.follow(cluster)

    async def _take_pulse(self) -> None:
        self.pulses.append(sum(report.events_per_s for report in await read_reports(self.redis)))

    async def _note_bands(self) -> None:
        # Half a replay is no picture of any moment.
        if (
            self.recorder.behind == 0
            and len(self.board)
            and self._bands_noted != self.board.revision
        ):
            standings = self.standings()
            with self.database:
                for model, counts in standings.bands.items():
                    record_bands(self.database, model, BandCounts(time.time(), counts))
            self._bands_noted = standings.revision

    async def _judge(self) -> None:
        while self.recorder.behind != 0:
            await asyncio.sleep(0.5)
        self._verdicts += await judge(self.database, self.redis, self.settings)

    async def _sum_up(self) -> None:
        (by_others,) = self.database.execute("PRAGMA data_version").fetchone()
        state = self._verdicts, self.recorder.erasures_seen, by_others
        if state != self._summed_up:
            self.judged, self._summed_up = await asyncio.to_thread(self._summarise), state

    async def _save_now_and_then(self) -> None:
        has_erased = self.recorder.erasures_seen != self._saved_erasures
        period_s = _SAVE_ERASURES_EVERY_S if has_erased else _SAVE_EVERY_S
        if time.monotonic() - self._saved_at > period_s:
            await self.save()

    def _summarise(self) -> Judged:
        with open_database(self.settings.dashboard.store) as database:
            return summarise_judged(database)

    def _empty_journal(self) -> None:
        """Deleted rows are overwritten in the file, but would linger in its journal."""
        with open_database(self.settings.dashboard.store) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


@asynccontextmanager
async def open_monitor(settings: Settings) -> AsyncIterator[Monitor]:
    """Connects to nothing yet, so it opens while servers are away."""
    folder = settings.dashboard.store
    async with AsyncExitStack() as stack:
        redis = await stack.enter_async_context(Connection(settings.redis))
        serving = await stack.enter_async_context(ServingClient(settings.serving))
        database = stack.enter_context(open_database(folder))
        try:
            stack.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout:
            raise RetainerError(
                f"Another dashboard is using {folder}. Stop it, or set dashboard.store."
            ) from None
        monitor = Monitor(settings, database, redis, serving)
        yield monitor
        await monitor.save()
