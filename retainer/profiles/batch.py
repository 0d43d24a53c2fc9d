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
from retainer.profiles.codes import ABSENT
from retainer.profiles.details import Details
from retainer.profiles.details_list import DetailsList, joined
from retainer.profiles.formats import upgraded
from retainer.profiles.layout import FIXED, FORMAT
from retainer.profiles.msgpack_scan import Buffer, Positions
from retainer.profiles.traits import read_traits
from retainer.profiles.volumes import Volumes, volume_changes
from retainer.schemas.days import NO_DAY, WINDOW_DAYS

BLANK = np.zeros((), FIXED)
BLANK["format"] = FORMAT
BLANK["as_of"] = BLANK["erased_through"] = BLANK["newest"] = NO_DAY
BLANK["probability"] = BLANK["percentile"] = BLANK["trail"] = np.nan

_NO_DETAILS = msgspec.msgpack.encode(Details())
_BLANK_BYTES = BLANK.tobytes() + _NO_DETAILS


class DamagedError(Exception):
    def __init__(self, rows: list[int]) -> None:
        self.rows = rows


@dataclass
class Profiles:
    ids: list[str]
    fixed: NDArray[Any]
    details: DetailsList
    _as_read: tuple[Buffer, Positions, NDArray[np.bool_]] | None = None

    @classmethod
    def blank(cls, ids: list[str]) -> Self:
        fixed = np.frombuffer(bytearray(BLANK.tobytes()) * len(ids), FIXED)
        return cls(ids, fixed, DetailsList(*joined([_NO_DETAILS] * len(ids))))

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
        fixed = np.empty(len(ids), FIXED)
        details = DetailsList(*layout.unpack(buffer, starts, _records(fixed)))
        return cls(ids, fixed, details, (buffer, starts, intact))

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
    def words(self) -> NDArray[np.uint64]:
        """`fixed`, for kernels. From `FIRST_DAY_WORD` on, a word is one day's four codes."""
        return _records(self.fixed).view(np.uint64)

    def where(self, keep: NDArray[np.bool_]) -> "Profiles":
        """Those rows. Their details are shared with this batch, not copied."""
        if keep.all():
            return self
        ids = [self.ids[row] for row in np.flatnonzero(keep).tolist()]
        return Profiles(ids, _records(self.fixed)[keep].view(FIXED)[:, 0], self.details.where(keep))

    def close_details(self) -> None:
        """For a batch that lives long, as each reading of columns encodes the open details again.

        Whoever still holds one of them now has a copy.
        """
        self.details = DetailsList(*layout.unpack(*self._packed(), _records(self.fixed)))

    def forget_scores(self, rows: NDArray[np.bool_]) -> None:
        self.fixed["as_of"][rows] = NO_DAY

    def last_heard(self) -> NDArray[np.int32]:
        """The newest day of any event in each profile; NO_DAY if it is blank or erased."""
        described = read_traits(self.details).last_described
        return np.asarray(np.maximum(described, self.fixed["newest"].max(axis=1)))

    def volumes(self, rows: NDArray[np.bool_]) -> Volumes:
        volumes: Volumes = Counter()
        for feed in range(2):
            windows, newest = self.fixed["codes"][rows, feed], self.fixed["newest"][rows, feed]
            which, places = np.nonzero(windows[..., 0] != ABSENT)
            days = (newest[which] - (WINDOW_DAYS - 1 - places)).astype(np.int32)
            codes = windows[which, places]
            volumes.update(volume_changes(feed, days, np.zeros_like(codes), codes))
        return volumes

    def damaged(self) -> NDArray[np.bool_]:
        return np.asarray(self.fixed["damaged"] != 0)

    def holds_data(self) -> NDArray[np.bool_]:
        used = self.fixed["newest"].max(axis=1) > NO_DAY
        return np.asarray(used | self.details.has("attributes") | self.details.has("handsets"))

    def _packed(self) -> tuple[Buffer, Positions]:
        return layout.pack(_records(self.fixed), *self.details.encoded())


def _records(fixed: NDArray[Any]) -> Buffer:
    return fixed.view(np.uint8).reshape(-1, layout.SIZE)


def _split(buffer: Buffer, starts: Positions) -> list[bytes]:
    view = buffer.data
    return [view[start:end].tobytes() for start, end in pairwise(starts.tolist())]
