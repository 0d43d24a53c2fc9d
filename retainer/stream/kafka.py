"""Kafka apart from the consumer group: connecting, topics, offsets, and reading a topic."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self, get_args

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import collect_hosts, create_conn

from retainer.schemas.errors import RetainerError, UnavailableError, not_configured
from retainer.schemas.events import SOURCES
from retainer.schemas.servers import KafkaSettings, Topic
from retainer.schemas.settings import Settings
from retainer.store.state import Partition

INPUTS: tuple[Topic, ...] = (*SOURCES, "erasures")
REQUEST_TIMEOUT_S = 15

_DAY_MS = str(86_400_000)
_CONFIGS: dict[Topic, dict[str, str]] = {
    # An erased subscriber's older scores go when the topic is compacted; this has it done daily.
    "scores": {
        "cleanup.policy": "compact",
        "max.compaction.lag.ms": _DAY_MS,
        "segment.ms": _DAY_MS,
    },
    "erasures": {"cleanup.policy": "compact"},
    "opt-outs": {"cleanup.policy": "compact"},
}
_REFUSALS = (
    errors.AuthenticationFailedError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
)


class Extent(NamedTuple):
    first: int
    end: int


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """For every aiokafka client, so that none of them connects less securely than the rest."""
    if settings.servers is None:
        raise not_configured("Kafka", "kafka.servers")
    transport = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.servers.split(",")],
        "client_id": "retainer",
        "security_protocol": f"SASL_{transport}" if settings.sasl else transport,
        "request_timeout_ms": REQUEST_TIMEOUT_S * 1000,
    }
    if tls := settings.tls:
        try:
            options["ssl_context"] = ssl.create_default_context(cafile=tls.ca_file)
            if tls.cert_file:
                options["ssl_context"].load_cert_chain(tls.cert_file, tls.key_file)
        except ssl.SSLError as error:
            raise RetainerError(f"Setting kafka.tls: cannot load its files: {error}") from None
    if sasl := settings.sasl:
        options["sasl_mechanism"] = sasl.mechanism
        options["sasl_plain_username"] = sasl.username
        options["sasl_plain_password"] = sasl.password.get_secret_value()
    return options


@contextmanager
def kafka_errors(settings: KafkaSettings) -> Iterator[None]:
    try:
        yield
    except _REFUSALS as error:
        raise RetainerError(f"Kafka at {settings.servers} refuses this user: {error}") from None
    except (errors.KafkaError, OSError) as error:  # TimeoutError is an OSError
        cause = str(error) or "no answer in time"
        raise UnavailableError(f"Kafka at {settings.servers}: {cause}") from None


async def stop_consumer(consumer: Any) -> None:
    """Between two retries, aiokafka's `stop` raises a CancelledError that is not the caller's."""
    await asyncio.wait([asyncio.create_task(consumer.stop())])
    await consumer._client.close()


def input_topics(settings: KafkaSettings) -> list[str]:
    return [settings.topic(name) for name in INPUTS]


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._kafka = settings.kafka
        self._admin = AIOKafkaAdminClient(**client_options(self._kafka))
        self._offsets = self._new_reader()

    async def __aenter__(self) -> Self:
        try:
            await self._asking(self._start_admin())
            await self._asking(self._offsets.start())
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await stop_consumer(self._offsets)
        await self._admin.close()

    async def ensure_topics(self) -> None:
        """Creates the missing ones, or names them where Retainer may not."""
        wanted: dict[str, dict[str, str]] = {topic: {} for topic in self._settings.alert_topics} | {
            self._kafka.topic(name): _CONFIGS.get(name, {}) for name in get_args(Topic)
        }
        missing = sorted(wanted.keys() - await self._asking(self._admin.list_topics()))
        if missing and self._kafka.create_topics:
            new = [
                NewTopic(name, self._kafka.partitions, 1, topic_configs=wanted[name])
                for name in missing
            ]
            for topic in new:
                topic.replication_factor = -1  # the cluster's default, which NewTopic cannot say
            reply = await self._asking(self._admin.create_topics(new))
            created = (0, errors.TopicAlreadyExistsError.errno)
            missing = [name for name, code, *_ in reply.topic_errors if code not in created]
        if missing:
            raise RetainerError(
                f"Kafka lacks topics that Retainer may not create: {', '.join(missing)}. "
                "Create them, or name yours under [kafka.topics]."
            )
        await self._asking(self._wait_until_usable(list(wanted)))

    async def partitions(self, topics: Iterable[str]) -> list[Partition]:
        described = await self._asking(self._admin.describe_topics(list(topics)))
        for topic in described:
            if topic["error_code"]:
                with kafka_errors(self._kafka):
                    raise errors.for_code(topic["error_code"])(topic["topic"])
        return sorted((t["topic"], p["partition"]) for t in described for p in t["partitions"])

    async def extents(self, partitions: Iterable[Partition]) -> dict[Partition, Extent]:
        """The end is that of what is committed: an open transaction holds it back."""
        wanted = [TopicPartition(*partition) for partition in partitions]
        if not wanted:
            return {}
        first = await self._asking(self._offsets.beginning_offsets(wanted))
        end = await self._asking(self._offsets.end_offsets(wanted))
        return {(tp.topic, tp.partition): Extent(first[tp], end[tp]) for tp in wanted}

    async def group_has_committed(self) -> bool:
        committed = await self._asking(self._admin.list_consumer_group_offsets(self._kafka.group))
        return any(entry.offset >= 0 for entry in committed.values())

    async def offsets_since(self, topics: list[str], since_ms: int) -> dict[Partition, int]:
        extents = await self.extents(await self.partitions(topics))
        times = {TopicPartition(*partition): max(since_ms, 0) for partition in extents}
        found = await self._asking(self._offsets.offsets_for_times(times))
        return {p: found[p].offset if found[p] else extent.end for p, extent in extents.items()}

    async def read(
        self, starts: dict[Partition, int], *, until_end: bool
    ) -> AsyncIterator[list[Any]]:
        """Committed records, in lists. A list is empty if nothing came for a moment."""
        ends = {p: extent.end for p, extent in (await self.extents(starts)).items()}
        unread = {TopicPartition(*p) for p in starts if not until_end or starts[p] < ends[p]}
        if not unread:
            return
        reader = self._new_reader()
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

    async def _start_admin(self) -> None:
        try:
            await self._admin.start()
        except errors.KafkaConnectionError:
            # That error does not say why. A bare connection does: a password, a certificate.
            options = client_options(self._kafka)
            host, port, _ = collect_hosts(options.pop("bootstrap_servers"))[0]
            (await create_conn(host, port, **options)).close()
            raise

    async def _wait_until_usable(self, topics: list[str]) -> None:
        """Brokers learn of a new topic a moment after the controller has made it."""
        while True:
            with suppress(UnavailableError):
                await self.partitions(topics)
                return
            await asyncio.sleep(0.05)

    def _new_reader(self) -> Any:
        return AIOKafkaConsumer(
            **client_options(self._kafka),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
        )

    async def _asking(self, request: Any) -> Any:
        with kafka_errors(self._kafka):
            return await asyncio.wait_for(request, REQUEST_TIMEOUT_S)
