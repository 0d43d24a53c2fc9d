"""The rolling windows of many profiles. A profile has only those of the feeds that it has used."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.codes import ABSENT
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import WINDOW_FIELDS


class Window(NamedTuple):
    """One window of each profile."""

    newest: NDArray[np.int32]  # the day in the last place; NO_DAY if the profile has no such window
    days: NDArray[np.uint64]  # [n, WINDOW_DAYS], a word being one day's codes

    @property
    def codes(self) -> NDArray[np.uint16]:
        """[n, WINDOW_DAYS, WINDOW_FIELDS]"""
        return self.days[..., None].view(np.uint16)

    def records(self) -> tuple[NDArray[np.intp], NDArray[np.int32], NDArray[np.uint16]]:
        """The row, day and codes of each record."""
        rows, places = np.nonzero(self.days != ABSENT)
        days = (self.newest[rows] - (WINDOW_DAYS - 1 - places)).astype(np.int32)
        return rows, days, self.codes[rows, places]


@dataclass
class Windows:
    keys: NDArray[np.int64]  # ascending; see `Feed.windows`
    newest: NDArray[np.int32]  # [key, n]
    days: NDArray[np.uint64]  # [key, n, WINDOW_DAYS]

    @classmethod
    def blank(cls, count: int, keys: Iterable[int] = ()) -> Self:
        ordered = np.array(sorted(keys), np.int64)
        shape = len(ordered), count
        return cls(
            ordered, np.full(shape, NO_DAY, np.int32), np.zeros((*shape, WINDOW_DAYS), np.uint64)
        )

    def __contains__(self, key: int) -> bool:
        return key in self.keys.tolist()

    def __getitem__(self, key: int) -> Window:
        """A view, or a blank that is not kept if no profile has it."""
        if key not in self:
            return Windows.blank(self.newest.shape[1], [key])[key]
        at = self.keys.tolist().index(key)
        return Window(self.newest[at], self.days[at])

    def items(self) -> Iterator[tuple[int, Window]]:
        return zip(self.keys.tolist(), map(Window, self.newest, self.days), strict=True)

    def make_room(self, keys: Iterable[int]) -> None:
        if len(wanted := {*self.keys.tolist(), *keys}) > len(self.keys):
            wider = Windows.blank(self.newest.shape[1], wanted)
            places = np.searchsorted(wider.keys, self.keys)
            wider.newest[places], wider.days[places] = self.newest, self.days
            self.keys, self.newest, self.days = wider.keys, wider.newest, wider.days

    def where(self, keep: NDArray[np.bool_]) -> "Windows":
        rows = np.flatnonzero(keep)
        return Windows(self.keys, self.newest.take(rows, axis=1), self.days.take(rows, axis=1))

    def newest_days(self) -> NDArray[np.int32]:
        """By profile, of any feed."""
        return np.asarray(self.newest.max(axis=0, initial=NO_DAY))

    def erase(self, row: int, through: int) -> None:
        for _, (newest, days) in self.items():
            kept = min(max(int(newest[row]) - through, 0), WINDOW_DAYS)
            days[row, : WINDOW_DAYS - kept] = ABSENT
            if not kept:
                newest[row] = NO_DAY


def window_totals(totals: NDArray[np.float32], fields: slice) -> NDArray[np.float32]:
    """Those columns of a feed's totals, filled up with nulls to the width of a window."""
    own = totals[:, fields]
    if own.shape[1] == WINDOW_FIELDS:
        return own
    padded = np.full((len(own), WINDOW_FIELDS), np.nan, np.float32)
    padded[:, : own.shape[1]] = own
    return padded
