"""Everyone's newest score, in memory.

Scores arrive too fast and in too scattered an order for a table on disk. Their topic is
compacted, so a snapshot with the offsets that it covers is all that a restart needs.
"""

import datetime
import os
from collections.abc import Iterable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import to_date, to_day
from retainer.schemas.outputs import Score
from retainer.store.state import Partition

# By percentile, so that a band means the same after retraining. Each holds its lower bound.
BANDS = {"high": 98.0, "elevated": 90.0, "moderate": 75.0, "low": 0.0}

_MODEL_SCORE = [("probability", "<f4"), ("percentile", "<f4"), ("version", "<i8")]
_SCORES = (*MODELS, *(f"shadow_{model}" for model in MODELS))
ROW = np.dtype(
    [("scored_at_ms", "<i8"), ("as_of", "<i4"), ("active", "?")]
    + [(f"{score}.{field}", kind) for score in _SCORES for field, kind in _MODEL_SCORE]
)
_UNSCORED = np.nan, np.nan, 0
_NO_SHADOWS = (None,) * len(MODELS)
_live_scores = attrgetter(*MODELS)


class Ranked(msgspec.Struct):
    subscriber_id: str
    as_of: datetime.date
    probability: float
    percentile: float
    version: int


class Snapshot(msgspec.Struct):
    layout: str
    offsets: list[tuple[Partition, int]]
    ids: list[str]
    rows: bytes

    def write(self, path: Path) -> None:
        staged = path.with_suffix(".staged")
        with staged.open("wb") as file:
            file.write(msgspec.msgpack.encode(self))
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)


class Scoreboard:
    def __init__(self) -> None:
        self.offsets: dict[Partition, int] = {}
        self.revision = 0  # rises with every change
        self.removals = 0
        self._opted_out: set[str] = set()
        self._ids: list[str] = []
        self._row_of: dict[str, int] = {}
        self._table: NDArray[Any] = np.zeros(0, ROW)  # longer than `_ids`, to have room to grow

    @classmethod
    def load(cls, path: Path) -> Self:
        """Empty without a snapshot that this release can read: the topic then fills it."""
        board = cls()
        try:
            snapshot = msgspec.msgpack.decode(path.read_bytes(), type=Snapshot)
        except (FileNotFoundError, msgspec.DecodeError):
            return board
        if snapshot.layout == str(ROW):
            board.offsets, board._ids = dict(snapshot.offsets), snapshot.ids
            board._row_of = {name: row for row, name in enumerate(snapshot.ids)}
            board._table = np.frombuffer(bytearray(snapshot.rows), ROW)
        return board

    def snapshot(self) -> Snapshot:
        """A copy, which another thread may write while scores keep coming."""
        rows = self._table[: len(self)].view(np.uint8).tobytes()
        return Snapshot(str(ROW), list(self.offsets.items()), self._ids.copy(), rows)

    def __len__(self) -> int:
        return len(self._ids)

    def apply(self, messages: Iterable[Score | str], erased: Mapping[str, int]) -> None:
        """In the topic's order. An id alone is a tombstone. `erased` gives days, by id."""
        newest: dict[str, Score] = {}
        for score in messages:
            if isinstance(score, str):
                newest.pop(score, None)
                self._remove(score)
            elif (name := score.subscriber_id) in erased and to_day(score.as_of) <= erased[name]:
                continue
            elif name not in newest or score.scored_at_ms >= newest[name].scored_at_ms:
                newest[name] = score
        if newest:
            self._put(newest)

    def erase(self, days: Mapping[str, int]) -> None:
        for name, day in days.items():
            row = self._row_of.get(name)
            if row is not None and self._table["as_of"][row] <= day:
                self._remove(name)

    def set_opted_out(self, among: Iterable[str] | None, opted_out: set[str]) -> None:
        """Of some subscribers, or with None of all: these have opted out, and the others not."""
        self._opted_out.difference_update(self._opted_out.copy() if among is None else among)
        self._opted_out |= opted_out
        self.removals += 1

    def column(self, name: str) -> NDArray[Any]:
        return self._table[name][: len(self)]

    def band_counts(self, model: ModelName) -> dict[str, int]:
        percentiles = self.column(f"{model}.percentile")[self.column("active")]
        from_bound = [np.count_nonzero(percentiles >= bound) for bound in BANDS.values()]
        return dict(zip(BANDS, np.diff(from_bound, prepend=0).tolist(), strict=True))

    def riskiest(self, model: ModelName, count: int) -> list[Ranked]:
        """Among active lines that have not opted out. Percentiles compare across versions."""
        listed = self.column("active") & (self.column(f"{model}.version") > 0)
        listed[[self._row_of[name] for name in self._opted_out if name in self._row_of]] = False
        rows = np.flatnonzero(listed)
        percentile = self.column(f"{model}.percentile")[rows]
        if len(rows) > count:
            rows = rows[percentile >= np.partition(percentile, -count)[-count]]
        fields = [f"{model}.{field}" for field, _ in _MODEL_SCORE]
        order = np.lexsort([-self.column(name)[rows] for name in fields[:2]])
        rows = rows[order[:count]]
        found = self._table[rows][["as_of", *fields]].tolist()
        return [
            Ranked(self._ids[row], to_date(day), round(probability, 7), round(rank, 4), version)
            for row, (day, probability, rank, version) in zip(rows.tolist(), found, strict=True)
        ]

    def sample_active(self, count: int, rng: np.random.Generator) -> list[str]:
        rows = np.flatnonzero(self.column("active"))
        return [self._ids[row] for row in rng.choice(rows, min(count, len(rows)), replace=False)]

    def _put(self, scores: dict[str, Score]) -> None:
        known = len(self)
        rows = np.array([self._row_of.get(name, -1) for name in scores])
        if (new := rows < 0).any():
            self._add([name for name, is_new in zip(scores, new.tolist(), strict=True) if is_new])
            rows[new] = np.arange(known, len(self))
        offered = np.array(list(map(_as_row, scores.values())), ROW)
        newer = new | (offered["scored_at_ms"] >= self._table["scored_at_ms"][rows])
        self._table[rows[newer]] = offered[newer]
        self.revision += 1

    def _add(self, names: list[str]) -> None:
        self._row_of.update(zip(names, range(len(self), len(self) + len(names)), strict=True))
        self._ids += names
        if len(self) > len(self._table):
            grown = np.zeros(len(self) * 5 // 4, ROW)
            grown.view(np.uint8)[: self._table.nbytes] = self._table.view(np.uint8)
            self._table = grown

    def _remove(self, name: str) -> None:
        """The last row takes its place."""
        if (row := self._row_of.pop(name, None)) is None:
            return
        last = self._ids.pop()
        if last != name:
            self._ids[row], self._row_of[last] = last, row
            self._table[row] = self._table[len(self)]
        self.revision += 1
        self.removals += 1


def band_of(percentile: float) -> str:
    return next((band for band, bound in BANDS.items() if percentile >= bound), "low")


def _as_row(score: Score) -> tuple[Any, ...]:
    row = score.scored_at_ms, to_day(score.as_of), score.active
    shadows = map(score.shadow.get, MODELS) if score.shadow else _NO_SHADOWS
    for one in (*_live_scores(score), *shadows):
        row += astuple(one) if one else _UNSCORED  # type: ignore[assignment]
    return row
