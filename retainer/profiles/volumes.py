"""How much each field of a feed holds on each day, over all subscribers.

Volumes add up, so each commit sends only what it changed. They sum codes, which grow with the
logarithm of a total: no outlier moves their mean, and a change of unit does.
"""

from collections import Counter
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.codes import ABSENT, ZERO
from retainer.profiles.kernels import kernel

# The measures. `USED + field` counts records above zero there, and `CODES + field` sums them.
RECORDS, ANY_USED, USED, CODES, MEASURES = 0, 1, 2, 6, 10

Volumes: TypeAlias = Counter[tuple[int, int, int]]  # by (window's key, day, measure)
FilledCounts: TypeAlias = Counter[tuple[int, int]]  # subscribers with a record, by (key, day)


def record_counts(volumes: Volumes) -> FilledCounts:
    return Counter({(key, day): n for (key, day, of), n in volumes.items() if of == RECORDS and n})


def volume_changes(
    key: int, days: NDArray[np.int32], before: NDArray[np.uint16], after: NDArray[np.uint16]
) -> Volumes:
    """Of records whose four codes went from `before` to `after`."""
    if not len(days):
        return Counter()
    first = int(days.min())
    sums = np.zeros((int(days.max()) - first + 1, MEASURES), np.int64)
    _add(sums, days - np.int32(first), np.ascontiguousarray(after), 1)
    _add(sums, days - np.int32(first), np.ascontiguousarray(before), -1)
    places, measures = np.nonzero(sums)
    keys = zip([key] * len(places), (places + first).tolist(), measures.tolist(), strict=True)
    return Counter(dict(zip(keys, sums[places, measures].tolist(), strict=True)))


@kernel
def _add(
    sums: NDArray[np.int64], places: NDArray[np.int32], codes: NDArray[np.uint16], sign: int
) -> None:
    for record in range(len(places)):
        place, any_used = places[record], 0
        if codes[record, 0] != ABSENT:
            for field in range(4):
                used = sign * (codes[record, field] > ZERO)
                sums[place, USED + field] += used
                sums[place, CODES + field] += used * codes[record, field]
                any_used |= used
            sums[place, RECORDS] += sign
            sums[place, ANY_USED] += any_used
