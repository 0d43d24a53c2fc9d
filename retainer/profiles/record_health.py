"""Finds the days on which a feed has too few records."""

import math
import statistics
from collections.abc import Collection, Mapping
from typing import TypeVar

HEALTHY_SHARE = 0.9  # of what that weekday usually fills
SPARSE_HEALTHY_SHARE = 0.5  # top-ups and their like follow pay days as much as weekdays
STEADY_DAYS = 5  # a lower level that holds this long is the new usual
_LEAST_LEVEL = 0.5  # unless it is below this share of the old one
_LEVEL_DAYS = 28  # a new level is measured over this many
_CHANCE_SIGMAS = 3  # a small population varies more; below 12 subscribers every day passes
_PEER_WEEKS = 6
_TRICKLE_SHARE = 0.1  # a day under this share of the fullest holds stray events, not a delivery
_SPIKE_DAYS = 3  # this many may be swollen by junk ids
_LEAST_DELIVERY = 100  # records

_Key = TypeVar("_Key")


def deliveries(filled: Mapping[_Key, float]) -> dict[_Key, float]:
    """The counts without the days of stray events, and with spikes cut down to the rest."""
    counts = sorted(filled.values(), reverse=True)
    spikes, rest = counts[:_SPIKE_DAYS], counts[_SPIKE_DAYS:]
    # A few real days after a trickle of test events look like spikes too.
    rest_is_real = rest and (rest[0] >= _LEAST_DELIVERY or sum(rest) >= sum(spikes))
    fullest = rest[0] if rest_is_real else counts[0]
    least = _TRICKLE_SHARE * fullest
    return {key: min(count, fullest) for key, count in filled.items() if count >= least}


def short_days(
    filled: Mapping[int, float], closed: int, accepted: Collection[int], healthy_share: float
) -> tuple[int, list[int]]:
    """The day on which history begins, and the days with too few records.

    On the `accepted` days a lower level began, by an operator's word.
    """
    delivered = deliveries(filled)
    begins = min(delivered)
    short = _short_days(filled, delivered, range(begins, closed + 1), healthy_share)
    day = begins
    while starts := [start for start in short if start > day and start - 1 not in short]:
        day = starts[0]
        if level := _new_level(filled, delivered, day, closed, day in accepted):
            # Earlier days are scaled down, and so compare with later ones.
            filled = {other: n * level if other < day else n for other, n in filled.items()}
            delivered = deliveries(filled)
            short = _short_days(filled, delivered, range(begins, closed + 1), healthy_share)
    return begins, short


def _short_days(
    filled: Mapping[int, float], delivered: dict[int, float], days: range, share: float
) -> list[int]:
    return [d for d in days if filled.get(d, 0) < _least_healthy(_usual(d, delivered), share)]


def _new_level(
    filled: Mapping[int, float], delivered: dict[int, float], start: int, closed: int, told: bool
) -> float | None:
    """The share of the records that has stayed since `start`, if it has not come back."""
    before = {day: count for day, count in delivered.items() if day < start}
    days = range(start, min(start + _LEVEL_DAYS, closed + 1))
    if not before or (len(days) < STEADY_DAYS and not told):
        return None
    usual = [_usual(day, before) for day in days]
    shares = [filled.get(day, 0) / count for day, count in zip(days, usual, strict=True)]
    level = statistics.median(shares[:STEADY_DAYS])
    if level >= 1 or statistics.median(shares[-STEADY_DAYS:]) > (1 + level) / 2:
        return None
    steady = all(
        abs(share - level) * count <= level * count - _least_healthy(level * count)
        for share, count in zip(shares[:STEADY_DAYS], usual, strict=False)
    )
    return level if told or (steady and level >= _LEAST_LEVEL) else None


def _usual(day: int, delivered: dict[int, float]) -> float:
    same_weekday = (other for other in delivered if other != day and (other - day) % 7 == 0)
    nearest = sorted(same_weekday, key=lambda other: (abs(other - day), other))[:_PEER_WEEKS]
    return statistics.median_high(delivered[other] for other in nearest or delivered)


def _least_healthy(usual: float, share: float = HEALTHY_SHARE) -> float:
    return share * usual - _CHANCE_SIGMAS * math.sqrt(usual)
