"""Retainer's worker without one of its shortcuts.

Usage: python -m benchmarks.stream.rivals.without scanner|patches
"""

import sys
from itertools import pairwise

import msgspec
import numpy as np

from retainer.profiles import details_list, traits
from retainer.profiles.details import Details

_decode = msgspec.msgpack.Decoder(Details).decode
_encode = msgspec.msgpack.Encoder().encode


class DecodedList(list):
    """In place of `DetailsList`: msgspec decodes and encodes everything."""

    def __init__(self, buffer, starts):
        view, ends = buffer.data, starts.tolist()
        super().__init__(_decode(view[a:b]) for a, b in pairwise(ends))

    def where(self, keep):
        some = DecodedList(np.empty(0, np.uint8), np.zeros(1, int))
        some += (self[row] for row in np.flatnonzero(keep).tolist())
        return some

    def has(self, name):
        return np.array([bool(getattr(details, name)) for details in self], bool)

    had = has

    def spans(self):
        buffer, starts = details_list.joined(list(map(_encode, self)))
        return buffer, np.stack([starts[:-1], starts[1:]], axis=1)

    def summaries(self, size):
        held = (one.summaries if len(one.summaries) == size else bytes(size) for one in self)
        return np.frombuffer(bytearray().join(held), np.uint8).reshape(-1, size)

    def set_summaries(self, summaries):
        for details, own in zip(self, summaries, strict=True):
            details.summaries = own.tobytes()

    def opened(self):
        rows = [row for row, details in enumerate(self) if details.alerts or details.consent]
        return rows, [self[row] for row in rows]


if __name__ == "__main__":
    if sys.argv[1] == "scanner":
        details_list.DetailsList = DecodedList
        traits.read_traits = lambda details, kinds=None: traits_of(details, kinds or {})
    from retainer.cli import main
    from retainer.profiles.batch import Profiles

    from .packed import traits_of

    if sys.argv[1] == "patches":
        Profiles.to_edits = Profiles.to_bytes
    sys.argv[1:] = ["worker"]
    main()
