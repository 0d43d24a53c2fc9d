"""Starts a child again when it dies, with a back-off."""

import time
from collections.abc import Callable

from retainer.local.processes import Child

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1, 60
_STEADY_AFTER_S = 60  # a child that has run this long gets the shortest pause again


class Supervisor:
    def __init__(
        self, child: Child, tell: Callable[[str], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.child = child
        self.restarts = False  # until it is set, the child's death is an error
        self._tell, self._clock = tell, clock
        self._pause_s = _FIRST_PAUSE_S
        self._started_at = clock()
        self._restart_at: float | None = None

    def check(self) -> None:
        if not self.restarts:
            self.child.check()
        elif self._restart_at is not None:
            if self._clock() >= self._restart_at:
                self.restart()
        elif (status := self.child.process.poll()) is not None:
            self._schedule(f"stopped with status {status}", self.child.last_line())

    def restart(self) -> None:
        self._started_at, self._restart_at = self._clock(), None
        try:
            self.child.start()
        except OSError as error:  # as when memory is short
            self._schedule("could not start", str(error))

    def _schedule(self, event: str, cause: str) -> None:
        if self._clock() - self._started_at >= _STEADY_AFTER_S:
            self._pause_s = _FIRST_PAUSE_S
        self._restart_at = self._clock() + self._pause_s
        self._tell(
            f"{self.child.name} {event}, and starts again in {self._pause_s} s. "
            f"See {self.child.log}.\n  {cause}".rstrip()
        )
        self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
