"""What there is to say about one group of a subscriber's inputs."""

import math

from retainer.alerts.facts import Facts, Interest, Phrase, counted
from retainer.alerts.usage_phrases import usage_phrase
from retainer.profiles.details import MAX_HANDSETS
from retainer.schemas.attributes import JOINED

_DAYS_PER_MONTH = 30.44
_NEAR_DAYS = 60  # a date that is this near, either way, is news


def phrase(facts: Facts, group: str) -> Phrase:
    if describe := _HANDSETS.get(group):
        return describe(facts)
    return usage_phrase(facts, group) or _attribute(facts, group)


def _handset_age(facts: Facts) -> Phrase:
    age, interval = facts.number("handset.age_days"), facts.number("handset.mean_interval_days")
    if math.isnan(age):
        return _handset(facts)
    interest = Interest.NEWS if facts.is_welcome else Interest.STANDING  # an old one is due
    if math.isnan(interval):  # the first one on record may be older than the records
        if age < 60:
            return Phrase(_date("", "handset first seen", -int(age)), interest=Interest.DULL)
        return Phrase(f"handset at least {_duration(age)} old", interest=interest)
    usually = f", usually replaced after {_duration(interval)}" if interval >= 30 else ""
    return Phrase(f"handset {_duration(age)} old{usually}", interest=interest)


def _handset(facts: Facts) -> Phrase:
    handsets = facts.details.handsets
    if not handsets:
        return Phrase("no handset on record", interest=Interest.DULL)
    brand, model = handsets[0].brand, handsets[0].model
    name = model if model.casefold().startswith(brand.casefold()) else f"{brand} {model}"
    if len(handsets) == 1:
        return Phrase(f"uses {name}")
    or_more = " or more" if len(handsets) == MAX_HANDSETS else ""
    return Phrase(f"has had {len(handsets)}{or_more} handsets, now {name}")


def _attribute(facts: Facts, name: str) -> Phrase:
    label, value = name.replace("_", " "), facts.details.attribute(name)
    if value is None:
        return Phrase(
            f"no {'joining date' if name == JOINED else label} on record", interest=Interest.DULL
        )
    if isinstance(value, bool):
        return Phrase(f"{label}: {'yes' if value else 'no'}")
    if isinstance(value, int):
        days_ahead = value - int(facts.features.as_of[facts.row])
        interest = Interest.NEWS if abs(days_ahead) <= _NEAR_DAYS else Interest.STANDING
        return Phrase(_date(name, label, days_ahead), interest=interest)
    shown = _number(value) if isinstance(value, float) else value
    return Phrase(f"aged {shown}" if name == "age" else f"{label}: {shown}")


def _date(name: str, label: str, days_ahead: int) -> str:
    span = _duration(abs(days_ahead))
    if name == JOINED and days_ahead < 0:
        return f"subscriber for {span}"
    if name.endswith("_end"):
        label += "ed" if days_ahead < 0 else "s"
    if days_ahead == 0:
        return f"{label} today"
    return f"{label} in {span}" if days_ahead > 0 else f"{label} {span} ago"


def _duration(days: float) -> str:
    months = days / _DAYS_PER_MONTH
    if months >= 60:
        return counted(months // 12, "year")
    return counted(days, "day") if days < 60 else counted(months, "month")


def _number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 1 else f"{value:,.2f}".removesuffix(".00")


_HANDSETS = {"handset_age": _handset_age, "handset": _handset}
