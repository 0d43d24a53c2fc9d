"""Produces many messages at a time, and returns once Kafka has them."""

import asyncio
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self, TypeAlias

from aiokafka import AIOKafkaProducer, errors

from retainer.kafka.byte_budget import ByteBudget
from retainer.kafka.clients import (
    REQUEST_TIMEOUT_S,
    MissingTopicError,
    client_options,
    kafka_errors,
)
from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.settings.servers import KafkaSettings

Message: TypeAlias = tuple[bytes, bytes | None]  # key and value; no value is a tombstone

# For a batch and for a whole request. A topic's default max.message.bytes is a little more, and
# Event Hubs closes the connection on a request above 1,046,528 bytes.
USUAL_LIMIT_BYTES = 1_000_000
_LEAST_LIMIT_BYTES = 1000
_RECORD_OVERHEAD_BYTES = 24
_BATCH_OVERHEAD_BYTES = 300  # in a request: its topic's name, its partition and its length


class Producer:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._client: Any = None
        self._connecting = asyncio.Lock()
        self._unacknowledged = ByteBudget(USUAL_LIMIT_BYTES)
        self._limits: dict[str, int] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disconnect()

    def limit_bytes(self, topic: str) -> int:
        """What a batch for this topic may weigh, as far as its refusals have shown."""
        return self._limits.get(topic, USUAL_LIMIT_BYTES)

    async def deliver(
        self, topic: str, messages: Sequence[Message], timestamp_ms: int | None = None
    ) -> None:
        """In order per key. After an `UnavailableError`, some may have been delivered."""
        if not messages:
            return
        try:
            with kafka_errors(self._settings):
                async with asyncio.timeout(2 * REQUEST_TIMEOUT_S):
                    await self._deliver(topic, messages, timestamp_ms)
        except UnavailableError:
            await self._disconnect()  # an idempotent producer does not recover from every error
            raise

    async def _deliver(
        self, topic: str, messages: Sequence[Message], timestamp_ms: int | None
    ) -> None:
        client = await self._connected()
        unacknowledged, limit = self._unacknowledged, self.limit_bytes(topic)

        async def send(partition: int, its_messages: list[Message]) -> None:
            for batch in _batches(client, its_messages, limit, timestamp_ms):
                # aiokafka puts all batches that wait for a broker in one request, of any topic.
                async with unacknowledged.holding(batch.size() + _BATCH_OVERHEAD_BYTES):
                    await (await client.send_batch(batch, topic, partition=partition))

        count = await self._partition_count(client, topic)
        sends = [asyncio.create_task(send(*item)) for item in partitioned(messages, count).items()]
        try:
            await asyncio.gather(*sends)
        except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
            if limit <= _LEAST_LIMIT_BYTES:
                raise RetainerError(f"Raise max.message.bytes of the topic {topic}.") from None
            self._limits[topic] = limit // 4
            raise
        finally:
            for task in sends:
                task.cancel()

    async def _partition_count(self, client: Any, topic: str) -> int:
        try:
            return len(await client.partitions_for(topic))
        except errors.UnknownTopicOrPartitionError:  # also raised when no broker answers
            if await client.client.force_metadata_update():
                raise MissingTopicError(self._settings, [topic]) from None
            raise TimeoutError from None

    async def _connected(self) -> Any:
        async with self._connecting:
            if self._client is None:
                # The last client's batches may never be answered.
                self._unacknowledged = ByteBudget(USUAL_LIMIT_BYTES)
                self._client = AIOKafkaProducer(
                    **client_options(self._settings),
                    enable_idempotence=True,
                    max_batch_size=2 * USUAL_LIMIT_BYTES,  # _batches decides, not this
                )
                await self._client.start()
            return self._client

    async def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client is None:
            return
        # stop() would flush first, without end if Kafka is away. What was awaited is delivered.
        if task := client._sender.sender_task:
            task.cancel()
        with suppress(TimeoutError, errors.KafkaError):
            await asyncio.wait_for(client.stop(), 2)
        await client.client.close()


def partitioned(messages: Sequence[Message], count: int) -> dict[int, list[Message]]:
    """As librdkafka does. Both libraries' murmur2 is pure Python, and 50 times slower."""
    by_partition: list[list[Message]] = [[] for _ in range(count)]
    for message in messages:
        by_partition[zlib.crc32(message[0]) % count].append(message)
    return {partition: some for partition, some in enumerate(by_partition) if some}


def _batches(
    client: Any, messages: list[Message], limit: int, timestamp_ms: int | None
) -> list[Any]:
    batches, room = [], 0
    for key, value in messages:
        size = len(key) + len(value or b"") + _RECORD_OVERHEAD_BYTES
        if size > room:
            batches.append(client.create_batch())
            room = limit
        room -= size
        batches[-1].append(key=key, value=value, timestamp=timestamp_ms)
    return batches
