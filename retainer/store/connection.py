"""The connection to Redis or Redis Cluster, the names of our keys, and our Lua scripts."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any, Self
from urllib.parse import urlsplit

import hiredis
import numpy as np
from numpy.typing import NDArray
from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from retainer.schemas.errors import RetainerError, UnavailableError, not_configured
from retainer.schemas.servers import RedisSettings

# Part of the stored format. Enough to spread over a few dozen nodes; each costs a call per batch.
CLUSTER_BUCKETS = 32
_TIMEOUT_S = 10


class Connection:
    """A bucket is a hash tag: one script may touch all its keys. Bucket 0 has the shared ones."""

    def __init__(self, settings: RedisSettings) -> None:
        if settings.url is None:
            raise not_configured("Redis", "redis.url")
        self.address = public_address(settings.url.get_secret_value())
        self.buckets = range(CLUSTER_BUCKETS if settings.cluster else 1)
        self._prefix = settings.key_prefix
        self._client: Any = _open(settings.url.get_secret_value(), settings)
        self._scripts: dict[str, Any] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.aclose()

    def key(self, bucket: int, name: str) -> str:
        return f"{self._prefix}:{{{bucket}}}:{name}"

    def profile_keys(self, bucket: int, ids: Sequence[str]) -> list[bytes]:
        prefix = self.key(bucket, "p:")
        return [(prefix + subscriber_id).encode() for subscriber_id in ids]

    def ids_of(self, bucket: int, keys: Sequence[bytes]) -> list[str]:
        start = len(self.key(bucket, "p:"))
        return [key[start:].decode() for key in keys]

    def buckets_of(self, ids: Sequence[str]) -> NDArray[np.int64]:
        if len(self.buckets) == 1:
            return np.zeros(len(ids), np.int64)
        # The high bits: the low ones choose the Kafka partition.
        hashes = np.array([zlib.crc32(text.encode()) >> 16 for text in ids], np.int64)
        return hashes % len(self.buckets)

    async def call(self, command: str, *args: Any, **options: Any) -> Any:
        """One of redis-py's methods, by name."""
        with self._translated():
            return await getattr(self._client, command)(*args, **options)

    async def run(self, script: str, keys: Sequence[Any], args: Sequence[Any] = ()) -> Any:
        if script not in self._scripts:
            self._scripts[script] = self._client.register_script(script_source(script))
        with self._translated():
            return await self._scripts[script](keys, args)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
            raise RetainerError(f"Redis at {self.address} refuses this user: {error}") from None
        except (exceptions.MovedError, exceptions.ClusterCrossSlotError) as error:
            if len(self.buckets) > 1:
                raise UnavailableError(f"Redis at {self.address}: {error}") from None
            raise RetainerError(f"{self.address} is a cluster. Set redis.cluster = true.") from None
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            raise UnavailableError(f"Redis at {self.address}: {error}") from None


def script_source(name: str) -> str:
    return (files(__package__) / "scripts" / f"{name}.lua").read_text(encoding="utf-8")


def public_address(url: str) -> str:
    """The URL without user, password or options."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class _BulkPacking:
    """redis-py inspects each argument in Python, which costs as much as Redis does with it."""

    def pack_command(self, *args: Any) -> Any:
        if args[0] in ("MGET", "EVALSHA"):
            return [hiredis.pack_command(args)]
        return super().pack_command(*args)  # type: ignore[misc]


def _open(url: str, settings: RedisSettings) -> Any:
    options: dict[str, Any] = {
        "socket_timeout": _TIMEOUT_S,
        "socket_connect_timeout": _TIMEOUT_S,
        "retry": Retry(NoBackoff(), 0),  # callers redo a whole step; the client must not redo half
        "protocol": 2,
    }
    if tls := settings.tls:
        paths = {"ca_certs": tls.ca_file, "certfile": tls.cert_file, "keyfile": tls.key_file}
        options |= {f"ssl_{name}": str(path) for name, path in paths.items() if path}
    try:
        if settings.cluster:
            return RedisCluster.from_url(url, **options)
        client = Redis.from_url(url, socket_read_size=1 << 20, **options)
        pool = client.connection_pool  # the URL's scheme has chosen its class
        pool.connection_class = type("Connection", (_BulkPacking, pool.connection_class), {})
        return client
    except (ValueError, TypeError, exceptions.RedisClusterException):
        raise RetainerError(
            "Setting redis.url: write it as redis://user:password@host:port"
        ) from None
