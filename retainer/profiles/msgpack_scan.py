"""Finds values in encoded `Details` without making Python objects of them.

Decoding everything costs ten times as much, and a usage event only needs a few columns.
A position is an index into a buffer that holds many profiles' MessagePack.
"""

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.details import MAX_HANDSETS, Details, Handset
from retainer.profiles.kernels import checked_kernel
from retainer.schemas.days import NO_DAY

Buffer = NDArray[np.uint8]
Positions = NDArray[np.int64]

NOWHERE = -1
NIL, FLAG, INTEGER, FLOAT, TEXT, _BYTES, _LIST, _MAP, _UNUSED = range(9)
_HANDSET_FIELDS = len(Handset.__struct_fields__)


def _tags() -> NDArray[np.int8]:
    """By a value's first byte: its kind, the number in that byte, and how many bytes add to it.

    Only what msgspec writes: a signed integer is negative, and a float has 64 bits.
    """
    tags = {0xC0: (NIL, 0, 0), 0xC2: (FLAG, 0, 0), 0xC3: (FLAG, 1, 0), 0xCB: (FLOAT, 0, 8)}
    for first, kind, numbers in (
        (0x00, INTEGER, range(128)), (0xE0, INTEGER, range(-32, 0)),
        (0x80, _MAP, range(16)), (0x90, _LIST, range(16)), (0xA0, TEXT, range(32)),
    ):  # fmt: skip
        tags |= {tag: (kind, number, 0) for tag, number in enumerate(numbers, first)}
    for first, kind, sign, widths in (
        (0xC4, _BYTES, 0, (1, 2, 4)), (0xD9, TEXT, 0, (1, 2, 4)),
        (0xCC, INTEGER, 0, (1, 2, 4, 8)), (0xD0, INTEGER, -1, (1, 2, 4, 8)),
        (0xDC, _LIST, 0, (2, 4)), (0xDE, _MAP, 0, (2, 4)),
    ):  # fmt: skip
        tags |= {tag: (kind, sign, width) for tag, width in enumerate(widths, first)}
    return np.array([tags.get(tag, (_UNUSED, 0, 0)) for tag in range(256)], np.int8)


_TAGS = _tags()


def outline(buffer: Buffer, starts: Positions) -> Positions:
    """[n, fields + 1]: where each field begins, and where the last one ends."""
    # As an argument: a cached kernel would keep the count that it was compiled with.
    return _outline(buffer, starts, len(Details.__struct_fields__))


@checked_kernel
def _outline(buffer: Buffer, starts: Positions, fields: int) -> Positions:
    found = np.empty((len(starts) - 1, fields + 1), np.int64)
    for row in range(len(found)):
        kind, count, at = _head(buffer, starts[row])
        for field in range(fields):
            found[row, field] = at
            at = _skip(buffer, at, int(field < count))
        found[row, fields] = at
        if kind != _LIST or at != starts[row + 1]:
            raise IndexError("the details do not end where the profile does")
    return found


@checked_kernel
def find_attributes(
    buffer: Buffer, maps: Positions, names: Buffer, name_starts: Positions
) -> tuple[Positions, NDArray[np.int32]]:
    """[name, n]: where each named attribute's value is. And the newest day of any attribute."""
    wanted = len(name_starts) - 1
    found = np.full((wanted, len(maps)), NOWHERE, np.int64)
    newest = np.full(len(maps), NO_DAY, np.int32)
    # Most profiles list their attributes in one order, so the last one's match is tried first.
    guesses = np.zeros(1024, np.int64)
    for row in range(len(maps)):
        _, count, at = _head(buffer, maps[row])
        for entry in range(count):
            _, size, name_at = _head(buffer, at)
            _, members, at = _head(buffer, name_at + size)
            _, day, at = _head(buffer, at)
            newest[row] = max(newest[row], day)
            at = _head(buffer, at)[2]  # past the timestamp
            name = guesses[entry % 1024]
            for _ in range(wanted):
                start = name_starts[name]
                if name_starts[name + 1] - start == size and _same(
                    names, start, buffer, name_at, size
                ):
                    found[name, row], guesses[entry % 1024] = at, name
                    break
                name = name + 1 if name + 1 < wanted else 0
            at = _skip(buffer, at, members - 2)
    return found, newest


