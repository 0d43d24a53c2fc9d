"""Puts a model's attributions into plain phrases with the subscriber's own numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.details import Details
from retainer.profiles.features import Features
from retainer.profiles.usage import BEFORE, EITHER, MONTH, WEEK
from retainer.schemas.attributes import JOINED
from retainer.schemas.contract import Description, Tensors

MAX_REASONS = 3
_MIN_SHARE = 0.05  # of the largest effect; anything smaller is noise
_NOTABLE_CHANGE = 0.15
_DAYS_PER_MONTH = 30.44


@dataclass(frozen=True)
class _Facts:
    features: Features
    row: int
    details: Details

    def number(self, name: str) -> float:
        return float(self.features.numbers[name][self.row])

    def means(self, feed: int, *fields: int) -> list[float]:
        """Those fields summed, by span."""
        by_span = self.features.usage.means[self.row, feed].tolist()
        return [_sum_of_known([span[field] for field in fields]) for span in by_span]


def reasons(
    description: Description,
    effects: NDArray[np.float32],
    features: Features,
    row: int,
    details: Details,
) -> list[str]:
    """The groups of inputs that raised the score most, strongest first."""
    facts = _Facts(features, row, details)
    ranked = sorted(zip(np.nan_to_num(effects).tolist(), description.groups, strict=True))[::-1]
    phrases: list[str] = []
    for effect, group in ranked:
        if len(phrases) == MAX_REASONS or effect <= max(_MIN_SHARE * ranked[0][0], 0):
            break
        is_attribute = group in features.numbers or group in features.categories
        phrase = _attribute(facts, group) if is_attribute else _PHRASES[group](facts)
        if phrase not in phrases:
            phrases.append(phrase)
    return phrases


def missing_inputs(description: Description, inputs: Tensors) -> list[list[str]]:
    """By row, the names of the inputs that the model had to do without."""
    columns = [
        (i.name, np.isnan(inputs["numbers"][:, n])) for n, i in enumerate(description.numbers)
    ]
    columns += [
        (i.name, inputs["categories"][:, n] == "") for n, i in enumerate(description.categories)
    ]
    columns += [
        (feed, np.isnan(inputs[feed]).all(axis=(1, 2)))
        for feed in ("calls", "data")
        if feed in inputs
    ]
    names = np.array([name for name, _ in columns], object)
    return [names[row].tolist() for row in np.stack([gaps for _, gaps in columns], axis=1)]


def _trend(subject: str, means: list[float], level: Callable[[float], str]) -> str:
    """The month's change against the 150 days before it, or the week's where that says more."""
    if math.isnan(means[MONTH]):
        return f"{subject} unknown"
    if means[BEFORE] > 0:
        week, month = (means[span] / means[BEFORE] - 1 for span in (WEEK, MONTH))
        change, days = (week, 7) if abs(week) > 1.5 * abs(month) else (month, 30)
        if change == -1:
            return f"no {subject} in {days} days"
        if abs(change) >= _NOTABLE_CHANGE:
            direction = "up" if change > 0 else "down"
            return f"{subject} {direction} {abs(change):.0%} in {days} days"
    return f"{subject} at {level(means[MONTH])} a day"


def _calls(subject: str, *fields: int) -> Callable[[_Facts], str]:
    return lambda facts: _trend(subject, facts.means(0, *fields), "{:.1f}".format)


def _data_use(facts: _Facts) -> str:
    volume = facts.means(1, 2, 3)
    if volume[MONTH] > 0 or volume[BEFORE] > 0:
        return _trend("data use", volume, lambda per_day: f"{per_day / 1e6:,.0f} MB")
    return _trend("data sessions", facts.means(1, 0), "{:.1f}".format)


def _active_days(facts: _Facts) -> str:
    shares = facts.features.usage.active_share[facts.row, EITHER].tolist()
    if math.isnan(shares[MONTH]):
        return "active days unknown"
    span, days = (WEEK, 7) if shares[WEEK] < shares[MONTH] - _NOTABLE_CHANGE else (MONTH, 30)
    usually = "" if math.isnan(shares[BEFORE]) else f", usually {shares[BEFORE]:.0%}"
    return f"active on {shares[span]:.0%} of the last {days} days{usually}"


def _silence(facts: _Facts) -> str:
    for use, words in (("any", "use"), ("calls", "calls"), ("data", "data use")):
        if (idle := facts.number(f"{use}.idle_days")) >= 1:
            return f"no {words} for {_count(idle, 'day')}"
    return _active_days(facts)


def _handset_age(facts: _Facts) -> str:
    age, interval = facts.number("handset.age_days"), facts.number("handset.mean_interval_days")
    if math.isnan(age):
        return "handset unknown"
    usually = "" if math.isnan(interval) else f", usually replaced after {_duration(interval)}"
    return f"handset {_duration(age)} old{usually}"


def _handset(facts: _Facts) -> str:
    if not facts.details.handsets:
        return "handset unknown"
    current, earlier = facts.details.handsets[0], len(facts.details.handsets) - 1
    after = f", after {_count(earlier, 'earlier handset')}" if earlier else ""
    return f"uses {current.brand} {current.model}{after}"


def _attribute(facts: _Facts, name: str) -> str:
    label, value = name.replace("_", " "), facts.details.attribute(name)
    if value is None:
        return f"{label} unknown"
    if isinstance(value, bool):
        return f"{label}: {'yes' if value else 'no'}"
    if isinstance(value, int):
        days = value - int(facts.features.as_of[facts.row])
        if name == JOINED and days <= 0:
            return f"subscriber for {_duration(-days)}"
        return f"{label} in {_duration(days)}" if days > 0 else f"{label} {_duration(-days)} ago"
    return f"{label}: {value:,.6g}" if isinstance(value, float) else f"{label}: {value}"


def _duration(days: float) -> str:
    return _count(days, "day") if days < 60 else _count(days / _DAYS_PER_MONTH, "month")


def _count(number: float, noun: str) -> str:
    return f"{round(number)} {noun}{'' if round(number) == 1 else 's'}"


def _sum_of_known(values: list[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return sum(known) if known else math.nan


_PHRASES: dict[str, Callable[[_Facts], str]] = {
    "outgoing_calls": _calls("outgoing calls", 0),
    "incoming_calls": _calls("incoming calls", 2),
    "call_pattern": _calls("calls", 0, 2),
    "data_use": _data_use,
    "data_pattern": _data_use,
    "active_days": _active_days,
    "silence": _silence,
    "handset_age": _handset_age,
    "handset": _handset,
}
