"""The variable-length part of a profile. Fields are stored by position: only ever append."""

from functools import lru_cache
from typing import TypeAlias

from msgspec import Struct

from retainer.alerts.state import RuleState
from retainer.schemas.attributes import AttributeValue, category_key

MAX_HANDSETS = 12

# The day and the record's timestamp in ms, which decide what is newest, then the value.
Dated: TypeAlias = tuple[int, int, AttributeValue]


class Handset(Struct, array_like=True, gc=False):
    brand: str
    model: str
    first_seen: int
    last_seen: int
    network: str | None = None
    price: float | None = None
    screen_inches: float | None = None


@lru_cache(2**14)
def handset_identity(brand: str, model: str) -> tuple[str, str]:
    return category_key(brand), category_key(model)


class Details(Struct, array_like=True, gc=False):
    attributes: dict[str, Dated] = {}
    handsets: list[Handset] = []  # the one seen last comes first
    alerts: dict[str, RuleState] = {}
    # (feed, day, field, timestamp in ms): older totals must not undo these corrections.
    corrections: list[tuple[int, int, int, int]] = []
    summaries: bytes = b""  # a cache; see scoring.summaries

    def attribute(self, name: str) -> AttributeValue:
        dated = self.attributes.get(name)
        return None if dated is None else dated[2]

    def day(self, name: str) -> int | None:
        """A date attribute. One stored under an earlier declaration of its type is unknown."""
        value = self.attribute(name)
        return value if type(value) is int else None

    def replacement_days(self) -> list[int]:
        """When each handset but the first appeared, in order."""
        return sorted(handset.first_seen for handset in self.handsets)[1:]
