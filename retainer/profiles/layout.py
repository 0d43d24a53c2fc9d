"""A profile's bytes in Redis.

They are its `HEAD`, a `SCORE` for each prediction, an `ENTRY` for each window, the windows, and its
`Details` in MessagePack.

In memory a window ends on its newest day. Stored, it is a ring in which a day keeps the row
`day % WINDOW_DAYS`, so that an event changes few bytes, and only those need to be written.
"""

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.codes import ABSENT, NULL
from retainer.profiles.kernels import kernel
from retainer.profiles.msgpack_scan import Buffer, Positions
from retainer.schemas.contract import MODELS
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import WINDOW_FIELDS
from retainer.settings.rules import RISE_DAYS

FORMAT = 3

HEAD = np.dtype(
    [
        ("format", "<u2"),
        ("active", "u1"),
        ("damaged", "u1"),  # its earlier value was set aside, so it is not scored until a repair
        ("score_fingerprint", "<u4"),  # of the calendar and versions behind it; 0 if unscored
        ("revision", "<u8"),  # drawn anew at each write, for compare-and-set
        ("scored_at_ms", "<i8"),
        ("as_of", "<i4"),
        ("erased_through", "<i4"),
        ("changed_on", "<i4"),  # by the clock: when an event last changed it
        ("checksum", "<u4"),  # of the rest of the stored value
        ("table_only", "<u4"),  # the models that scored it read no usage
        ("score_count", "<u2"),
        ("window_count", "<u2"),
    ]
)
SCORE = np.dtype(
    [
        ("version", "<i8"),  # 0 where that model has not scored it
        ("probability", "<f4"),
        ("percentile", "<f4"),
        ("trail", "<f2", RISE_DAYS),  # the probability 1, 2, ... days before as_of
        ("unused", "<u2"),
    ]
)
# A ring leaves out the last fields where they hold nothing, so `width` is up to WINDOW_FIELDS.
ENTRY = np.dtype([("key", "<u4"), ("newest", "<i4"), ("width", "<u4")])
FIXED = np.dtype([*HEAD.descr, ("scores", SCORE, len(MODELS))])  # as held in memory

_HEAD_BYTES, _SCORE_BYTES, _ENTRY_BYTES = HEAD.itemsize, SCORE.itemsize, ENTRY.itemsize
_CHECKSUM, _SCORE_COUNT, _WINDOW_COUNT = (
    HEAD.fields[name][1]  # type: ignore[index]
    for name in ("checksum", "score_count", "window_count")
)
_DAY_BYTES = 2 * WINDOW_FIELDS
_FIELD_BYTES = 2 * WINDOW_DAYS
_NULL_DAY = np.full(WINDOW_FIELDS, NULL, np.uint16).view(np.uint64)[0]
_BLOCK = 32  # bytes that are compared at once
_MAX_RUNS = 6  # Redis writes a whole profile in the time of about so many pieces
_MAX_PATCH_BYTES = 3000


@kernel
def window_keys(stored: Buffer, starts: Positions) -> NDArray[np.int64]:
    """Those that any of the values has, ascending."""
    keys = np.empty(0, np.int64)
    for row in range(len(starts) - 1):
        value = stored[starts[row] : starts[row + 1]]
        entries = _HEAD_BYTES + _SCORE_BYTES * _number(value, _SCORE_COUNT, 2)
        for entry in range(_number(value, _WINDOW_COUNT, 2)):
            key, at = _number(value, entries + entry * _ENTRY_BYTES, 4), 0
            while at < len(keys) and keys[at] < key:
                at += 1
            if at == len(keys) or keys[at] != key:
                wider = np.empty(len(keys) + 1, np.int64)
                for place in range(len(wider)):
                    wider[place] = key if place == at else keys[place - (place > at)]
                keys = wider
    return keys


@kernel
def unpack(
    stored: Buffer,
    starts: Positions,
    records: Buffer,
    keys: NDArray[np.int64],
    newest: NDArray[np.int32],
    days: NDArray[np.uint64],
) -> tuple[Buffer, Positions]:
    """Fills in `records`, which must be blank, and the windows. Returns the details, end to end."""
    spans = np.empty((len(records), 2), np.int64)
    for row in range(len(records)):
        value = stored[starts[row] : starts[row + 1]]
        entry = _HEAD_BYTES + _SCORE_BYTES * _number(value, _SCORE_COUNT, 2)
        _copy(value[: min(entry, records.shape[1])], records[row])
        at = last_entry = entry + _ENTRY_BYTES * _number(value, _WINDOW_COUNT, 2)
        for which in range(len(keys)):
            if entry < last_entry and _number(value, entry, 4) == keys[which]:
                day, width = (
                    int(np.int32(_number(value, entry + 4, 4))),
                    _number(value, entry + 8, 4),
                )
                ring = value[at : at + width * _FIELD_BYTES]
                _from_ring(ring, width, (day + 1) % WINDOW_DAYS, days[which, row])
                newest[which, row], entry, at = day, entry + _ENTRY_BYTES, at + len(ring)
            else:
                newest[which, row] = NO_DAY
                days[which, row] = ABSENT
        spans[row, 0], spans[row, 1] = starts[row] + at, starts[row + 1]
    return gather(stored, spans)


@kernel
def gather(buffer: Buffer, spans: Positions) -> tuple[Buffer, Positions]:
    """Those stretches end to end, and where each starts."""
    starts = np.zeros(len(spans) + 1, np.int64)
    for row in range(len(spans)):
        starts[row + 1] = starts[row] + spans[row, 1] - spans[row, 0]
    gathered = np.empty(starts[-1], np.uint8)
    for row in range(len(spans)):
        _copy(buffer[spans[row, 0] : spans[row, 1]], gathered[starts[row] :])
    return gathered, starts


