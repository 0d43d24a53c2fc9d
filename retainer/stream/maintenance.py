"""What a worker does besides fetches: the sweep, closing days, and picking up after others."""

import random
import time
from collections.abc import Awaitable, Callable

import structlog

from retainer.kafka.cluster import Cluster
from retainer.profiles.changes import Changes
from retainer.schemas.errors import UnavailableError
from retainer.store import sweep
from retainer.store.damaged import damaged_ids
from retainer.store.profiles import unscored_ids
from retainer.store.state import State
from retainer.stream.batch import BatchRunner, Work
from retainer.stream.watermarks import DayCloser

log = structlog.get_logger()

_ABANDONED_AFTER_S = 5


class Maintenance:
    def __init__(self, runner: BatchRunner, cluster: Cluster, worker_name: str) -> None:
        self._runner = runner
        self._worker_name = worker_name
        self.closer = closer = DayCloser(runner.redis, cluster, runner.settings)
        self._periods: dict[Callable[[], Awaitable[None]], float] = {
            self.refresh_versions: 1,
            self._drain_abandoned: 2,
            self._retry_unscored: 2,
            self._count_damaged: 5,
            closer.look: runner.settings.worker.close_every_s,
        }
        self._due_at = dict.fromkeys(self._periods, 0.0)
        self._obstacles: dict[object, str] = {}

    @property
    def waiting_for(self) -> str | None:
        """With no events to fail on, this is how a worker knows that a server is away."""
        return next(iter(self._obstacles.values()), None)

    async def run_due(self) -> None:
        """A task that cannot be done now holds up no event. Its turn comes again."""
        for task, period_s in self._periods.items():
            if time.monotonic() >= self._due_at[task]:
                try:
                    await task()
                    self._obstacles.pop(task, None)
                except UnavailableError as error:
                    if self._obstacles.get(task) != str(error):
                        log.warning("task_postponed", cause=str(error))
                    self._obstacles[task] = str(error)
                self._due_at[task] = time.monotonic() + period_s

    async def sweep_a_page(self, state: State) -> bool:
        """Rescores the out-of-date among the next subscribers. False if there was no page."""
        runner, versions = self._runner, self._runner.scorer.versions
        score_fingerprint = versions.score_fingerprint(
            state.scoring_inputs(runner.settings.all_feeds)
        )
        unswept = sweep.unswept_buckets(state, score_fingerprint) if versions.live else []
        # Each worker keeps to its own order, so that they spread over the buckets.
        for bucket in random.Random(self._worker_name).sample(unswept, len(unswept)):
            if page := await sweep.take_page(
                runner.redis, bucket, score_fingerprint, self._worker_name
            ):
                await runner.run(Work(Changes(page.ids), sweeping=True))
                await sweep.finish_page(runner.redis, page)
                runner.metrics.swept.inc(len(page.ids))
                return True
        return False

    async def refresh_versions(self) -> None:
        scorer = self._runner.scorer
        before = scorer.versions
        await scorer.refresh_versions()
        self._runner.metrics.show_versions(scorer.versions)
        if scorer.versions != before:
            log.info(
                "versions", **{model: at.version for model, at in scorer.versions.live.items()}
            )
            for problem in scorer.versions.refused:
                log.error("version_refused", problem=problem)

    async def _drain_abandoned(self) -> None:
        await self._runner.publisher.drain_abandoned(_ABANDONED_AFTER_S)

    async def _retry_unscored(self) -> None:
        if ids := await unscored_ids(self._runner.redis):
            await self._runner.run(Work(Changes(ids)))

    async def _count_damaged(self) -> None:
        self._runner.metrics.damaged.set(len(await damaged_ids(self._runner.redis)))
