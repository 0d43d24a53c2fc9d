"""Many profiles' details, each of which stays encoded until someone asks for it."""

import copy
from collections.abc import Iterator, Sequence
from typing import Literal, Self

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from retainer.profiles.details import Details
from retainer.profiles.msgpack_scan import Buffer, Positions, outline

ATTRIBUTES, HANDSETS, _SUMMARIES = map(
    Details.__struct_fields__.index, ("attributes", "handsets", "summaries")
)
_Collection = Literal["attributes", "handsets", "alerts", "corrections", "consent", "records"]

_decode = msgspec.msgpack.Decoder(Details).decode
_encode = msgspec.msgpack.Encoder().encode


def joined(values: Sequence[bytes]) -> tuple[Buffer, Positions]:
    """One buffer, and where each value starts in it. The last start is its end."""
    starts = np.fromiter((0, *map(len, values)), np.int64, len(values) + 1).cumsum()
    return np.frombuffer(bytearray().join(values), np.uint8), starts


class DetailsList:
    """Indexing gives the same `Details` each time, and changes to it are kept."""

    def __init__(self, buffer: Buffer, starts: Positions) -> None:
        self._buffer, self._outline = buffer, outline(buffer, starts)
        self._opened: dict[int, Details] = {}
        self._is_open = np.zeros(len(self._outline), bool)
        self._rows = np.arange(len(self._outline))  # of the above, which `where` shares

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Details]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int | np.integer) -> Details:
        shared = self._rows.item(int(row))
        if (details := self._opened.get(shared)) is None:
            start, end = self._outline.item(shared, 0) - 1, self._outline.item(shared, -1)
            details = self._opened[shared] = _decode(self._buffer[start:end].data)
            self._is_open[shared] = True
        return details

    def where(self, keep: NDArray[np.bool_]) -> Self:
        """Those rows, shared with this list and not copied."""
        some = copy.copy(self)
        some._rows = self._rows[keep]
        return some

    def has(self, name: _Collection) -> NDArray[np.bool_]:
        """Who has any of those."""
        filled = self.had(name)
        rows, opened = self.opened()
        filled[rows] = [bool(getattr(details, name)) for details in opened]
        return filled

    def had(self, name: _Collection) -> NDArray[np.bool_]:
        """Who had any of those when they were read."""
        return self._sizes(Details.__struct_fields__.index(name)) > 1

    def encoded(self) -> tuple[Buffer, Positions]:
        """As they now stand: a buffer, and the `outline` of each row in it."""
        found, (rows, opened) = self._outline[self._rows], self.opened()
        if not opened:
            return self._buffer, found
        buffer, starts = joined(list(map(_encode, opened)))
        found[rows] = outline(buffer, starts) + len(self._buffer)
        return np.concatenate([self._buffer, buffer]), found

    def spans(self) -> tuple[Buffer, Positions]:
        """As they now stand: a buffer, and the start and end of each row in it."""
        buffer, found = self.encoded()
        return buffer, np.stack([found[:, 0] - 1, found[:, -1]], axis=1)

    def summaries(self, size: int) -> Buffer:
        """[n, size]. Zeros for someone whose summaries have another size."""
        summaries, in_place = np.zeros((len(self), size), np.uint8), self._in_place(size)
        if in_place.any():
            starts = self._outline[self._rows[in_place], _SUMMARIES + 1] - size
            summaries[in_place] = sliding_window_view(self._buffer, size)[starts]
        for row, details in zip(*self.opened(), strict=True):
            if len(details.summaries) == size:
                summaries[row] = np.frombuffer(details.summaries, np.uint8)
        return summaries

    def set_summaries(self, summaries: Buffer) -> None:
        size = summaries.shape[1]
        if (in_place := self._in_place(size)).any():
            starts = self._outline[self._rows[in_place], _SUMMARIES + 1] - size
            sliding_window_view(self._buffer, size, writeable=True)[starts] = summaries[in_place]
        for row in np.flatnonzero(~in_place).tolist():
            self[row].summaries = summaries[row].tobytes()

    def _in_place(self, size: int) -> NDArray[np.bool_]:
        fits = self._sizes(_SUMMARIES) == len(_encode(bytes(size)))
        return np.asarray(fits & ~self._is_open[self._rows])

    def _sizes(self, field: int) -> Positions:
        return np.diff(self._outline[self._rows, field : field + 2])[:, 0]

    def opened(self) -> tuple[NDArray[np.intp], list[Details]]:
        """The rows that have been decoded, which alone can have been changed."""
        rows = np.flatnonzero(self._is_open[self._rows])
        return rows, [self._opened[shared] for shared in self._rows[rows].tolist()]
