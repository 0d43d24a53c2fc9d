"""What a Redis process says of itself in INFO. Hosted Redis may leave out any field."""

import re
from dataclasses import dataclass
from functools import cached_property

IDENTITY_SECTIONS = ("server", "replication")


@dataclass(frozen=True)
class ServerInfo:
    text: bytes

    def field(self, name: str) -> str:
        found = re.search(rb"\n%b:(\S*)" % name.encode(), self.text)
        return found[1].decode() if found else ""

    @cached_property
    def identity(self) -> str:
        """A restart changes the run id, and a promotion the replication id."""
        return f"{self.field('run_id')}-{self.field('master_replid')}"

    @property
    def anonymous(self) -> bool:
        """Whether a restart or a failover could leave the identity as it is."""
        return not all(self.identity.split("-"))

    @property
    def is_replica(self) -> bool:
        return self.field("role") == "slave"
