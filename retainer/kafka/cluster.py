"""Kafka apart from the consumer group: topics, offsets, and reading a topic."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaConsumer, TopicPartition

from retainer.kafka.admin import EARLIEST, LATEST, Admin
from retainer.kafka.clients import (
    REQUEST_TIMEOUT_S,
    MissingTopicError,
    client_options,
    kafka_errors,
    stop_consumer,
)
from retainer.kafka.topics import (
    COMPACTED,
    compaction_problems,
    input_topics,
    optional_topics,
    topic_configs,
)
from retainer.schemas.errors import RetainerError
from retainer.settings.root import Settings
from retainer.store.state import Partition

__all__ = ["Cluster", "Extent", "client_options", "kafka_errors", "stop_consumer"]


class Extent(NamedTuple):
    first: int
    end: int  # the last stable offset: an open transaction holds it back
    high_watermark: int  # the end, counting the records behind an open transaction


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._kafka = settings.kafka
        self._admin = Admin(self._kafka)

    async def __aenter__(self) -> Self:
        try:
            await self._admin.connect()
        except BaseException:
            self._admin.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._admin.close()

    async def ensure_topics(self) -> None:
        """Creates the missing ones. Raises if it may not, or if there are `topic_problems`."""
        wanted, existing = topic_configs(self._settings), await self._admin.topics()
        missing = {name: wanted[name] for name in sorted(wanted.keys() - existing)}
        refused = dict.fromkeys(missing, "kafka.create_topics is false")
        if missing and self._kafka.create_topics:
            refused = await self._admin.create_topics(missing)
        optional = optional_topics(self._settings)
        if needed := {topic: why for topic, why in refused.items() if topic not in optional}:
            raise self._refusal(needed)
        await self._asking(self._wait_until_known([t for t in wanted if t not in refused]))
        if problems := await self.topic_problems():
            raise RetainerError("\n".join(problems))

    async def topic_problems(self) -> list[str]:
        """Topics that are not compacted as they must be. It needs DescribeConfigs to find any."""
        policies = await self._admin.cleanup_policies(map(self._kafka.topic, COMPACTED))
        return compaction_problems(self._kafka, policies)

    async def has_topic(self, name: str) -> bool:
        """Takes the name that the topic has in Kafka. Raises if this user may not know."""
        with suppress(MissingTopicError):
            return bool(await self.partitions([name]))
        return False

    async def partitions(self, topics: Iterable[str]) -> list[Partition]:
        return await self._admin.partitions(topics)

    async def input_partitions(self) -> list[Partition]:
        settings = self._settings
        return await self._admin.partitions(input_topics(settings), optional_topics(settings))

    async def input_topics(self) -> list[str]:
        """Those that this cluster has."""
        return sorted({topic for topic, _ in await self.input_partitions()})

    async def extents(self, partitions: Iterable[Partition]) -> dict[Partition, Extent]:
        wanted = list(partitions)
        # Offsets only grow, so asking in this order keeps first <= end <= high_watermark.
        first = await self._admin.offsets(wanted, EARLIEST)
        end = await self._admin.offsets(wanted, LATEST)
        high_watermark = await self._admin.offsets(wanted, LATEST, "read_uncommitted")
        return {p: Extent(first[p], end[p], high_watermark[p]) for p in wanted}

    async def group_has_committed(self) -> bool:
        """On this deployment's input topics: another deployment may share the group."""
        committed = await self._admin.committed_topics(self._kafka.group)
        return not committed.isdisjoint(input_topics(self._settings))

    async def offsets_since(self, topics: list[str], since_ms: int) -> dict[Partition, int]:
        ends = await self._admin.offsets(await self.partitions(topics), LATEST)
        found = await self._admin.offsets(ends, max(since_ms, 0))
        return {p: found[p] if found[p] >= 0 else end for p, end in ends.items()}

    async def read(
        self, starts: dict[Partition, int], *, until_end: bool
    ) -> AsyncIterator[list[Any]]:
        """Committed records, in lists. A list is empty if nothing came for a moment."""
        ends = await self._admin.offsets(starts, LATEST)
        unread = {TopicPartition(*p) for p in starts if not until_end or starts[p] < ends[p]}
        if not unread:
            return
        reader = AIOKafkaConsumer(
            **client_options(self._kafka),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
        )
        try:
            await self._asking(reader.start())
            reader.assign(list(unread))
            for partition in unread:
                reader.seek(partition, starts[partition])
            while unread:
                fetched = await self._asking(reader.getmany(*unread, timeout_ms=200))
                yield [record for records in fetched.values() for record in records]
                if until_end:
                    unread = {p for p in unread if await self._asking(reader.position(p)) < ends[p]}
        finally:
            await stop_consumer(reader)

    async def read_all(self, topics: list[str], since_ms: int = 0) -> AsyncIterator[list[Any]]:
        async for records in self.read(await self.offsets_since(topics, since_ms), until_end=True):
            yield records

    def _refusal(self, reasons: dict[str, str]) -> RetainerError:
        lines = ["Kafka lacks topics that Retainer could not create."]
        for reason in dict.fromkeys(reasons.values()):
            topics = ", ".join(topic for topic in reasons if reasons[topic] == reason)
            lines.append(f"  {topics}: {reason}")
        lines.append("Create them, or name yours under [kafka.topics].")
        if compacted := [topic for topic in map(self._kafka.topic, COMPACTED) if topic in reasons]:
            lines.append(f"Set cleanup.policy=compact on {', '.join(compacted)}.")
        return RetainerError("\n".join(lines))

    async def _wait_until_known(self, topics: list[str]) -> None:
        """Brokers learn of a new topic a moment after the controller has made it."""
        while True:
            with suppress(MissingTopicError):
                await self.partitions(topics)
                return
            await asyncio.sleep(0.05)

    async def _asking(self, request: Any) -> Any:
        with kafka_errors(self._kafka):
            return await asyncio.wait_for(request, REQUEST_TIMEOUT_S)
