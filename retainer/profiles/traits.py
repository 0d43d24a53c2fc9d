"""Attributes and handsets as columns."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.profiles import msgpack_scan
from retainer.profiles.details import Handset
from retainer.profiles.details_list import ATTRIBUTES, HANDSETS, DetailsList, joined
from retainer.profiles.msgpack_scan import FLAG, FLOAT, INTEGER, Buffer, Positions, numbers_at
from retainer.schemas.attributes import JOINED, LEFT, category_key
from retainer.schemas.days import NO_DAY

# What was stored under an earlier declaration of the attribute's type is unknown.
_STORED_AS = {"number": FLOAT, "date": INTEGER, "flag": FLAG}


class Handsets(NamedTuple):
    """All profiles' handsets in a row, each profile's current one first."""

    counts: NDArray[np.intp]  # by profile
    brand: NDArray[np.object_]
    network: NDArray[np.object_]
    price: NDArray[np.float32]
    screen_inches: NDArray[np.float32]
    first_seen: NDArray[np.float32]

    def owners(self) -> NDArray[np.intp]:
        """Each handset's profile."""
        return np.repeat(np.arange(len(self.counts)), self.counts)


class Traits(NamedTuple):
    """A date is a day, and text a `category_key`. NaN and "" are unknown."""

    numbers: dict[str, NDArray[np.float32]]
    categories: dict[str, NDArray[np.object_]]
    joined: NDArray[np.float32]
    left: NDArray[np.float32]
    last_described: NDArray[np.int32]  # the newest day of any attribute or sighting, or NO_DAY
    handsets: Handsets


def read_traits(details: DetailsList, kinds: Mapping[str, str] | None = None) -> Traits:
    """`kinds` names the attributes that are wanted, and their types."""
    kinds, (buffer, outline) = kinds or {}, details.encoded()
    names = list(dict.fromkeys([*kinds, JOINED, LEFT]))
    found, last_described = msgpack_scan.find_attributes(
        buffer, outline[:, ATTRIBUTES].copy(), *joined([name.encode() for name in names])
    )
    at = dict(zip(names, found, strict=True))
    found, counts = msgpack_scan.find_handsets(buffer, outline[:, HANDSETS].copy())
    handset = dict(zip(Handset.__struct_fields__, found, strict=True))

    last_seen = np.full(len(details), NO_DAY, np.int32)
    current = (np.cumsum(counts) - counts)[counts > 0]
    last_seen[counts > 0] = numbers_at(buffer, handset["last_seen"][current], INTEGER)
    return Traits(
        {
            name: numbers_at(buffer, at[name], _STORED_AS[kind])
            for name, kind in kinds.items()
            if kind != "category"
        },
        {name: _keys(buffer, at[name]) for name, kind in kinds.items() if kind == "category"},
        numbers_at(buffer, at[JOINED], INTEGER),
        numbers_at(buffer, at[LEFT], INTEGER),
        np.maximum(last_described, last_seen),
        Handsets(
            counts,
            _keys(buffer, handset["brand"]),
            _keys(buffer, handset["network"]),
            numbers_at(buffer, handset["price"], FLOAT),
            numbers_at(buffer, handset["screen_inches"], FLOAT),
            numbers_at(buffer, handset["first_seen"], INTEGER),
        ),
    )


def _keys(buffer: Buffer, positions: Positions) -> NDArray[np.object_]:
    which, spans = msgpack_scan.texts_at(buffer, positions)
    view = buffer.data
    keys = [category_key(str(view[start:end], "utf-8")) for start, end in spans.tolist()]
    return np.array(keys, object)[which]
