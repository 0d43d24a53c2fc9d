"""Packed profiles for the rivals: NumPy records and MessagePack, with no compiled loops."""

from dataclasses import dataclass

import msgspec
import numpy as np

from retainer.features.builder import attribute_inputs
from retainer.profiles.details import Details
from retainer.profiles.traits import Handsets, Traits
from retainer.schemas.attributes import JOINED, LEFT, category_key
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import CALLS, DATA

FEEDS = {feed.name: feed for feed in (CALLS, DATA)}  # all that the rivals read
FIXED = np.dtype([("newest", "<i4", 2), ("codes", "<u2", (2, WINDOW_DAYS, 4))])
SIZE = FIXED.itemsize
BLANK = np.array((NO_DAY, 0), FIXED)

_decode = msgspec.msgpack.Decoder(Details).decode
_encode = msgspec.msgpack.Encoder().encode
_BLANK = BLANK.tobytes() + _encode(Details())
_UNKNOWN = (0, 0, None)


@dataclass
class Packed:
    ids: list
    fixed: np.ndarray
    details: list

    @classmethod
    def of(cls, profiles):
        fixed = np.empty(len(profiles), FIXED)
        for at, feed in enumerate(FEEDS.values()):
            window = profiles.windows[feed.key]
            fixed["newest"][:, at], fixed["codes"][:, at] = window.newest, window.codes
        return cls(profiles.ids, fixed, list(profiles.details))

    @classmethod
    def from_bytes(cls, ids, stored):
        views = [memoryview(value or _BLANK) for value in stored]
        fixed = np.frombuffer(bytearray().join([view[:SIZE] for view in views]), FIXED)
        return cls(ids, fixed, [_decode(view[SIZE:]) for view in views])

    def to_bytes(self):
        raw = self.fixed.view(np.uint8).data
        return [
            b"".join((raw[start : start + SIZE], _encode(details)))
            for start, details in zip(range(0, len(raw), SIZE), self.details, strict=True)
        ]

    def traits(self, attributes):
        return traits_of(self.details, {i.name: i.kind for i in attribute_inputs(attributes)})


def traits_of(everyone, kinds):
    def column(name):
        return [details.attributes.get(name, _UNKNOWN)[2] for details in everyone]

    handsets = [handset for details in everyone for handset in details.handsets]
    return Traits(
        {name: _numbers(column(name)) for name, kind in kinds.items() if kind != "category"},
        {name: _keys(column(name)) for name, kind in kinds.items() if kind == "category"},
        _numbers(column(JOINED)),
        _numbers(column(LEFT)),
        np.full(len(everyone), NO_DAY, np.int32),  # only needed where there is no usage
        Handsets(
            np.array([len(details.handsets) for details in everyone], np.intp),
            _keys([handset.brand for handset in handsets]),
            _keys([handset.network for handset in handsets]),
            _numbers([handset.price for handset in handsets]),
            _numbers([handset.screen_inches for handset in handsets]),
            _numbers([handset.first_seen for handset in handsets]),
        ),
    )


def _numbers(values):
    return np.array(values, np.float32)  # None becomes NaN


def _keys(texts):
    keys = {text: category_key(text or "") for text in set(texts)}
    return np.fromiter(map(keys.__getitem__, texts), object, len(texts))
