"""Makes Faust hand its agent whole fetches. All use of Faust's private parts is in this module.

Per event, Faust costs 150 µs, and its own acks lose data. Here Redis holds the offsets that count:
the agent says where to read from, and commits to Kafka only serve lag monitoring.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol

import faust
from aiokafka import errors
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from retainer.kafka.cluster import stop_consumer
from retainer.settings.servers import KafkaSettings
from retainer.store.state import Partition
from retainer.stream.reader import Fetch, Reader


class Handler(Protocol):
    patience_s: float  # how long the next fetch may wait for a first record
    urgent_topics: set[str]

    @property
    def topics(self) -> list[str]:
        """Those to read. An optional one may appear at any time."""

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
    app.first_topics = handler.topics
    inputs = app.topic(*app.first_topics, schema=_CarriedFetch(), acks=False)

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


class _Thread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    def _create_consumer(self, loop: Any) -> Any:
        self.reader = Reader(self.app.kafka, self.app.handler.urgent_topics)
        self._rebalance_listener = None  # Faust has no state of ours to save or recover
        return self.reader.consumer

    async def on_start(self) -> None:
        while not self.should_stop:
            try:
                await super().on_start()
                return
            except errors.KafkaConnectionError:
                await stop_consumer(self._consumer)
                await asyncio.sleep(1)

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust's watch on its own acks. The worker's liveness probe watches progress."""


class _Consumer(driver.Consumer):  # type: ignore[misc]
    def _new_consumer_thread(self) -> Any:
        self._subscribed = asyncio.Event()
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def subscribe(self, topics: Any) -> None:
        await super().subscribe(topics)
        self._topics = sorted(topics)
        self._subscribed.set()

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[Any, Any]]:
        """One message per fetch, and the next only when the agent asks: memory stays flat."""
        # Faust routes by partition. Every fetch travels under this one, whoever is assigned it.
        app, carrier = self.app, TP(self.app.first_topics[0], 0)
        await self._subscribed.wait()
        await app.topics.on_partitions_assigned({carrier})
        app.flow_control.resume()
        follows_on, generation = False, app.consumer_generation_id
        for number in itertools.count():
            try:
                fetch = await self._next_fetch(follows_on)
            except Exception as error:
                app.handler.fail(error)
                await asyncio.Event().wait()  # until the app is stopped
            fields: Any = (*carrier, number, 0, 0, [], None, fetch, b"", 1, 1, carrier)
            yield carrier, Message(*fields, generation_id=generation)
            follows_on = await app.handled.get()

    async def _next_fetch(self, follows_on: bool) -> Fetch:
        reader, handler = self._thread.reader, self.app.handler
        in_thread: Callable[..., Awaitable[Any]] = self._thread.call_thread
        if handler.topics != self._topics:
            await self.subscribe(handler.topics)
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
