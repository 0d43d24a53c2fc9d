"""A profile's bytes in Redis: one `FIXED` record, followed by its `Details` in MessagePack.

In memory a window ends on its newest day. Stored, it is a ring in which a day keeps the row
`day % WINDOW_DAYS`, so that an event changes few bytes, and only those need to be written.
"""

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.kernels import kernel
from retainer.profiles.msgpack_scan import Buffer, Positions
from retainer.schemas.days import WINDOW_DAYS
from retainer.settings.rules import RISE_DAYS

FORMAT = 3

# Pairs are by feed (calls, data) or by model (churn, upgrade).
FIXED = np.dtype(
    [
        ("format", "<u2"),
        ("active", "u1"),
        ("damaged", "u1"),  # its earlier value was set aside, so it is not scored until a repair
        ("score_fingerprint", "<u4"),  # of the calendar and versions behind it; 0 if unscored
        ("revision", "<u8"),  # drawn anew at each write, for compare-and-set
        ("scored_at_ms", "<i8"),
        ("as_of", "<i4"),
        ("erased_through", "<i4"),
        ("newest", "<i4", 2),  # the day in the last row of each feed's codes
        ("probability", "<f4", 2),
        ("percentile", "<f4", 2),
        ("version", "<i8", 2),  # 0 where that model has not scored it
        ("trail", "<f2", (2, RISE_DAYS)),  # the probability 1, 2, ... days before as_of
        ("changed_on", "<i4"),  # by the clock: when an event last changed it
        ("checksum", "<u4"),  # of the rest of the stored value
        ("table_only", "<u4"),  # the models that scored it read no usage
        ("codes", "<u2", (2, WINDOW_DAYS, 4)),
    ]
)

SIZE = FIXED.itemsize
_DAY_BYTES = 8
_WINDOW_BYTES = WINDOW_DAYS * _DAY_BYTES
_CELLS = SIZE - 2 * _WINDOW_BYTES
FIRST_DAY_WORD = _CELLS // _DAY_BYTES
_NEWEST = FIXED.fields["newest"][1]  # type: ignore[index]
_CHECKSUM = FIXED.fields["checksum"][1]  # type: ignore[index]
ADDED_IN_3 = slice(_CHECKSUM, _CELLS)
_BLOCK = 32  # bytes that are compared at once
_MAX_RUNS = 6  # Redis writes a whole profile in the time of about so many pieces


@kernel
def unpack(stored: Buffer, starts: Positions, records: Buffer) -> tuple[Buffer, Positions]:
    """Fills `records` [n, SIZE]. Returns the details, end to end."""
    detail_starts = starts - SIZE * np.arange(len(starts))
    details = np.empty(detail_starts[-1], np.uint8)
    for row in range(len(records)):
        value, record = stored[starts[row] : starts[row + 1]], records[row]
        _copy(value[:_CELLS], record)
        for feed in range(2):
            oldest = (_newest(record, feed) + 1) % WINDOW_DAYS
            at = _CELLS + feed * _WINDOW_BYTES
            _rotate(value[at : at + _WINDOW_BYTES], oldest, record[at:])
        _copy(value[SIZE:], details[detail_starts[row] :])
    return details, detail_starts


@kernel
def pack(records: Buffer, details: Buffer, outline: Positions) -> tuple[Buffer, Positions]:
    """The stored values end to end, and where each starts."""
    starts = np.zeros(len(records) + 1, np.int64)
    starts[1:] = np.cumsum(SIZE + 1 + outline[:, -1] - outline[:, 0])
    stored = np.empty(starts[-1], np.uint8)
    for row in range(len(records)):
        value, record = stored[starts[row] : starts[row + 1]], records[row]
        _copy(record[:_CELLS], value)
        for feed in range(2):
            first, at = (-1 - _newest(record, feed)) % WINDOW_DAYS, _CELLS + feed * _WINDOW_BYTES
            _rotate(record[at : at + _WINDOW_BYTES], first, value[at:])
        _copy(details[outline[row, 0] - 1 : outline[row, -1]], value[SIZE:])
        checksum = _checksum(value)
        for byte in range(4):
            value[_CHECKSUM + byte] = checksum >> 8 * byte & 0xFF
    return stored, starts


