"""What there is to say about one group of a subscriber's inputs, in their own numbers."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from retainer.features.builder import Features
from retainer.features.usage import ACTIVE, BEFORE, EITHER, MONTH, UNKNOWN, WEEK
from retainer.profiles.details import MAX_HANDSETS, Details
from retainer.schemas.attributes import JOINED
from retainer.schemas.contract import Description
from retainer.schemas.events import FEEDS, USAGE_FIELDS
from retainer.schemas.predictions import PREDICTIONS

_NOTABLE_CHANGE = 0.15
_NOTABLE_IDLE_DAYS = 3
_LONG_IDLE_DAYS = 14  # from here on, every fall in the month's usage only restates the silence
_HUGE_CHANGE = 9  # a percentage of next to nothing would mislead
_UNUSUAL_SHARE = 0.65  # a level is high or low if it is beyond this share of subscribers
_DAYS_PER_MONTH = 30.44
_SPAN_DAYS = {WEEK: 7, MONTH: 30}

_OUT, _IN, _DATA, _ACTIVITY = (frozenset({topic}) for topic in ("out", "in", "data", "activity"))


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

    def means(self, feed: int, *fields: int) -> list[float]:
        """Those fields summed, by span. A sum that lacks one is unknown, or it would be a fall."""
        by_span = self.features.usage.means[self.row, feed].tolist()
        sent = [field for field in fields if not all(math.isnan(span[field]) for span in by_span)]
        return [sum(span[field] for field in sent) if sent else math.nan for span in by_span]

    @property
    def idle_days(self) -> float:
        return self.number("any.idle_days")


def phrase(facts: Facts, group: str) -> Phrase:
    if group in _USAGE and facts.idle_days >= _LONG_IDLE_DAYS:
        return _silence(facts)
    describe = (_USAGE | _HANDSETS).get(group)
    return describe(facts) if describe else _attribute(facts, group)


class _Series(NamedTuple):
    subject: str
    feed: int
    fields: tuple[int, ...]
    amount: Callable[[float], str]


def _usage(topics: frozenset[str], *choices: _Series) -> Callable[[Facts], Phrase]:
    """A group's effect may come from a change or from the level, and the model does not say which.

    For churn, a fall is told first and then a low level; for upgrade, a rise and then a high one.
    """

    def describe(facts: Facts) -> Phrase:
        known = [(series, facts.means(series.feed, *series.fields)) for series in choices]
        known = [(series, means) for series, means in known if not math.isnan(means[MONTH])]
        if not known:
            return Phrase(f"no record of {choices[0].subject} in 30 days", topics, False)
        changes = [change for entry in known if (change := _change(*entry, facts.idle_days))]
        upwards = PREDICTIONS[facts.description.model].is_welcome
        if changes and changes[0][1] == upwards:
            return Phrase(changes[0][0], topics)
        series, means = max(known, key=lambda entry: entry[1][MONTH] > 0)
        level = f"at {series.amount(means[MONTH])} a day"
        if means[MONTH] and _is_unusual(facts, series, upwards):
            return Phrase(f"{series.subject} {'high' if upwards else 'low'} {level}", topics)
        steady = f"{series.subject} {level}" if means[MONTH] else f"no {series.subject} in 30 days"
        return Phrase(changes[0][0] if changes else steady, topics, False)

    return describe


def _is_unusual(facts: Facts, series: _Series, upwards: bool) -> bool:
    """Whether it is high, or else low, among the subscribers that the version was validated on."""
    name = f"{USAGE_FIELDS[FEEDS[series.feed]][series.fields[-1]]}.mean_30d"
    reference, value = facts.description.references.get(name), facts.number(name)
    if reference is None or math.isnan(value):
        return False
    shares, at = reference.shares[:-1], bisect_right(reference.edges, value)
    return sum(shares[:at] if upwards else shares[at + 1 :]) > _UNUSUAL_SHARE * sum(shares)


def _change(series: _Series, means: list[float], idle_days: float) -> tuple[str, bool] | None:
    """The month, or the week where that says much more, against the days before. True is up."""
    usual, subject = means[BEFORE], series.subject
    if not usual > 0:
        started = f"{subject} up from none to {series.amount(means[MONTH])} a day"
        return (started, True) if usual == 0 and means[MONTH] > 0 else None
    week, month = (means[span] / usual - 1 for span in (WEEK, MONTH))
    # A week without any use is the silence's to report.
    by_week = abs(week) > max(1.5 * abs(month), 2 * _NOTABLE_CHANGE) and not idle_days >= 7
    span, change = (WEEK, week) if by_week else (MONTH, month)
    within = f"in {_SPAN_DAYS[span]} days"
    if means[span] == 0:
        return f"no {subject} {within}", False
    if change > _HUGE_CHANGE:
        before, now = series.amount(usual), series.amount(means[span])
        return f"{subject} up from {before} to {now} a day {within}", True
    if abs(change) < _NOTABLE_CHANGE:
        return None
    direction = "up" if change > 0 else "down"
    return f"{subject} {direction} {abs(max(change, -0.99)):.0%} {within}", change > 0


def _active_days(facts: Facts) -> Phrase:
    if facts.idle_days >= 7:
        return _silence(facts)
    usage = facts.features.usage
    shares = usage.active_share[facts.row, EITHER].tolist()
    span = WEEK if shares[WEEK] < shares[MONTH] - 2 * _NOTABLE_CHANGE else MONTH
    days = usage.activity[facts.row, -_SPAN_DAYS[span] :]
    active, known = int((days == ACTIVE).sum()), int((days != UNKNOWN).sum())
    if not known:
        return Phrase("no record of use in 30 days", _ACTIVITY, False)
    out_of = f"the last {known} days" if known == len(days) else _count(known, "recent day")
    changed = abs(shares[span] - shares[BEFORE]) >= _NOTABLE_CHANGE
    changed = changed and round(shares[BEFORE] * known) != active
    usually = f", usually {shares[BEFORE] * known:.0f}" if changed else ""
    return Phrase(f"active on {active} of {out_of}{usually}", _ACTIVITY, changed)


def _silence(facts: Facts) -> Phrase:
    uses = (
        ("any", "activity", _ACTIVITY),
        ("calls", "calls", _OUT | _IN),
        ("data", "data use", _DATA),
    )
    for use, words, topics in uses:
        idle = facts.number(f"{use}.idle_days")
        # Someone who has never used data has not stopped using it.
        used = any(facts.number(f"{use}.active_{span}") > 0 for span in ("30d", "before"))
        if idle >= _NOTABLE_IDLE_DAYS and (used or use == "any"):
            return Phrase(f"no {words} for {_count(idle, 'day')}", topics)
    return _active_days(facts)


def _handset_age(facts: Facts) -> Phrase:
    age, interval = facts.number("handset.age_days"), facts.number("handset.mean_interval_days")
    if math.isnan(age):
        return _handset(facts)
    if math.isnan(interval):  # the first one on record may be older than the records
        if age < 60:
            return Phrase(_date("", "handset first seen", -int(age)), notable=False)
        return Phrase(f"handset at least {_duration(age)} old")
    usually = f", usually replaced after {_duration(interval)}" if interval >= 30 else ""
    return Phrase(f"handset {_duration(age)} old{usually}")


def _handset(facts: Facts) -> Phrase:
    handsets = facts.details.handsets
    if not handsets:
        return Phrase("no handset on record", notable=False)
    brand, model = handsets[0].brand, handsets[0].model
    name = model if model.casefold().startswith(brand.casefold()) else f"{brand} {model}"
    if len(handsets) == 1:
        return Phrase(f"uses {name}")
    or_more = " or more" if len(handsets) == MAX_HANDSETS else ""
    return Phrase(f"has had {len(handsets)}{or_more} handsets, now {name}")


def _attribute(facts: Facts, name: str) -> Phrase:
    label, value = name.replace("_", " "), facts.details.attribute(name)
    if value is None:
        return Phrase(f"no {'joining date' if name == JOINED else label} on record", notable=False)
    if isinstance(value, bool):
        return Phrase(f"{label}: {'yes' if value else 'no'}")
    if isinstance(value, int):
        return Phrase(_date(name, label, value - int(facts.features.as_of[facts.row])))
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
        return _count(months // 12, "year")
    return _count(days, "day") if days < 60 else _count(months, "month")


def _count(number: float, noun: str) -> str:
    return f"{round(number)} {noun}{'' if round(number) == 1 else 's'}"


def _number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 1 else f"{value:,.2f}".removesuffix(".00")


def _about(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value >= 0.01 else "under 0.01"


def _minutes(seconds: float) -> str:
    return f"{_about(seconds / 60)} min"


def _megabytes(size: float) -> str:
    return f"{_about(size / 1e6)} MB"


def _calls(topics: frozenset[str], kind: str, *counts: int) -> Callable[[Facts], Phrase]:
    seconds = tuple(field + 1 for field in counts)
    return _usage(
        topics,
        _Series(f"{kind}calls", 0, counts, _about),
        _Series(f"{kind}call time", 0, seconds, _minutes),
    )


_data = _usage(
    _DATA,
    _Series("data use", 1, (2, 3), _megabytes),
    _Series("data sessions", 1, (0,), _about),
    _Series("time online", 1, (1,), _minutes),
)
_USAGE = {
    "outgoing_calls": _calls(_OUT, "outgoing ", 0),
    "incoming_calls": _calls(_IN, "incoming ", 2),
    "call_pattern": _calls(_OUT | _IN, "", 0, 2),
    "data_use": _data,
    "data_pattern": _data,
    "active_days": _active_days,
    "silence": _silence,
}
_HANDSETS: dict[str, Callable[[Facts], Phrase]] = {"handset_age": _handset_age, "handset": _handset}
