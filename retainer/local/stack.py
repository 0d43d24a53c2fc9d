"""The whole system on one machine: the servers that the settings do not name, and our services."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from retainer.local.kafka import LocalKafka
from retainer.local.processes import LOOPBACK, Child, free_port, is_listening, retainer_command
from retainer.local.redis import LocalRedis
from retainer.schemas.errors import NeedsBackfillError, RetainerError
from retainer.schemas.loading import STATE_FOLDER, Running, announced, load_settings, merged
from retainer.schemas.settings import Settings
from retainer.store.connection import Connection
from retainer.store.workers import read_reports

_Child = TypeVar("_Child", bound=Child)


class Stack:
    """Its children find the servers as the commands that users run beside them do."""

    def __init__(self, folder: Path, cleanup: ExitStack, settings: Settings) -> None:
        self.settings = settings
        self._folder = folder
        self._cleanup = cleanup
        self._children: list[Child] = []
        self._starting: list[Callable[[], None]] = []

    def start_servers(self, alone_with: dict[str, Any] | None = None) -> None:
        """Does not wait for them. Settings given in `alone_with` replace all of the user's."""
        named = self.settings
        kafka, redis, serving = (
            None if address else free_port()
            for address in (named.kafka.servers, named.redis.url, named.serving.address)
        )
        ours: dict[str, Any] = {"dashboard": {"port": named.dashboard.port or free_port()}}
        if kafka:
            ours["kafka"] = {"servers": f"{LOOPBACK}:{kafka}", "tls": None, "sasl": None}
        if redis:
            ours["redis"] = {"url": f"redis://{LOOPBACK}:{redis}", "cluster": False, "tls": None}
        if serving:
            ours["serving"] = {"address": f"{LOOPBACK}:{serving}", "tls": None}
        running = Running(merged(alone_with or {}, ours), alone=alone_with is not None)
        self._cleanup.enter_context(announced(running))
        self.settings = load_settings()

        if serving:
            child = self._start_service("serve", "--port", serving)
            self._starting.append(lambda: child.wait_until(lambda: is_listening(serving)))
        if redis:
            self._starting.append(self._adopt(LocalRedis(self._folder / "redis", redis)).wait)
        if kafka:
            self._starting.append(self._adopt(LocalKafka(self._folder / "kafka", kafka)).wait)

    def start_worker(self) -> None:
        self.worker = self._start_service("worker")

    def start_dashboard(self) -> None:
        child = self._start_service("dashboard")
        host, port = self.settings.dashboard.host, self.settings.dashboard.port or 0
        self._starting.append(lambda: child.wait_until(lambda: is_listening(port, host)))

    async def wait_for_worker(self) -> None:
        """Until a worker reads its partitions."""
        async with Connection(self.settings.redis) as redis:
            started_s = time.time()
            while not any(
                report.partitions and report.reported_at_s > started_s
                for report in await read_reports(redis)
            ):
                self.check()
                await asyncio.sleep(0.1)

    def wait(self) -> None:
        """Until all that has been started is listening."""
        while self._starting:
            self._starting.pop()()

    def check(self) -> None:
        for child in self._children:
            child.check()

    def worker_needs_backfill(self) -> bool:
        return self.worker.process.poll() == NeedsBackfillError.exit_status

    def _start_service(self, command: str, *arguments: object) -> Child:
        log = STATE_FOLDER / "logs" / f"{command}.log"
        return self._adopt(Child(f"retainer {command}", retainer_command(command, *arguments), log))

    def _adopt(self, child: _Child) -> _Child:
        self._children.append(child)
        self._cleanup.callback(child.stop)
        return child


@contextmanager
def open_stack(folder: Path, settings: Settings) -> Iterator[Stack]:
    """Keeps the servers' data in `folder`. However it is left, all its children are stopped."""
    STATE_FOLDER.mkdir(exist_ok=True)
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(FileLock(STATE_FOLDER / "lock", timeout=0))
        except Timeout:
            raise RetainerError("Retainer is running in this folder already.") from None
        yield Stack(folder, cleanup, settings)
