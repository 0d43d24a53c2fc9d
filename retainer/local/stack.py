"""The whole system on one machine: the servers that the settings do not name, and our services."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from retainer.local.kafka import LocalKafka
from retainer.local.processes import LOOPBACK, Child, free_port, is_listening, retainer_command
from retainer.local.redis import LocalRedis
from retainer.local.supervisor import Supervisor
from retainer.schemas.errors import NeedsBackfillError, RetainerError, UnavailableError
from retainer.settings.load import (
    RUNNING_FILE,
    STATE_FOLDER,
    Running,
    announced,
    load_settings,
    merged,
)
from retainer.settings.root import Settings
from retainer.store.connection import Connection
from retainer.store.workers import WorkerReport, read_reports

_POLL_S = 0.25


class Stack:
    """Its children find the servers as the commands that users run beside them do."""

    def __init__(
        self, folder: Path, cleanup: ExitStack, settings: Settings, tell: Callable[[str], None]
    ) -> None:
        self.settings = settings
        self._folder = folder
        self._cleanup = cleanup
        self._tell = tell
        self._supervisors: list[Supervisor] = []
        self._starting: list[tuple[Supervisor, Callable[[], None]]] = []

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
        RUNNING_FILE.unlink(missing_ok=True)
        if "token" in running.settings["dashboard"]:
            RUNNING_FILE.touch(0o600)
        self._cleanup.enter_context(announced(running))
        self.settings = load_settings()

        if serving:
            child = _service("serve", "--port", serving)
            self._adopt(child, lambda: child.wait_until(lambda: is_listening(serving)))
        if redis:
            self._adopt(local_redis := LocalRedis(self._folder / "redis", redis), local_redis.wait)
        if kafka:
            self._adopt(local_kafka := LocalKafka(self._folder / "kafka", kafka), local_kafka.wait)

    def start_worker(self) -> None:
        self.worker = self._adopt(_service("worker"))

    def start_dashboard(self) -> None:
        child = _service("dashboard")
        host, port = self.settings.dashboard.host, self.settings.dashboard.port or 0

        def wait() -> None:
            with suppress(RetainerError):  # alerts do not need it, so it is only started again
                child.wait_until(lambda: is_listening(port, host))

        self._adopt(child, wait)

    def wait(self) -> None:
        """Until all that has been started is listening. From then on it is restarted if it dies."""
        while self._starting:
            supervisor, wait = self._starting.pop()
            wait()
            supervisor.restarts = True

    async def supervise(self) -> None:
        """Ends only with an error: a worker that fails before it has ever reported."""
        while True:
            for supervisor in self._supervisors:
                # Polled first, or a worker that exits between the two would count as a crash.
                has_stopped = supervisor.child.process.poll() is not None
                if has_stopped and not (supervisor is self.worker and self.worker_needs_backfill()):
                    supervisor.check()
            await asyncio.sleep(_POLL_S)

    async def worker_reports(self) -> AsyncIterator[list[WorkerReport]]:
        """Those made from now on, until the worker needs a backfill. Tells what it waits for."""
        since_s = time.time()
        told: set[str] = set()
        async with Connection(self.settings.redis) as redis:
            while not self.worker_needs_backfill():
                await asyncio.sleep(_POLL_S)
                try:
                    reports = [it for it in await read_reports(redis) if it.reported_at_s > since_s]
                except UnavailableError:
                    continue
                causes = {report.waiting_for for report in reports if report.waiting_for}
                for cause in sorted(causes - told):
                    self._tell(f"The worker waits for: {cause}")
                told = causes
                if causes or any(report.partitions for report in reports):
                    self.worker.restarts = True
                yield reports

    def worker_needs_backfill(self) -> bool:
        return self.worker.child.process.poll() == NeedsBackfillError.exit_status

    def _adopt(self, child: Child, wait: Callable[[], None] | None = None) -> Supervisor:
        self._cleanup.callback(child.stop)
        self._supervisors.append(supervisor := Supervisor(child, self._tell))
        if wait:
            self._starting.append((supervisor, wait))
        return supervisor


def _service(command: str, *arguments: object) -> Child:
    log = STATE_FOLDER / "logs" / f"{command}.log"
    return Child(f"retainer {command}", retainer_command(command, *arguments), log)


@contextmanager
def open_stack(folder: Path, settings: Settings, tell: Callable[[str], None]) -> Iterator[Stack]:
    """Keeps the servers' data in `folder`. However it is left, all its children are stopped."""
    STATE_FOLDER.mkdir(exist_ok=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Passed on as Ctrl-C, which asyncio turns into an orderly cancellation.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: signal.raise_signal(signal.SIGINT))
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(FileLock(STATE_FOLDER / "lock", timeout=0))
        except Timeout:
            raise RetainerError("Retainer is running in this folder already.") from None
        yield Stack(folder, cleanup, settings, tell)
