"""Makes Faust hand its agent whole fetches. All use of Faust's private parts is in this module.

Per event, Faust costs 150 µs, and its own acks lose data. Here Redis holds the offsets that count:
the agent says where to read from, and commits to Kafka only serve lag monitoring.
"""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from retainer.schemas.errors import UnavailableError
from retainer.schemas.servers import KafkaSettings
from retainer.store.state import Partition
from retainer.stream.kafka import client_options, input_topics, kafka_errors

MAX_RECORDS = 4096
_COMMIT_EVERY_S = 1


@dataclass
class Fetch:
    """Every assigned partition has a span, also if nothing came from it."""

    records: list[list[Any]] = field(default_factory=list)  # a list per partition
    spans: dict[Partition, tuple[int, int]] = field(default_factory=dict)
    lag: dict[Partition, int] = field(default_factory=dict)


class Handler(Protocol):
    patience_s: float  # how long the next fetch may wait for a first record

    async def starting_offsets(self, partitions: list[Partition]) -> dict[Partition, int]: ...

    async def handle(self, fetch: Fetch) -> bool:
        """False asks for the partitions to be read again from `starting_offsets`."""

    def fail(self, error: Exception) -> None: ...


def build_app(settings: KafkaSettings, handler: Handler) -> Any:
    app = _App(
        settings.group,
        broker="kafka://unused",  # the consumer takes its options from `settings`
        TableManager=_NoTables,
        web_enabled=False,
        topic_allow_declare=False,
        stream_wait_empty=False,
    )
    app.kafka, app.handler, app.handled = settings, handler, asyncio.Queue()
    inputs = app.topic(*input_topics(settings), schema=_CarriedFetch(), acks=False)

    async def score_fetches(fetches: AsyncIterator[Fetch]) -> None:
        async for fetch in fetches:
            try:
                app.handled.put_nowait(await handler.handle(fetch))
            except Exception as error:  # Faust would restart the agent, and skip the fetch
                handler.fail(error)

    app.agent(inputs)(score_fetches)
    return app


class _CarriedFetch(faust.Schema):  # type: ignore[misc]
    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class _NoTables(TableManager):  # type: ignore[misc]
    async def wait_until_tables_registered(self) -> None: ...

    async def wait_until_recovery_completed(self) -> bool:
        return False


class _Boot(BootStrategy):  # type: ignore[misc]
    """No producer, leader topic, tables or web server."""

    def server(self) -> list[Any]:
        return [self.app.consumer, self.app.agents, self.app.topics, self.app._fetcher]


class _App(faust.App):  # type: ignore[misc]
    BootStrategy = _Boot

    def _create_directories(self) -> None: ...

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)


class _Reader(ConsumerRebalanceListener):  # type: ignore[misc]
    """Drives the aiokafka consumer, on Faust's consumer thread."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._assignments = 0
        self._positioned_for: int | None = None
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
            metadata_max_age_ms=30_000,  # so that added partitions are noticed
        )

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self._assignments += 1

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._assignments += 1

    async def assignment(self) -> tuple[int, list[Partition]]:
        return self._assignments, [tuple(tp) for tp in self.consumer.assignment()]

    async def seek(self, assignment: int, offsets: dict[Partition, int]) -> None:
        self._positioned_for = None
        if assignment == self._assignments and offsets.keys() == self.consumer.assignment():
            for partition, offset in offsets.items():
                self.consumer.seek(TopicPartition(*partition), offset)
            self._positioned_for = assignment

    async def fetch(self, timeout_s: float) -> Fetch | None:
        """None if the consumer must be told where to read from first."""
        if self._positioned_for != self._assignments:
            return None
        starts = self._positions()
        self._commit_now_and_then(starts)
        try:
            with kafka_errors(self._settings):
                fetched = await self._records(timeout_s)
        except UnavailableError:  # an offset out of range too: `starting_offsets` will say so
            self._positioned_for = None
        if self._positioned_for != self._assignments:
            return None
        ends = self._positions()  # beyond the last record, where transaction markers follow it
        return Fetch(
            list(fetched.values()),
            {(tp.topic, tp.partition): (starts[tp], ends[tp]) for tp in ends},
            {
                (tp.topic, tp.partition): max((self.consumer.last_stable_offset(tp) or 0) - end, 0)
                for tp, end in ends.items()
            },
        )

    async def _records(self, timeout_s: float) -> dict[Any, list[Any]]:
        # During a rebalance, getmany waits without end; the worker has chores to get back to.
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s + 1):
                fetched = await self.consumer.getmany(
                    timeout_ms=timeout_s * 1000, max_records=MAX_RECORDS
                )
                return dict(fetched)
        return {}

    def _positions(self) -> dict[Any, int]:
        assignment = self.consumer._subscription.subscription.assignment
        return {tp: assignment.state_value(tp).position for tp in self.consumer.assignment()}

    def _commit_now_and_then(self, applied: dict[Any, int]) -> None:
        async def commit() -> None:
            with suppress(errors.KafkaError):
                await self.consumer.commit(applied)

        idle = self._committing is None or self._committing.done()
        if applied and idle and time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
            self._committed_at = time.monotonic()
            self._committing = asyncio.create_task(commit())


class _Thread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    def _create_consumer(self, loop: Any) -> Any:
        self.reader = self._rebalance_listener = _Reader(self.app.kafka)
        return self.reader.consumer

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust's watch on its own acks. The worker's liveness probe watches progress."""


class _Consumer(driver.Consumer):  # type: ignore[misc]
    def _new_consumer_thread(self) -> Any:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[Any, Any]]:
        """One message per fetch, and the next only when the agent is done: memory stays flat."""
        app, carrier = self.app, TP(input_topics(self.app.kafka)[0], 0)
        await app.topics.maybe_wait_for_subscriptions()
        await app.topics.on_partitions_assigned({carrier})
        app.flow_control.resume()
        follows_on = False
        for number in itertools.count():
            try:
                fetch = await self._next_fetch(follows_on)
            except Exception as error:
                app.handler.fail(error)
                await asyncio.Event().wait()  # until the app is stopped
            message = ConsumerMessage(*carrier, number, 0, 0, [], None, fetch, b"", 0, 0, carrier)
            yield carrier, message
            follows_on = await app.handled.get()

    async def _next_fetch(self, follows_on: bool) -> Fetch:
        reader, handler = self._thread.reader, self.app.handler
        in_thread: Callable[..., Awaitable[Any]] = self._thread.call_thread
        fetch = await in_thread(reader.fetch, handler.patience_s) if follows_on else None
        if fetch is None:
            assignment, partitions = await in_thread(reader.assignment)
            await in_thread(reader.seek, assignment, await handler.starting_offsets(partitions))
            fetch = await in_thread(reader.fetch, handler.patience_s)
        if fetch is None:
            await asyncio.sleep(0.1)
        return fetch or Fetch()


class _Transport(driver.Transport):  # type: ignore[misc]
    Consumer = _Consumer
