"""Profiles in memory, many at a time, and their bytes in Redis.

A stored profile is one `FIXED` record followed by its `Details` in MessagePack.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from retainer.profiles.details import Details
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.errors import RetainerError
from retainer.schemas.rules import RISE_DAYS

FORMAT = 1

# Pairs are by feed (calls, data) or by model (churn, upgrade).
FIXED = np.dtype(
    [
        ("format", "<u2"),
        ("active", "<u2"),
        ("basis", "<u4"),  # stands for the calendar and versions behind the score; 0 if unscored
        ("revision", "<u8"),  # drawn anew at each write, for compare-and-set
        ("scored_at_ms", "<i8"),
        ("as_of", "<i4"),
        ("erased_through", "<i4"),
        ("newest", "<i4", 2),  # the day in the last row of each feed's cells
        ("probability", "<f4", 2),
        ("percentile", "<f4", 2),
        ("version", "<i8", 2),  # 0 where that model has not scored it
        ("trail", "<f2", (2, RISE_DAYS)),  # the probability 1, 2, ... days before as_of
        ("changed_on", "<i4"),  # by the clock: when an event last changed it
        ("cells", "<u2", (2, WINDOW_DAYS, 4)),
    ]
)

BLANK = np.zeros((), FIXED)
BLANK["format"] = FORMAT
BLANK["as_of"] = BLANK["erased_through"] = BLANK["newest"] = NO_DAY
BLANK["probability"] = BLANK["percentile"] = BLANK["trail"] = np.nan

_SIZE = FIXED.itemsize
_decode_details = msgspec.msgpack.Decoder(Details).decode
_encode_details = msgspec.msgpack.Encoder().encode
_BLANK_BYTES = BLANK.tobytes() + _encode_details(Details())


class NewerFormatError(RetainerError):
    """Reading on would misread the profile, and writing it would destroy what is in it."""


@dataclass
class Profiles:
    ids: list[str]
    fixed: NDArray[Any]
    details: list[Details]

    @classmethod
    def blank(cls, ids: list[str]) -> Self:
        return cls.from_bytes(ids, [None] * len(ids))

    @classmethod
    def from_bytes(cls, ids: list[str], stored: Sequence[bytes | None]) -> Self:
        """None, for a subscriber that is not stored, gives a blank profile."""
        views = [memoryview(value or _BLANK_BYTES) for value in stored]
        for subscriber_id, view in zip(ids, views, strict=True):
            if (found := view[0] | view[1] << 8) != FORMAT:
                raise NewerFormatError(
                    f"The profile of {subscriber_id!r} is in format {found}, and this release "
                    f"reads format {FORMAT}. Upgrade Retainer."
                )
        fixed = np.frombuffer(bytearray().join([view[:_SIZE] for view in views]), FIXED)
        return cls(ids, fixed, [_decode_details(view[_SIZE:]) for view in views])

    def to_bytes(self) -> list[bytes]:
        raw = self.fixed.view(np.uint8).data
        return [
            b"".join((raw[start : start + _SIZE], _encode_details(details)))
            for start, details in zip(range(0, len(raw), _SIZE), self.details, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.ids)

    def where(self, keep: NDArray[np.bool_]) -> "Profiles":
        """Those rows. Their details are shared with this batch, not copied."""
        if keep.all():
            return self
        rows = np.flatnonzero(keep).tolist()
        return Profiles(
            [self.ids[i] for i in rows], self.fixed[keep], [self.details[i] for i in rows]
        )

    def forget_scores(self, rows: NDArray[np.bool_]) -> None:
        self.fixed["as_of"][rows] = NO_DAY

    def last_heard(self) -> NDArray[np.int32]:
        """The newest day of any event in each profile; NO_DAY if it is blank or erased."""
        days = np.fromiter(map(last_described, self.details), np.int32, len(self))
        return np.asarray(np.maximum(days, self.fixed["newest"].max(axis=1)))

    def holds_data(self) -> NDArray[np.bool_]:
        described = np.fromiter(
            (bool(details.attributes or details.handsets) for details in self.details), bool
        )
        described |= self.fixed["newest"].max(axis=1) > NO_DAY
        return described


def last_described(details: Details) -> int:
    """The newest day of an attribute or a handset sighting."""
    days = [day for day, _, _ in details.attributes.values()]
    return max(days + [handset.last_seen for handset in details.handsets], default=NO_DAY)
