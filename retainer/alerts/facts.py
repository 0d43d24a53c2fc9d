"""What reasons are made from, and how they put numbers."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.features.activity import ACTIVE
from retainer.features.builder import Features
from retainer.features.usage import daily_totals
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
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


class Explained:
    """The profiles of a batch that get reasons. Their days are read together, and only if asked."""

    def __init__(self, profiles: Profiles, calendar: Calendar, rows: list[int]) -> None:
        self.profiles, self._calendar = profiles, calendar
        self._places = {row: place for place, row in enumerate(sorted(set(rows)))}
        self._totals: dict[Feed, NDArray[np.float32]] = {}

    def daily_totals(self, feed: Feed, row: int) -> NDArray[np.float32]:
        """[WINDOW_DAYS, field], with those of an open day, which averages may leave out."""
        if feed not in self._totals:
            chosen = np.zeros(len(self.profiles), bool)
            chosen[list(self._places)] = True
            self._totals |= daily_totals(self.profiles.where(chosen), {feed: self._calendar[feed]})
        return np.asarray(self._totals[feed][self._places[row]])


@dataclass(frozen=True)
class Facts:
    description: Description
    features: Features
    row: int
    explained: Explained

    @property
    def details(self) -> Details:
        return self.explained.profiles.details[self.row]

    @property
    def is_welcome(self) -> bool:
        """Then more use is a reason, and otherwise less."""
        return PREDICTIONS[self.description.model].is_welcome

    def number(self, name: str) -> float:
        return float(self.features.numbers[name][self.row])

    @cached_property
    def days_since_first_use(self) -> int:
        """Within the window. All of it, for a line that was never used."""
        activity = self.features.usage.activity[self.row]
        return len(activity) - 1 - int((activity == ACTIVE).argmax())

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
