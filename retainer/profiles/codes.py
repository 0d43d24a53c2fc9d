"""A day's total in 16 bits: exact up to 2,048, and within 0.05% beyond.

A code is a float with 6 bits of exponent and 10 of mantissa. Codes order as their totals do, and
the two lowest stand for no record and for a null field, so merging codes is `max` on codes.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

ABSENT = 0
NULL = 1
ZERO = 2

DROPPED_BITS = 13  # float32 has 23 bits of mantissa
PER_DOUBLING = 1 << 10  # a total twice as large has a code this much higher
BIAS = (127 - 10) << 10  # the smallest exponent is 2**-10; anything less is zero

TOTALS: NDArray[np.float32] = ((np.arange(2**16, dtype=np.uint32) + BIAS) << DROPPED_BITS).view(
    np.float32
)
TOTALS[[ABSENT, NULL, ZERO]] = np.nan, np.nan, 0


def encode(totals: ArrayLike) -> NDArray[np.uint16]:
    """Codes of non-negative totals. NaN becomes NULL. `TOTALS[codes]` decodes."""
    values = np.ascontiguousarray(totals, dtype=np.float32)
    rounded = values.view(np.int32) >> (DROPPED_BITS - 1)
    rounded += 1 - 2 * BIAS
    rounded >>= 1
    codes = np.clip(rounded, ZERO, 2**16 - 1, out=rounded).astype(np.uint16)
    codes[np.isnan(values)] = NULL
    return codes