@kernel
def pack(
    records: Buffer,
    keys: NDArray[np.int64],
    newest: NDArray[np.int32],
    days: NDArray[np.uint64],
    details: Buffer,
    spans: Positions,
) -> tuple[Buffer, Positions]:
    """The stored values end to end, and where each starts."""
    count, fixed_bytes = records.shape
    widths, starts = np.zeros((count, len(keys)), np.int64), np.zeros(count + 1, np.int64)
    for row in range(count):
        size = fixed_bytes + spans[row, 1] - spans[row, 0]
        for which in range(len(keys)):
            if newest[which, row] > NO_DAY:
                widths[row, which] = _width(days[which, row])
                size += _ENTRY_BYTES + widths[row, which] * _FIELD_BYTES
        starts[row + 1] = starts[row] + size
    stored = np.empty(starts[-1], np.uint8)
    for row in range(count):
        value, windows = stored[starts[row] : starts[row + 1]], 0
        for which in range(len(keys)):
            windows += widths[row, which] > 0
        _copy(records[row], value)
        _put(value, _SCORE_COUNT, 2, (fixed_bytes - _HEAD_BYTES) // _SCORE_BYTES)
        _put(value, _WINDOW_COUNT, 2, windows)
        entry, at = fixed_bytes, fixed_bytes + _ENTRY_BYTES * windows
        for which in range(len(keys)):
            width = widths[row, which]
            if width > 0:
                day = int(newest[which, row])
                _put(value, entry, 4, keys[which])
                _put(value, entry + 4, 4, day)
                _put(value, entry + 8, 4, width)
                _to_ring(days[which, row], width, (day + 1) % WINDOW_DAYS, value[at:])
                entry, at = entry + _ENTRY_BYTES, at + width * _FIELD_BYTES
        _copy(details[spans[row, 0] : spans[row, 1]], value[at:])
        _put(value, _CHECKSUM, 4, _checksum(value))
    return stored, starts


@kernel
def intact(stored: Buffer, starts: Positions) -> NDArray[np.bool_]:
    """Which values are in today's format, and as they were written."""
    found = np.zeros(len(starts) - 1, np.bool_)
    for row in range(len(found)):
        value = stored[starts[row] : starts[row + 1]]
        if len(value) > _HEAD_BYTES and value[0] == FORMAT:
            found[row] = _number(value, _CHECKSUM, 4) == _checksum(value)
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
    runs, patch = np.empty((_MAX_RUNS + 1, 2), np.int64), np.empty(_MAX_PATCH_BYTES, np.uint8)
    for row in range(len(exists)):
        value, before = (
            new[starts[row] : starts[row + 1]],
            old[old_starts[row] : old_starts[row + 1]],
        )
        # Redis would double a value that a piece makes longer.
        if exists[row] and len(value) == len(before):
            count = _differences(value, before, runs)
            size = _write_patch(value, runs[:count], patch) if count <= _MAX_RUNS else 0
            value = patch[:size] if 0 < size < len(value) else value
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
        _put(patch, size, 8, start | length << 32)
        _copy(value[start : start + length], patch[size + 8 :])
        size += 8 + length
    return size


@kernel
def _width(window: NDArray[np.uint64]) -> int:
    """How many fields it takes to hold every total."""
    bits = np.uint64(0)
    for day in range(len(window)):
        bits |= window[day]
    bits, width = bits & ~_NULL_DAY, 1
    while width < WINDOW_FIELDS and bits >> np.uint64(16 * width):
        width += 1
    return width


@kernel
def _to_ring(window: NDArray[np.uint64], width: int, oldest: int, ring: Buffer) -> None:
    if width == WINDOW_FIELDS:
        _rotate(window.view(np.uint8), (WINDOW_DAYS - oldest) * _DAY_BYTES, ring)
        return
    for place in range(WINDOW_DAYS):
        row = place + oldest - WINDOW_DAYS * (place + oldest >= WINDOW_DAYS)
        _put(ring, 2 * width * row, 2 * width, int(np.int64(window[place])))


@kernel
def _from_ring(ring: Buffer, width: int, oldest: int, window: NDArray[np.uint64]) -> None:
    if width == WINDOW_FIELDS:
        _rotate(ring, oldest * _DAY_BYTES, window.view(np.uint8))
        return
    nulls = _NULL_DAY << np.uint64(16 * width)
    for place in range(WINDOW_DAYS):
        row = place + oldest - WINDOW_DAYS * (place + oldest >= WINDOW_DAYS)
        codes = np.uint64(_number(ring, 2 * width * row, 2 * width))
        window[place] = codes | nulls if codes else codes


@kernel
def _rotate(source: Buffer, cut: int, target: Buffer) -> None:
    _copy(source[cut:], target)
    _copy(source[:cut], target[len(source) - cut :])


@kernel
def _number(value: Buffer, at: int, size: int) -> int:
    number = 0
    for byte in range(size):
        number |= int(np.int64(value[at + byte])) << 8 * byte
    return number


@kernel
def _put(value: Buffer, at: int, size: int, number: int) -> None:
    for byte in range(size):
        value[at + byte] = number >> 8 * byte & 0xFF


@kernel
def _copy(source: Buffer, target: Buffer) -> None:
    for index in range(len(source)):  # several times as fast as Numba's slice assignment
        target[index] = source[index]
