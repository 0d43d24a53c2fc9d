"""The consumer group's member: whole fetches that say exactly which offsets they cover."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from retainer.kafka.cluster import client_options, kafka_errors
from retainer.schemas.errors import UnavailableError
from retainer.settings.servers import KafkaSettings
from retainer.store.state import Partition
from retainer.stream.fetch_allocation import shares

log = structlog.get_logger()

_MAX_RECORDS = 8192
_BACKLOG_RECORDS = 2048
_FIRST_RECORDS = 256  # from whichever partitions have any
# For 100 ms after a reply aiokafka asks for nothing more, so a burst is first seen on only some of
# its partitions. Its opening fetch lasts about that long.
_OPENING_RECORDS = 3072
_TOP_UP_MS = 3
_REFILL_MS = 30
_URGENT_MS = 200
_ASK_EVERY_S = 5  # the answer may queue behind a wait on idle partitions
_COMMIT_EVERY_S = 1


@dataclass
class Fetch:
    """Every assigned partition has a span, also if nothing came from it."""

    records: list[list[Any]] = field(default_factory=list)  # each list is from one partition
    spans: dict[Partition, tuple[int, int]] = field(default_factory=dict)
    lag: dict[Partition, int] = field(default_factory=dict)
    blocked: dict[Partition, int] = field(default_factory=dict)  # behind an open transaction
    backlog: bool = False  # so much is waiting that the next fetch may start before this is applied


class Reader:
    """Drives the aiokafka consumer, on Faust's consumer thread."""

    def __init__(self, settings: KafkaSettings, urgent_topics: Collection[str]) -> None:
        self._settings = settings
        self._sought: Any = None
        self._backlogged = False
        self._ends: dict[Any, int] = {}
        self._asked_at = 0.0
        self._urgent_topics = urgent_topics
        self._urgent_ends: dict[Any, int] | None = None  # as they were at the last seek
        self._last_starts: dict[Any, int] = {}
        self._committed_at = 0.0
        self._committing: asyncio.Task[None] | None = None
        session_ms = int(settings.session_timeout_s * 1000)
        self.consumer = AIOKafkaConsumer(
            **client_options(settings) | {"request_timeout_ms": session_ms + 10_000},
            group_id=settings.group,
            enable_auto_commit=False,
            auto_offset_reset="none",  # a reset would skip lost events without a word
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, 1000),
            max_poll_interval_ms=2**31 - 1,  # waiting for Redis is no reason to leave the group
            fetch_max_wait_ms=100,  # a wait on idle partitions holds up the busy ones' next fetch
            metadata_max_age_ms=30_000,  # so that added partitions are noticed
        )

    async def assignment(self) -> tuple[Any, list[Partition]]:
        """aiokafka's own record of it, which is replaced at each rebalance; and the partitions."""
        return self._assignment(), [tuple(tp) for tp in self.consumer.assignment()]

    async def seek(self, assignment: Any, offsets: dict[Partition, int]) -> None:
        self._sought, self._backlogged, self._urgent_ends = assignment, False, None
        for partition, offset in offsets.items() if self._is_positioned() else ():
            self.consumer.seek(TopicPartition(*partition), offset)

    async def fetch(self, timeout_s: float) -> Fetch | None:
        """None if the consumer must be told where to read from first."""
        if not self._is_positioned():
            return None
        starts = self._positions()
        self._commit_now_and_then(self._last_starts if self._backlogged else starts)
        try:
            with kafka_errors(self._settings):
                fetched = await self._records(timeout_s)
        except UnavailableError as error:  # an offset out of range too: the next seek will say so
            if self._is_positioned():
                log.warning("fetch_failed", cause=str(error))
            self._sought = None
        if not self._is_positioned():
            return None
        ends = self._positions()  # beyond the last record, where transaction markers follow it
        spans = {(tp.topic, tp.partition): (starts[tp], ends[tp]) for tp in ends}
        lag = {(tp.topic, tp.partition): lag for tp, lag in self._lags().items()}
        self._backlogged, self._last_starts = sum(lag.values()) >= _BACKLOG_RECORDS, starts
        return Fetch(fetched, spans, lag, self._blocked(), self._backlogged)

    async def _records(self, timeout_s: float) -> list[list[Any]]:
        """All that has arrived, up to a limit, so batches grow with the backlog."""
        fetched: list[list[Any]] = []

        async def take(most: int, timeout_ms: float, *partitions: Any) -> int:
            got = await self.consumer.getmany(*partitions, timeout_ms=timeout_ms, max_records=most)
            fetched.extend(got.values())
            return sum(map(len, got.values()))

        # During a rebalance, getmany waits without end; the worker has maintenance to get back to.
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s + 1):
                # No usage is read while an opt-out or an erasure is known to be waiting.
                if urgent := await self._urgent():
                    await take(_MAX_RECORDS, _URGENT_MS, *urgent)
                    return fetched
                # What is buffered was fetched before the last batch began, and taking it asks
                # Kafka for what has come since. That is worth a moment's wait.
                taken = await take(_FIRST_RECORDS, 0)
                taken += await take(_FIRST_RECORDS, _TOP_UP_MS if taken else timeout_s * 1000)
                await self._learn_ends()
                if urgent := await self._urgent():
                    taken += await take(_MAX_RECORDS, _REFILL_MS, *urgent)
                    if await self._urgent():
                        return fetched
                most = _MAX_RECORDS if self._backlogged else _OPENING_RECORDS
                for partition, share in shares(self._lags(), max(most - taken, 0)).items():
                    lacking = share - await take(share, 0, partition)
                    # With a backlog there is time for an empty buffer to refill.
                    if lacking and self._backlogged and self._lags().get(partition):
                        await take(lacking, _REFILL_MS, partition)
        return fetched

    async def _urgent(self) -> list[Any]:
        """The partitions that may hold opt-outs or erasures, and have records waiting."""
        if not self._is_positioned():
            return []
        own = [tp for tp in self._sought.tps if tp.topic in self._urgent_topics]
        if self._urgent_ends is None:
            self._urgent_ends = await self.consumer.end_offsets(own) if own else {}
        lags = self._lags()
        return [tp for tp in own if lags.get(tp)]

    async def _learn_ends(self) -> None:
        """aiokafka learns a partition's end only when it refills its buffer, so a backlog asks."""
        if not (self._backlogged and self._is_positioned()):
            self._ends, self._asked_at = {}, 0.0
        elif time.monotonic() - self._asked_at > _ASK_EVERY_S:
            self._ends = await self.consumer.end_offsets(list(self._sought.tps))
            self._asked_at = time.monotonic()

    def _lags(self) -> dict[Any, int]:
        if not self._is_positioned():
            return {}
        seen, asked = self.consumer.last_stable_offset, (self._urgent_ends or {}) | self._ends
        return {
            tp: max(max(seen(tp) or 0, asked.get(tp, 0)) - position, 0)
            for tp, position in self._positions().items()
        }

    def _blocked(self) -> dict[Partition, int]:
        highest, stable = self.consumer.highwater, self.consumer.last_stable_offset
        return {
            (tp.topic, tp.partition): (highest(tp) or 0) - (stable(tp) or 0)
            for tp in self._sought.tps
        }

    def _assignment(self) -> Any:
        # Not a rebalance listener: getmany returns under a new assignment before one is called.
        state = self.consumer._subscription
        return None if state.reassignment_in_progress else state.subscription.assignment

    def _is_positioned(self) -> bool:
        return self._sought is not None and self._sought is self._assignment()

    def _positions(self) -> dict[Any, int]:
        return {tp: self._sought.state_value(tp).position for tp in self._sought.tps}

    def _commit_now_and_then(self, applied: dict[Any, int]) -> None:
        async def commit() -> None:
            with suppress(errors.KafkaError):
                await self.consumer.commit(applied)

        idle = self._committing is None or self._committing.done()
        if applied and idle and time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
            self._committed_at = time.monotonic()
            self._committing = asyncio.create_task(commit())
