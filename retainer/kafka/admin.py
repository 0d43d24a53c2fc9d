"""Topics and offsets, through kafka-python's admin client. It never auto-creates a topic."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType

from retainer.kafka.clients import REQUEST_TIMEOUT_S, MissingTopicError, kafka_errors
from retainer.kafka.threaded_client import ThreadedClient
from retainer.settings.servers import KafkaSettings
from retainer.store.state import Partition

EARLIEST, LATEST = -2, -1  # in place of a time, in a ListOffsets request

_T = TypeVar("_T")
_RETRY_PAUSES_S = (0.1, 0.2, 0.4, 0.8, 1.6)


class Admin:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._client = ThreadedClient(settings, KafkaAdminClient, KafkaAdminClient.close)

    async def connect(self) -> None:
        await self._ask(lambda _: None)

    def close(self) -> None:
        self._client.close()

    async def topics(self) -> set[str]:
        """Those that this user may see."""
        return set(await self._ask(KafkaAdminClient.list_topics))

    async def create_topics(self, configs: Mapping[str, dict[str, str]]) -> dict[str, str]:
        """With the cluster's default replication. Returns those that were refused, and why."""
        count = self._settings.partitions
        new = {name: {"num_partitions": count, "configs": own} for name, own in configs.items()}
        reply = await self._ask(lambda admin: admin.create_topics(new, raise_errors=False))
        return {
            topic["name"]: topic.get("error_message") or errors.for_code(code).message
            for topic in reply["topics"]
            if (code := topic["error_code"]) not in (0, errors.TopicAlreadyExistsError.errno)
        }

    async def cleanup_policies(self, topics: Iterable[str]) -> dict[str, str]:
        """Leaves out topics that are missing, or whose configs this user may not describe."""
        key = "cleanup.policy"
        resources = [ConfigResource(ConfigResourceType.TOPIC, name, [key]) for name in topics]

        def describe(admin: Any) -> Any:
            try:
                return admin.describe_configs(resources, config_filter="all").get("topic", {})
            except errors.IncompatibleBrokerVersion:  # a service that only speaks Kafka's protocol
                return {}

        described = await self._ask(describe)
        return {name: found[key]["value"] for name, found in described.items() if key in found}

    async def partitions(
        self, topics: Iterable[str], optional: Collection[str] = ()
    ) -> list[Partition]:
        """Of the `optional` among them, those that are missing or forbidden are left out."""
        names, unknown = list(topics), errors.UnknownTopicOrPartitionError.errno
        absent = (unknown, errors.TopicAuthorizationFailedError.errno)

        def describe(admin: Any) -> Any:
            described = [
                topic
                for topic in admin.describe_topics(names)
                if topic["name"] not in optional or topic["error_code"] not in absent
            ]
            for topic in described:
                if topic["error_code"] not in (0, unknown):
                    raise errors.for_code(topic["error_code"])(topic["name"])
            return described

        described = await self._ask(describe)
        if missing := [topic["name"] for topic in described if topic["error_code"]]:
            raise MissingTopicError(self._settings, missing)
        return sorted((t["name"], p["partition_index"]) for t in described for p in t["partitions"])

    async def offsets(
        self, partitions: Iterable[Partition], at_ms: int, isolation: str = "read_committed"
    ) -> dict[Partition, int]:
        """Each partition's first offset from that time on. It is negative if there is none."""
        times = {TopicPartition(*partition): at_ms for partition in partitions}
        found = await self._ask(lambda admin: admin.list_partition_offsets(times, isolation))
        return {(tp.topic, tp.partition): found[tp].offset for tp in times}

    async def committed_topics(self, group: str) -> set[str]:
        offsets = (await self._ask(lambda admin: admin.list_group_offsets(group)))[group]
        return {partition.topic for partition, entry in offsets.items() if entry.offset >= 0}

    async def _ask(self, request: Callable[[Any], _T]) -> _T:
        with kafka_errors(self._settings):
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                for pause_s in _RETRY_PAUSES_S:
                    try:
                        return await self._client.call(request)
                    except errors.RetriableError:  # as while a leader or coordinator is elected
                        await asyncio.sleep(pause_s)
                return await self._client.call(request)
