"""The variable-length part of a profile. Fields are stored by position: only ever append."""

from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from retainer.profiles.consent import Consent
from retainer.profiles.rule_state import RuleState
from retainer.schemas.attributes import AttributeValue, category_key
from retainer.schemas.days import NO_DAY

MAX_HANDSETS = 12
KEY_BYTES = 5  # two of a line's 100 records of one day have the same key once in 200 million days
UNKNOWN_AMOUNT = -1


class Dated(NamedTuple):
    """An attribute's value, and what decides which one is newest."""

    day: int
    at_ms: int  # the time in its `date`, or else when it was sent
    value: AttributeValue
    sent_ms: int = 0  # only where `date` had a time

    @property
    def stamp(self) -> tuple[int, int, int]:
        return self.day, self.at_ms, self.sent_ms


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


class CountedDay(Struct, array_like=True, gc=False):
    """The single records that one day's totals hold."""

    keys: bytes = b""  # `KEY_BYTES` for each
    totals: list[int | None] = []  # in thousandths, so that any order gives the same sum
    late_by: int = 0  # how many later days had closed when it last changed


class Reading(NamedTuple):
    """A session's counters at one moment, in thousandths."""

    day: int
    time_ms: int
    amounts: list[int]  # UNKNOWN_AMOUNT where one was not given


class RecordMemory(Struct, array_like=True, gc=False):
    """What it takes to count each of a feed's recent records once."""

    days: dict[int, CountedDay] = {}
    sessions: dict[int, list[Reading]] = {}  # by key: the last of each day, in order
    forgotten_through: int = NO_DAY


class Details(Struct, array_like=True, gc=False):
    attributes: dict[str, Dated] = {}
    handsets: list[Handset] = []  # the one seen last comes first
    alerts: dict[str, RuleState] = {}
    # (window's key, day, field, timestamp in ms): older totals must not undo these corrections.
    corrections: list[tuple[int, int, int, int]] = []
    summaries: bytes = b""  # a cache; see scoring.embedding_cache
    consent: Consent | None = None
    # When the number's new owner joined; then the day and time from which attributes are theirs.
    reissue: tuple[int, int, int] | None = None
    drawn_as: str | None = None  # an earlier spelling of its id, which caps and holdout go by
    records: dict[int, RecordMemory] = {}  # by the feed's key

    def attribute(self, name: str) -> AttributeValue:
        dated = self.attributes.get(name)
        return None if dated is None else dated[2]

    def opted_out(self, flag: str) -> AttributeValue:
        """The opt-out attribute, as consent has it. A `false` that came later does not show."""
        if self.consent and self.consent.has_ever_opted_out:
            return self.consent.is_opted_out
        return self.attribute(flag)

    def day(self, name: str) -> int | None:
        """A date attribute. One stored under an earlier declaration of its type is unknown."""
        value = self.attribute(name)
        return value if type(value) is int else None

    def replacement_days(self) -> list[int]:
        """When each handset but the first appeared, in order."""
        return sorted(handset.first_seen for handset in self.handsets)[1:]

    def keep_handsets_from(self, day: int) -> None:
        self.handsets = [handset for handset in self.handsets if handset.last_seen >= day]
        for handset in self.handsets:
            handset.first_seen = max(handset.first_seen, day)
