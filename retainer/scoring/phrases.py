"""What there is to say about one group of a subscriber's inputs, in their own numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from retainer.profiles.details import MAX_HANDSETS, Details
from retainer.profiles.features import Features
from retainer.profiles.usage import ACTIVE, BEFORE, EITHER, MONTH, UNKNOWN, WEEK
from retainer.schemas.attributes import JOINED

_NOTABLE_CHANGE = 0.15
_NOTABLE_IDLE_DAYS = 3
_LONG_IDLE_DAYS = 14  # from here on, every fall in the month's usage only restates the silence
_HUGE_CHANGE = 9  # a percentage of next to nothing would mislead
_DAYS_PER_MONTH = 30.44
_SPAN_DAYS = {WEEK: 7, MONTH: 30}

_OUT, _IN, _DATA, _ACTIVITY = (frozenset({topic}) for topic in ("out", "in", "data", "activity"))


class Phrase(NamedTuple):
    text: str
    topics: frozenset[str] = frozenset()  # two phrases on one topic would repeat each other
    notable: bool = True  # false where a value is unknown, or much as it always was


@dataclass(frozen=True)
class Facts:
    features: Features
    row: int
    details: Details

    def number(self, name: str) -> float:
        return float(self.features.numbers[name][self.row])

    def means(self, feed: int, *fields: int) -> list[float]:
        """Those fields summed, by span."""
        by_span = self.features.usage.means[self.row, feed].tolist()
        return [_sum_of_known([span[field] for field in fields]) for span in by_span]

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
    """The first of the series that has changed, or else the level of the first that is known."""

    def describe(facts: Facts) -> Phrase:
        known = [(series, facts.means(series.feed, *series.fields)) for series in choices]
        known = [(series, means) for series, means in known if not math.isnan(means[MONTH])]
        for series, means in known:
            if text := _change(series, means, facts.idle_days):
                return Phrase(text, topics)
        if not known:
            return Phrase(f"no record of {choices[0].subject} in 30 days", topics, False)
        series, means = max(known, key=lambda entry: entry[1][MONTH] > 0)
        if not means[MONTH]:
            return Phrase(f"no {series.subject} in 30 days", topics, False)
        return Phrase(f"{series.subject} at {series.amount(means[MONTH])} a day", topics, False)

    return describe


def _change(series: _Series, means: list[float], idle_days: float) -> str | None:
    """The month against the 150 days before it, or the week where that says much more."""
    usual, subject = means[BEFORE], series.subject
    if not usual > 0:
        started = usual == 0 and means[MONTH] > 0
        return f"{subject} up from none to {series.amount(means[MONTH])} a day" if started else None
    week, month = (means[span] / usual - 1 for span in (WEEK, MONTH))
    # A week without any use is the silence's to report.
    by_week = abs(week) > max(1.5 * abs(month), 2 * _NOTABLE_CHANGE) and not idle_days >= 7
    span, change = (WEEK, week) if by_week else (MONTH, month)
    within = f"in {_SPAN_DAYS[span]} days"
    if means[span] == 0:
        return f"no {subject} {within}"
    if change > _HUGE_CHANGE:
        before, now = series.amount(usual), series.amount(means[span])
        return f"{subject} up from {before} to {now} a day {within}"
    if abs(change) < _NOTABLE_CHANGE:
        return None
    return f"{subject} {'up' if change > 0 else 'down'} {abs(max(change, -0.99)):.0%} {within}"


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
    at_least = "at least " if len(handsets) == MAX_HANDSETS else ""
    after = f", after {at_least}{_count(len(handsets) - 1, 'earlier handset')}"
    return Phrase(f"uses {name}{after if len(handsets) > 1 else ''}")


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


def _sum_of_known(values: list[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return sum(known) if known else math.nan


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
