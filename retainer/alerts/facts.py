"""What reasons are made from, and how they put numbers."""

from dataclasses import dataclass
from typing import NamedTuple

from retainer.features.builder import Features
from retainer.profiles.details import Details
from retainer.schemas.contract import Description
from retainer.schemas.feeds import Unit

_UNITS: dict[Unit, tuple[float, str]] = {
    "number": (1, ""),
    "seconds": (60, " min"),
    "bytes": (1e6, " MB"),
}


class Phrase(NamedTuple):
    text: str
    topics: frozenset[str] = frozenset()  # two phrases on one topic would repeat each other
    notable: bool = True  # false where a value is unknown, or much as it always was


@dataclass(frozen=True)
class Facts:
    description: Description
    features: Features
    row: int
    details: Details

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
