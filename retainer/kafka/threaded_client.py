"""Runs a kafka-python client, which blocks, on a thread of its own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaError
from kafka.net.compat import KafkaNetClient

from retainer.kafka.clients import REQUEST_TIMEOUT_S, client_options
from retainer.kafka.token_providers import KafkaPythonTokens
from retainer.settings.servers import KafkaSettings

_T = TypeVar("_T")


class ThreadedClient:
    def __init__(
        self, settings: KafkaSettings, build: Callable[..., Any], close: Callable[[Any], None]
    ) -> None:
        self._options = client_options(settings, KafkaPythonTokens)
        self._probe_options = client_options(settings)
        self._build, self._close = build, close
        self._thread = ThreadPoolExecutor(1, "kafka-python")
        self._client: Any = None  # only that thread sets it

    async def call(self, request: Callable[[Any], _T]) -> _T:
        """Connects if need be. After an error it connects afresh, and so forgets stale routes."""
        if self._client is None:
            await self._probe()
        return await asyncio.wrap_future(self._thread.submit(self._run, request))

    def close(self) -> None:
        """Does not wait for a request that is under way, which has a timeout of its own."""
        self._thread.submit(self._disconnect)
        self._thread.shutdown(wait=False)

    async def _probe(self) -> None:
        """kafka-python retries a closed port or a bad certificate, then reports only a timeout."""
        options, failures = self._probe_options.copy(), []
        for host, port, _ in collect_hosts(options.pop("bootstrap_servers")):
            try:
                (await create_conn(host, port, **options)).close()
                return
            except (KafkaError, OSError) as error:
                failures.append(error)
        # What a broker said counts for more than another's closed port.
        raise min(failures, key=lambda error: isinstance(error, ConnectionError))

    def _run(self, request: Callable[[Any], _T]) -> _T:
        if self._client is None:
            self._client = self._connect()
        try:
            return request(self._client)
        except Exception:
            self._disconnect()
            raise

    def _connect(self) -> Any:
        with ExitStack() as on_failure:  # a constructor that fails leaves its I/O thread running

            def network(**config: Any) -> Any:
                on_failure.callback((opened := KafkaNetClient(**config)).close)
                return opened

            client = self._build(
                **self._options, kafka_client=network, bootstrap_timeout_ms=REQUEST_TIMEOUT_S * 1000
            )
            on_failure.pop_all()
            return client

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            self._close(client)
