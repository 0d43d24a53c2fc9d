"""Makes redis-py's client for one server, a cluster, or a primary that Sentinel names."""

from typing import Any

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.connection import Connection, ConnectionPool, SSLConnection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from retainer.schemas.errors import RetainerError
from retainer.settings.servers import RedisSettings
from retainer.store.sentinel import SentinelClient
from retainer.store.sockets import SocketGroup, socket_class

_TIMEOUT_S = 10
_CALLS_AT_ONCE = 64
_NO_LIMIT = 2**31


def open_client(url: str, settings: RedisSettings, group: SocketGroup) -> tuple[Any, int]:
    """The client, as yet unconnected, and how many calls it may be given at once."""
    try:
        options = _options(url, settings)
        # redis-py raises at its own limit, where callers should queue.
        calls_at_once = options.get("max_connections") or _CALLS_AT_ONCE
        options["max_connections"] = _NO_LIMIT
        client = _cluster(options, group) if settings.cluster else _single(options, settings, group)
    except (ValueError, TypeError, exceptions.RedisClusterException):
        raise RetainerError(
            "Setting redis.url: write it as redis://user:password@host:port"
        ) from None
    return client, calls_at_once


def _options(url: str, settings: RedisSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "socket_timeout": _TIMEOUT_S,
        "socket_connect_timeout": _TIMEOUT_S,
        "retry": Retry(NoBackoff(), 0),  # callers redo a whole step; the client must not redo half
        "protocol": 2,
        **parse_url(url),
    }
    options["ssl"] = options.pop("connection_class", None) is SSLConnection
    if tls := settings.tls:
        paths = {"ca_certs": tls.ca_file, "certfile": tls.cert_file, "keyfile": tls.key_file}
        options |= {f"ssl_{name}": str(path) for name, path in paths.items() if path}
    return options


def _single(options: dict[str, Any], settings: RedisSettings, group: SocketGroup) -> Redis:
    options = {"socket_read_size": 1 << 20} | options
    client: Redis
    if settings.sentinel:
        client = SentinelClient(settings.sentinel, options)
    else:
        base = SSLConnection if options.pop("ssl") else Connection
        client = Redis.from_pool(ConnectionPool(base, **options))
    pool = client.connection_pool
    pool.connection_class = socket_class(pool.connection_class, group)
    return client


def _cluster(options: dict[str, Any], group: SocketGroup) -> Any:
    client: Any = RedisCluster(**options)
    # It takes no connection class. Nodes that it finds later are made from these options.
    ours = socket_class(client.connection_kwargs["connection_class"], group)
    client.connection_kwargs["connection_class"] = ours
    for node in client.startup_nodes:
        node.connection_class = ours
    return client
