"""The last guard against bad input: a rule that fires at several times its usual rate is held."""

import statistics
from collections.abc import Mapping
from typing import Protocol

_LEAST_DAYS = 3  # so that the burst of a first day is not the usual
_USUAL_DAYS = 14
_CHANCE = 20  # alerts; a small base varies by this many


class StormLog(Protocol):
    async def count(self, rule: str, epoch: str, today: int, new: int) -> dict[int, int] | None:
        """Adds to today's firings, and returns those of each day; None if the rule is held.

        Under another `epoch`, the days before are forgotten.
        """

    async def hold(self, rule: str, today: int) -> None: ...


async def is_held(
    log: StormLog, rule: str, epoch: str, today: int, new: int, factor: float
) -> bool:
    if (firings := await log.count(rule, epoch, today, new)) is None:
        return True
    if storm := is_storm(firings, today, factor):
        await log.hold(rule, today)
    return storm


def is_storm(firings: Mapping[int, int], today: int, factor: float) -> bool:
    days = sorted(day for day, count in firings.items() if day < today and count)[-_USUAL_DAYS:]
    if len(days) < _LEAST_DAYS:
        return False
    usual = statistics.median(firings[day] for day in days)
    caught_up = today - days[-1]  # after a pause, its days come at once
    return firings.get(today, 0) > factor * usual * caught_up + _CHANCE
