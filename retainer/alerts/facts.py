"""What reasons are made from, and how they put numbers."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.features.builder import Features
from retainer.features.usage import daily_totals
from retainer.profiles.batch import Profiles
from retainer.profiles.details import Details
from retainer.schemas.contract import Description
from retainer.schemas.feeds import Feed, Unit
from retainer.schemas.predictions import PREDICTIONS

_UNITS: dict[Unit, tuple[float, str]] = {
    "number": (1, ""),
    "seconds": (60, " min"),
    "bytes": (1e6, " MB"),
}


class Interest(IntEnum):
    """Reasons are told in this order."""

    NEWS = 0  # something has changed, or is due soon
    STANDING = 1  # true of this subscriber for some time
    DULL = 2  # unknown, or as for anyone


class Phrase(NamedTuple):
    text: str
    topics: frozenset[str] = frozenset()  # two phrases on one topic would repeat each other
    interest: Interest = Interest.STANDING
    more_use: bool | None = None  # whether it tells of more use or of less, if of either


@dataclass(frozen=True)
class Facts:
    description: Description
    features: Features
    row: int
    profiles: Profiles

    @property
    def details(self) -> Details:
        return self.profiles.details[self.row]

    @property
    def is_welcome(self) -> bool:
        """Then more use is a reason, and otherwise less."""
        return PREDICTIONS[self.description.model].is_welcome

    def daily_totals(self, feed: Feed) -> NDArray[np.float32]:
        """[WINDOW_DAYS, field], with those of an open day, which averages may leave out."""
        one = self.profiles.where(np.arange(len(self.profiles)) == self.row)
        return np.asarray(daily_totals(one, {feed: self.features.calendar[feed]})[feed][0])

    def number(self, name: str) -> float:
        return float(self.features.numbers[name][self.row])

    @property
    def idle_days(self) -> float:
        return self.number("any.idle_days")


def counted(number: float, noun: str) -> str:
    return f"{round(number)} {noun}{'' if round(number) == 1 else 's'}"


def amount(value: float, unit: Unit) -> str:
    size, symbol = _UNITS[unit]
    value /= size
    about = f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value >= 0.01 else "under 0.01"
    return about + symbol
