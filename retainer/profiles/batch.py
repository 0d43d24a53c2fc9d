"""Profiles in memory, many at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from retainer.profiles import layout
from retainer.profiles.details import Details
from retainer.profiles.details_list import DetailsList, joined
from retainer.profiles.formats import upgraded
from retainer.profiles.layout import FIXED, FORMAT
from retainer.profiles.msgpack_scan import Buffer, Positions
from retainer.profiles.traits import read_traits
from retainer.profiles.volumes import Volumes, volume_changes
from retainer.profiles.windows import Windows
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import NO_DAY, WINDOW_DAYS

BLANK = np.zeros((), FIXED)
BLANK["format"], BLANK["score_count"] = FORMAT, len(BLANK["scores"])
BLANK["as_of"] = BLANK["erased_through"] = NO_DAY
BLANK["scores"]["probability"] = BLANK["scores"]["percentile"] = BLANK["scores"]["trail"] = np.nan

_NO_DETAILS = msgspec.msgpack.encode(Details())
_BLANK_BYTES = BLANK.tobytes() + _NO_DETAILS


class DamagedError(Exception):
    def __init__(self, rows: list[int]) -> None:
        self.rows = rows


@dataclass
class Profiles:
    ids: list[str]
    fixed: NDArray[Any]
    windows: Windows
    details: DetailsList
    _as_read: tuple[Buffer, Positions, NDArray[np.bool_]] | None = None

    @classmethod
    def blank(cls, ids: list[str]) -> Self:
        details = DetailsList(*joined([_NO_DETAILS] * len(ids)))
        return cls(ids, _blank_records(len(ids)), Windows.blank(len(ids)), details)

    @classmethod
    def from_bytes(cls, ids: list[str], stored: Sequence[bytes | None]) -> Self:
        """None, for a subscriber that is not stored, gives a blank profile."""
        values = [_BLANK_BYTES if value is None else value for value in stored]
        buffer, starts = joined(values)
        intact = layout.intact(buffer, starts)
        if others := [row for row in np.flatnonzero(~intact).tolist() if stored[row] is not None]:
            for row in others:
                values[row] = upgraded(values[row]) or b""
            if damaged := [row for row in others if not values[row]]:
                raise DamagedError(damaged)
            buffer, starts = joined(values)
        fixed, keys = _blank_records(len(ids)), layout.window_keys(buffer, starts)
        newest = np.empty((len(keys), len(ids)), np.int32)
        days = np.empty((*newest.shape, WINDOW_DAYS), np.uint64)
        details = DetailsList(*layout.unpack(buffer, starts, _records(fixed), keys, newest, days))
        return cls(ids, fixed, Windows(keys, newest, days), details, (buffer, starts, intact))

    def to_bytes(self) -> list[bytes]:
        return _split(*self._packed())

    def to_edits(self) -> list[bytes]:
        """What turns each value as it was read into `to_bytes`: a patch, or else all of it."""
        buffer, starts = self._packed()
        if self._as_read:
            starts = layout.shorten(buffer, starts, *self._as_read)
        self._as_read = None  # once they are applied, Redis holds something else
        return _split(buffer, starts)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def scores(self) -> NDArray[Any]:
        """[n, prediction] of `layout.SCORE`."""
        return self.fixed["scores"]

    def scores_of(self, model: ModelName) -> NDArray[Any]:
        return self.scores[:, MODELS.index(model)]

    def where(self, keep: NDArray[np.bool_]) -> "Profiles":
        """Those rows. Their details are shared with this batch, not copied."""
        if keep.all():
            return self
        ids = [self.ids[row] for row in np.flatnonzero(keep).tolist()]
        fixed = _records(self.fixed)[keep].view(FIXED)[:, 0]
        return Profiles(ids, fixed, self.windows.where(keep), self.details.where(keep))

    def close_details(self) -> None:
        """For a batch that lives long, as each reading of columns encodes the open details again.

        Whoever still holds one of them now has a copy.
        """
        self.details = DetailsList(*layout.gather(*self.details.spans()))

    def forget_scores(self, rows: NDArray[np.bool_]) -> None:
        self.fixed["as_of"][rows] = NO_DAY

    def last_heard(self) -> NDArray[np.int32]:
        """The newest day of any event in each profile; NO_DAY if it is blank or erased."""
        described = read_traits(self.details).last_described
        return np.asarray(np.maximum(described, self.windows.newest_days()))

    def volumes(self, rows: NDArray[np.bool_]) -> Volumes:
        volumes: Volumes = Counter()
        for key, window in self.windows.where(rows).items():
            _, days, codes = window.records()
            volumes.update(volume_changes(key, days, np.zeros_like(codes), codes))
        return volumes

    def damaged(self) -> NDArray[np.bool_]:
        return np.asarray(self.fixed["damaged"] != 0)

    def holds_data(self) -> NDArray[np.bool_]:
        used = self.windows.newest_days() > NO_DAY
        return np.asarray(used | self.details.has("attributes") | self.details.has("handsets"))

    def _packed(self) -> tuple[Buffer, Positions]:
        windows = self.windows.keys, self.windows.newest, self.windows.days
        return layout.pack(_records(self.fixed), *windows, *self.details.spans())


def _blank_records(count: int) -> NDArray[Any]:
    return np.frombuffer(bytearray(BLANK.tobytes()) * count, FIXED)


def _records(fixed: NDArray[Any]) -> Buffer:
    return fixed.view(np.uint8).reshape(-1, FIXED.itemsize)


def _split(buffer: Buffer, starts: Positions) -> list[bytes]:
    view = buffer.data
    return [view[start:end].tobytes() for start, end in pairwise(starts.tolist())]
