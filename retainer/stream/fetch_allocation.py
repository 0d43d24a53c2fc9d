"""How many records each partition contributes to a fetch."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import TypeVar

_Partition = TypeVar("_Partition")
LEAST_SHARE = 64


def shares(lags: Mapping[_Partition, int], records: int) -> dict[_Partition, int]:
    """About that many in all, so as to level the lags; and some from each, so that none starves.

    A subscriber's calls and data that were sent together are about equally far from their
    partitions' ends. So they mostly come in one fetch, and need only one score.
    """

    def fits(level: int) -> bool:
        return sum(max(lag - level, 0) for lag in lags.values()) <= records

    level = bisect_left(range(max(lags.values(), default=0)), True, key=fits)
    return {name: max(lag - level, min(lag, LEAST_SHARE)) for name, lag in lags.items() if lag}
