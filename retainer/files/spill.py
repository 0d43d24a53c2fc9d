"""Frames filed under keys: in memory while they are few, and in a temporary folder after that."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from retainer.schemas.errors import RetainerError

MEMORY_BYTES = 512 * 2**20


class Spill:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: defaultdict[Hashable, list[pl.DataFrame]] = defaultdict(list)
        self._saved: defaultdict[Hashable, list[Path]] = defaultdict(list)
        self._held_bytes = self._files = 0

    def add(self, key: Hashable, rows: pl.DataFrame) -> None:
        self._held[key].append(rows)
        self._held_bytes += int(rows.estimated_size())
        if self._held_bytes > MEMORY_BYTES:
            self._save_all()

    def read(self, key: Hashable) -> list[pl.DataFrame]:
        """In the order that they were added."""
        return [*map(pl.read_ipc, self._saved.get(key, ())), *self._held.get(key, ())]

    def remove(self, key: Hashable) -> None:
        self._held_bytes -= sum(int(rows.estimated_size()) for rows in self._held.pop(key, ()))
        for path in self._saved.pop(key, ()):
            path.unlink()

    def _save_all(self) -> None:
        for key, frames in self._held.items():
            self._files += 1
            path = self._folder / f"{self._files}.arrow"
            try:
                stacked(frames).write_ipc(path)
            except (OSError, pl.exceptions.PolarsError) as error:
                raise RetainerError(
                    f"Cannot write to {self._folder}: {error}. Point TMPDIR at a disk with room."
                ) from None
            self._saved[key].append(path)
        self._held.clear()
        self._held_bytes = 0


@contextmanager
def open_spill() -> Iterator[Spill]:
    with TemporaryDirectory(prefix="retainer-") as folder:
        yield Spill(Path(folder))


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One file may hold as Float32 what another holds as Float64."""
    return pl.concat(frames, how="vertical_relaxed")
