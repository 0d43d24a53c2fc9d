"""Finds the days on which a field has stopped arriving, or has come in another unit."""

import math

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.codes import PER_DOUBLING
from retainer.profiles.volumes import ANY_USED, CODES, RECORDS, USED

_STOPPED_SHARE = 0.5  # of the records that usually have it above zero
_HIDDEN_SHARE = 0.9  # of the records that usually show any use
_UNIT_FACTOR = 5  # no habit moves everyone's typical total this far; minutes for seconds do
_LEAST_USED = 50  # records; the typical total of fewer is chance
_CHANCE_SIGMAS = 3


def broken_fields(volumes: NDArray[np.int64]) -> NDArray[np.bool_]:
    """[day, field], from [day, measure]. Every day must have records."""
    records, used = volumes[:, RECORDS, None], volumes[:, USED : USED + 4]
    broken = _fell(used, records, _STOPPED_SHARE) | _changed_unit(volumes)
    # If the fields that are left miss much of the use, a zero in them is no silence either.
    hides_use = _fell(volumes[:, ANY_USED, None], records, _HIDDEN_SHARE)
    return np.asarray(broken | hides_use & broken.any(axis=1, keepdims=True))


def _fell(used: NDArray[np.int64], records: NDArray[np.int64], share: float) -> NDArray[np.bool_]:
    # A high quantile, so that months without the field do not become the usual.
    usual_share = np.quantile(used / records, 0.9, axis=0, method="lower")
    # Records beyond the usual number may be junk, and are not expected to show use.
    expected = usual_share * np.minimum(records, np.median(records))
    return np.asarray(used < share * expected - _CHANCE_SIGMAS * np.sqrt(expected))


def _changed_unit(volumes: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The unit of most days is taken for the right one, so that a window never mixes two."""
    used, records = volumes[:, USED : USED + 4], volumes[:, RECORDS, None]
    judged = (used >= _LEAST_USED) & (records <= 2 * np.median(records))
    changed = np.zeros(used.shape, bool)
    for field in np.flatnonzero(judged.any(axis=0)):
        days = judged[:, field]
        typical = volumes[days, CODES + field] / used[days, field] / PER_DOUBLING
        usual = np.quantile(typical, 0.5, method="lower")
        changed[days, field] = np.abs(typical - usual) > math.log2(_UNIT_FACTOR)
    return changed