@kernel
def intact(stored: Buffer, starts: Positions) -> NDArray[np.bool_]:
    """Which values are in today's format, and as they were written."""
    found = np.zeros(len(starts) - 1, np.bool_)
    for row in range(len(found)):
        value = stored[starts[row] : starts[row + 1]]
        if len(value) > SIZE and value[0] == FORMAT:
            written = 0
            for byte in range(4):
                written |= int(value[_CHECKSUM + byte]) << 8 * byte
            found[row] = written == _checksum(value)
    return found


@kernel
def _checksum(value: Buffer) -> int:
    """A weighted sum, which vectorises: every profile that is read or written passes through it."""
    total = _weighted_sum(value[:_CHECKSUM], 3) + _weighted_sum(value[_CHECKSUM + 4 :], 1001)
    return (total + len(value)) & 0xFFFFFFFF


@kernel
def _weighted_sum(part: Buffer, first_weight: int) -> int:
    total, weight = np.uint32(0), np.uint32(first_weight * 0x9E3779B1)
    for index in range(len(part)):
        total = np.uint32(total + np.uint32(weight * part[index]))
        weight = np.uint32(weight + np.uint32(0x3C6EF362))  # even, so that each weight is odd
    return int(total)


@kernel
def shorten(
    new: Buffer, starts: Positions, old: Buffer, old_starts: Positions, exists: NDArray[np.bool_]
) -> Positions:
    """Replaces each new value, in place, by a patch to the old one where that is cheaper.

    Returns the values' new starts. A patch is a zero byte, then pieces: where each goes and its
    size, as little-endian 32-bit numbers, and its bytes.
    """
    shortened = np.zeros_like(starts)
    runs, patch = np.empty((_MAX_RUNS + 1, 2), np.int64), np.empty(SIZE, np.uint8)
    for row in range(len(exists)):
        value, before = (
            new[starts[row] : starts[row + 1]],
            old[old_starts[row] : old_starts[row + 1]],
        )
        # Redis would double a value that a piece makes longer.
        if exists[row] and len(value) == len(before):
            count = _differences(value, before, runs)
            size = _write_patch(value, runs[:count], patch) if count <= _MAX_RUNS else 0
            value = patch[:size] if size else value
        shortened[row + 1] = shortened[row] + len(value)
        if shortened[row + 1] < starts[row + 1]:
            _copy(value, new[shortened[row] :])
    return shortened


@kernel
def _differences(one: Buffer, other: Buffer, runs: Positions) -> int:
    """Fills in the start and end of each stretch that differs, until `runs` is full."""
    count = 0
    for start in range(0, len(one), _BLOCK):
        at, differs = np.uint64(min(start, len(one) - _BLOCK)), np.uint8(0)
        for offset in range(_BLOCK):
            differs |= one[at + np.uint64(offset)] ^ other[at + np.uint64(offset)]
        if differs:
            if not count or start - runs[count - 1, 1] > 2 * _BLOCK:
                if count == len(runs):
                    break
                runs[count, 0] = start
                count += 1
            runs[count - 1, 1] = min(start + _BLOCK, len(one))
    return count


@kernel
def _write_patch(value: Buffer, runs: Positions, patch: Buffer) -> int:
    """Returns its size, or 0 if it does not fit."""
    patch[0], size = 0, 1
    for run in range(len(runs)):
        start, length = runs[run, 0], runs[run, 1] - runs[run, 0]
        if size + 8 + length > len(patch):
            return 0
        for byte in range(8):
            patch[size + byte] = (start | length << 32) >> 8 * byte & 0xFF
        _copy(value[start : start + length], patch[size + 8 :])
        size += 8 + length
    return size


@kernel
def _newest(record: Buffer, feed: int) -> int:
    return int(record[_NEWEST : _NEWEST + 8].view(np.int32)[feed])


@kernel
def _rotate(window: Buffer, first_row: int, target: Buffer) -> None:
    cut = first_row * _DAY_BYTES
    _copy(window[cut:], target)
    _copy(window[:cut], target[_WINDOW_BYTES - cut :])


@kernel
def _copy(source: Buffer, target: Buffer) -> None:
    for index in range(len(source)):  # several times as fast as Numba's slice assignment
        target[index] = source[index]