@checked_kernel
def find_handsets(buffer: Buffer, lists: Positions) -> tuple[Positions, NDArray[np.intp]]:
    """[field, handset]: where everyone's handsets' fields are. And how many each profile has."""
    found = np.empty((len(lists) * MAX_HANDSETS, _HANDSET_FIELDS), np.int64)
    counts, handset = np.empty(len(lists), np.intp), 0
    for row in range(len(lists)):
        _, counts[row], at = _head(buffer, lists[row])
        for _ in range(counts[row]):
            _, fields, at = _head(buffer, at)
            for field in range(_HANDSET_FIELDS):
                found[handset, field] = at if field < fields else NOWHERE
                at = _skip(buffer, at, int(field < fields))
            handset += 1
    return found[:handset].T.copy(), counts


@checked_kernel
def numbers_at(buffer: Buffer, positions: Positions, kind: int) -> NDArray[np.float32]:
    """NaN where there is no value of that kind."""
    numbers = np.full(len(positions), np.nan, np.float32)
    for index, at in enumerate(positions):
        if at != NOWHERE:
            found, number, _ = _head(buffer, at)
            if found == kind:
                numbers[index] = np.int64(number).view(np.float64) if kind == FLOAT else number
    return numbers


@checked_kernel
def texts_at(buffer: Buffer, positions: Positions) -> tuple[NDArray[np.intp], Positions]:
    """For each position, which of the distinct texts is there; and the start and end of those.

    The first of them is empty, and stands for any value that is no text.
    """
    slots = 2 << int(np.log2(len(positions) + 1) + 1)
    table, spans = np.zeros(slots, np.int32), np.zeros((len(positions) + 1, 2), np.int64)
    which, distinct = np.zeros(len(positions), np.intp), 1
    for index, at in enumerate(positions):
        kind, size, start = _head(buffer, max(at, 0))
        if at == NOWHERE or kind != TEXT:
            continue
        slot = 0
        for byte in range(start, start + size):
            slot = (slot ^ buffer[byte]) * 0x100000001B3  # as in FNV-1a
        for probe in range(slots):
            slot = (slot + probe) & (slots - 1)
            text = table[slot]
            known = spans[text, 0]
            if not text or (
                spans[text, 1] - known == size and _same(buffer, known, buffer, start, size)
            ):
                break
        if not text:
            table[slot], spans[distinct, 0], spans[distinct, 1] = distinct, start, start + size
            distinct += 1
        which[index] = table[slot]
    return which, spans[:distinct]


@checked_kernel
def _head(buffer: Buffer, at: int) -> tuple[int, int, int]:
    """A value's kind; its number, size or count of members; and the position after those."""
    tag = buffer[at]
    number, end = np.int64(_TAGS[tag, 1]), at + 1 + _TAGS[tag, 2]
    for byte in range(at + 1, end):
        number = number << 8 | buffer[byte]
    return _TAGS[tag, 0], number, end  # type: ignore[return-value]


@checked_kernel
def _skip(buffer: Buffer, at: int, values: int) -> int:
    while values:
        kind, number, at = _head(buffer, at)
        values -= 1
        if kind in (TEXT, _BYTES):
            at += number
        elif kind in (_LIST, _MAP):
            values += number * (2 if kind == _MAP else 1)
    return at


@checked_kernel
def _same(one: Buffer, one_at: int, other: Buffer, other_at: int, size: int) -> bool:
    offset = 0
    while offset < size and one[one_at + offset] == other[other_at + offset]:
        offset += 1
    return offset == size
