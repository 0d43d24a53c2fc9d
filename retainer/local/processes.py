"""Child processes that never outlive the one that started them."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from retainer.schemas.errors import RetainerError

LOOPBACK = "127.0.0.1"
_PR_SET_PDEATHSIG = 1
_START_TIMEOUT_S = 180
_STOP_TIMEOUT_S = 25

# gRPC's fork handlers abort about one child in a hundred, and no child uses it before its exec.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


class Child:
    """Start it from the main thread: on Linux it is killed when its starting thread ends."""

    def __init__(
        self, name: str, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name, self.log = name, log
        self._command = [str(part) for part in command]
        self._env = env
        self.start()

    def start(self) -> None:
        with self._open_log() as output:
            self._log_start = output.tell()
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=self._env,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
                preexec_fn=_die_with_parent(),
            )

    def output(self) -> str:
        """All that it has printed since its last start."""
        with suppress(OSError), self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")
        return ""

    def last_line(self) -> str:
        return self.output().rstrip().rpartition("\n")[2][:1000]

    def wait_for_line(self, words: str) -> None:
        self.wait_until(lambda: words in self.output())

    def check(self) -> None:
        if (status := self.process.poll()) is not None:
            last = self.output().splitlines()[-8:]
            raise RetainerError(
                f"{self.name} stopped with status {status}. Its log, {self.log}, ends:\n"
                + "\n".join(line[:500] for line in last)
            )

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise RetainerError(f"{self.name} did not start in time. See {self.log}.")
            time.sleep(0.05)

    def stop(self) -> None:
        self.process.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_STOP_TIMEOUT_S)
        finally:  # a second Ctrl-C comes here too
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _open_log(self) -> BinaryIO:
        """A disk that is too full for the log does not keep the child from running."""
        try:
            self.log.parent.mkdir(parents=True, exist_ok=True)
            return self.log.open("ab")
        except OSError:
            return Path(os.devnull).open("ab")


def retainer_command(*arguments: object) -> list[object]:
    # -P: a folder called `retainer` in the working directory must not stand in for the package.
    return [sys.executable, "-P", "-m", "retainer", *arguments]


_handed_out: set[int] = set()


def free_port() -> int:
    """Never the same one twice, as a server may take seconds to bind the one it was given."""
    while True:
        with socket.create_server((LOOPBACK, 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def is_listening(port: int, host: str = LOOPBACK) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def _die_with_parent() -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl  # looked up here: between fork and exec, do nothing but call
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value)
