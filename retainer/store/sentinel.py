"""Finds the primary through Redis Sentinel."""

from typing import Any

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool

from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.settings.servers import SentinelSettings
from retainer.store.refusals import is_permanent, reason

_DEFAULT_PORT = 26379
_TIMEOUT_S = 2  # short, as the next sentinel can answer as well


class SentinelClient(Redis):
    """Each new socket asks the sentinels where the primary is."""

    def __init__(self, settings: SentinelSettings, options: dict[str, Any]) -> None:
        addresses = [(options.pop("host"), options.pop("port", _DEFAULT_PORT))]
        for server in settings.servers.split(",") if settings.servers else ():
            host, _, port = server.strip().rpartition(":")
            addresses.append((host.strip("[]"), int(port)))
        self._sentinels = _Sentinels(list(dict.fromkeys(addresses)), settings, options)
        pool = SentinelConnectionPool(settings.master_name, self._sentinels, **options)
        super().__init__(connection_pool=pool)

    async def aclose(self, close_connection_pool: bool | None = None) -> None:
        await super().aclose(close_connection_pool=True)
        await self._sentinels.aclose()


class _Sentinels(Sentinel):
    def __init__(
        self, addresses: list[tuple[str, int]], settings: SentinelSettings, options: dict[str, Any]
    ) -> None:
        own = {name: value for name, value in options.items() if name.startswith("ssl")} | {
            "username": settings.username,
            "password": settings.password and settings.password.get_secret_value(),
            "socket_timeout": _TIMEOUT_S,
            "socket_connect_timeout": _TIMEOUT_S,
            "max_connections": options["max_connections"],
            "protocol": 2,
        }
        super().__init__(addresses, sentinel_kwargs=own)

    async def discover_master(self, service_name: str) -> tuple[str, int]:
        """redis-py's own reports a wrong password or name as it does an outage."""
        problems, may_pass = [], False
        for sentinel in list(self.sentinels):
            try:
                masters: Any = await sentinel.sentinel_masters()
            except exceptions.RedisError as error:
                problem, may_pass = reason(error), may_pass or not is_permanent(error)
            else:
                state = masters.get(service_name)
                if state and self.check_master_state(state, service_name):
                    self.sentinels.sort(key=lambda other: other is not sentinel)  # first next time
                    return state["ip"], state["port"]
                problem = "it is down" if state else "no such master"
                may_pass = may_pass or bool(state)
            address = sentinel.connection_pool.connection_kwargs
            problems.append(f"{address['host']}:{address['port']}: {problem.rstrip('.')}")
        message = f"No sentinel gives Redis master {service_name} ({'; '.join(sorted(problems))})."
        if may_pass:
            raise UnavailableError(message)
        raise RetainerError(f"{message} Check [redis.sentinel].")
