"""The connection to Redis or Redis Cluster, the names of our keys, and our Lua scripts."""

import asyncio
import re
import zlib
from collections.abc import Awaitable, Callable, Sequence
from importlib.resources import files
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray
from redis import exceptions

from retainer.schemas.errors import RetainerError, UnavailableError, not_configured
from retainer.settings.servers import RedisSettings
from retainer.store.clients import open_client
from retainer.store.commit_history import CommitHistory
from retainer.store.hash_tags import CLUSTER_BUCKETS, HashTags
from retainer.store.refusals import REDIS_ERRORS, translate
from retainer.store.server_info import IDENTITY_SECTIONS, ServerInfo
from retainer.store.sockets import Inquiry, Precondition, SocketGroup, rider


class Connection:
    """A bucket is a hash tag: one script may touch all its keys. Bucket 0 has the shared ones."""

    def __init__(self, settings: RedisSettings) -> None:
        if settings.url is None:
            raise not_configured("Redis", "redis.url")
        url = settings.url.get_secret_value()
        self.address = public_address(url)
        self.buckets = range(CLUSTER_BUCKETS if settings.cluster else 1)
        self.tags = HashTags(settings.key_prefix, settings.cluster)
        self.histories = [CommitHistory() for _ in self.buckets]
        self.sockets = SocketGroup()
        self.disconnects_at_recovery: int | None = None
        self._cluster = settings.cluster
        self._client, calls_at_once = open_client(url, settings, self.sockets)
        self._turns = asyncio.Semaphore(calls_at_once)
        self._last_timeout: RetainerError | None = None
        self._scripts: dict[str, Any] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    def key(self, bucket: int, name: str) -> str:
        """For `call` and `run`, which fill in the hash tag if it is not known yet."""
        return self.tags.key(bucket, name)

    def profile_keys(self, bucket: int, ids: Sequence[str]) -> list[bytes]:
        prefix = self.key(bucket, "p:")
        return [(prefix + subscriber_id).encode() for subscriber_id in ids]

    def ids_of(self, bucket: int, keys: Sequence[bytes]) -> list[str]:
        return [key.partition(b"}:p:")[2].decode() for key in keys]

    def buckets_of(self, ids: Sequence[str]) -> NDArray[np.int64]:
        if len(self.buckets) == 1:
            return np.zeros(len(ids), np.int64)
        # The high bits: the low ones choose the Kafka partition.
        hashes = np.array([zlib.crc32(text.encode()) >> 16 for text in ids], np.int64)
        return hashes % len(self.buckets)

    async def call(self, command: str, *args: Any, **options: Any) -> Any:
        """One of redis-py's methods, by name."""
        if self._cluster:
            args = tuple(await self.tags.fill_in(args, self._exists))
        return await self._send(getattr(self._client, command), *args, **options)

    async def run(self, script: str, keys: Sequence[Any], args: Sequence[Any] = ()) -> Any:
        if script not in self._scripts:
            self._scripts[script] = self._client.register_script(script_source(script))
        if self._cluster:
            keys = await self.tags.fill_in(keys, self._exists)
        return await self._send(self._scripts[script], keys, args)

    async def with_info(
        self, call: Awaitable[Any], sections: Sequence[str] = IDENTITY_SECTIONS
    ) -> tuple[Any, ServerInfo]:
        """The reply to a script or an HGETALL, and the INFO of the process that gave it."""
        inquiry = Inquiry(sections)
        reply = await _with_rider(inquiry, call)
        assert inquiry.answer is not None
        if inquiry.answer.is_replica:
            self.sockets.generation += 1  # the address may lead to a new primary by now
        return reply, inquiry.answer

    async def only_if(self, accepts: Callable[[ServerInfo], bool], call: Awaitable[Any]) -> Any:
        """Runs a script on a process that is accepted, or raises WrongServerError."""
        return await _with_rider(Precondition(accepts), call)

    def can_vouch_for(self, info: ServerInfo) -> bool:
        """An anonymous Redis may have restarted before we came, or when any socket closed."""
        return not info.anonymous or self.disconnects_at_recovery == self.sockets.disconnects

    async def _exists(self, key: str) -> bool:
        return bool(await self._send(self._client.exists, key))

    async def _send(self, method: Callable[..., Awaitable[Any]], *args: Any, **options: Any) -> Any:
        earlier_timeout = self._last_timeout
        async with self._turns:
            if self._last_timeout is not earlier_timeout:  # or a queue would time out in turns
                raise UnavailableError(str(self._last_timeout))
            try:
                return await method(*args, **options)
            except REDIS_ERRORS as error:
                ours = translate(error, self.address, self._cluster)
                if isinstance(error, exceptions.TimeoutError):
                    self._last_timeout = ours
                # A primary that is demoted or cut off keeps its connections.
                if isinstance(error, _AFTER_FAILOVER):
                    self.sockets.generation += 1
                raise ours from None


_AFTER_FAILOVER = (exceptions.ReadOnlyError, exceptions.MasterDownError, exceptions.TimeoutError)


async def _with_rider(riding: Inquiry | Precondition, call: Awaitable[Any]) -> Any:
    token = rider.set(riding)
    try:
        return await call
    finally:
        rider.reset(token)


def script_source(name: str) -> str:
    source = (files(__package__) / "scripts" / f"{name}.lua").read_text(encoding="utf-8")
    return re.sub(r"(?m)^--#include (\w+)$", lambda found: script_source(found[1]), source)


def public_address(url: str) -> str:
    """The URL without user, password or options."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
