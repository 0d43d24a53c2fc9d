"""Notices lost writes from the data alone, for a Redis whose identity does not show them.

Each commit raises one of a few counters in its bucket's state. None of them ever falls, so one
that is lower than this process has seen it means a restore or a failover.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

_PREFIX = "commits:"
_COUNTERS = 16  # so that writers seldom share one, and cannot make up for each other's losses


@dataclass(frozen=True)
class Seen:
    server: str = ""
    counters: Mapping[str, int] = field(default_factory=dict)
    former_servers: frozenset[str] = frozenset()


class CommitHistory:
    """Of one bucket. Calls overlap, so a reply is held to what was `seen` before it was sent."""

    def __init__(self) -> None:
        self.own_counter = f"{_PREFIX}{secrets.randbelow(_COUNTERS)}"
        self.seen = Seen()
        self.has_written = False
        self._own_counter_fell_on: str | None = None

    def shows_loss(self, before: Seen, server: str, fields: Mapping[str, str]) -> bool:
        if server != before.server:
            return server in before.former_servers
        fell = (int(fields.get(name, 0)) < count for name, count in before.counters.items())
        return server == self._own_counter_fell_on or any(fell)

    def note_read(self, server: str, fields: Mapping[str, str]) -> None:
        if server in self.seen.former_servers:
            return  # a late reply
        if server != self.seen.server:
            self.seen = Seen(server, {}, self.seen.former_servers | {self.seen.server})
        self._raise({name: int(n) for name, n in fields.items() if name.startswith(_PREFIX)})

    def note_commit(self, before: Seen, count: int) -> None:
        self.has_written = True
        if count <= before.counters.get(self.own_counter, 0):
            self._own_counter_fell_on = before.server
        if before.server == self.seen.server:
            self._raise({self.own_counter: count})

    def forget(self) -> None:
        self.seen, self._own_counter_fell_on = Seen(), None

    def _raise(self, counters: Mapping[str, int]) -> None:
        known = self.seen.counters
        if higher := {name: n for name, n in counters.items() if n > known.get(name, 0)}:
            self.seen = replace(self.seen, counters={**known, **higher})
