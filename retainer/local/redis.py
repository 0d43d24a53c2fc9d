"""One Redis server, with persistence, on loopback."""

from collections.abc import Sequence
from pathlib import Path

from retainer.local import downloads
from retainer.local.processes import LOOPBACK, Child


class LocalRedis(Child):
    def __init__(self, folder: Path, port: int, options: Sequence[object] = ()) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self.url = port, f"redis://{LOOPBACK}:{port}"
        # An append-only file: a backfill is not in Kafka, and must not hang on the next snapshot.
        persistence = ["--dir", folder.absolute(), "--appendonly", "yes", "--save", ""]
        persistence += ["--auto-aof-rewrite-min-size", "1gb", "--rdbcompression", "no"]
        command = [downloads.redis_server(), "--bind", LOOPBACK, "--port", port, *persistence]
        super().__init__("Redis", [*command, *options], folder / "redis.log")

    def wait(self) -> None:
        self.wait_for_line("Ready to accept connections")
