"""Everything that a model may be fed, computed from profiles.

Training, backtest and the live worker all call `build_features`, so they cannot drift apart.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.batch import Profiles, last_described
from retainer.profiles.calendar import Calendar
from retainer.profiles.details import Details
from retainer.profiles.usage import (
    ACTIVE,
    BEFORE,
    EITHER,
    MONTH,
    UNKNOWN,
    WEEK,
    UsageSummary,
    summarise,
)
from retainer.schemas.attributes import JOINED, LEFT, Attribute, AttributeValue, category_key
from retainer.schemas.contract import HANDSET_SLOTS, ModelInput, Tensors
from retainer.schemas.days import NO_DAY
from retainer.schemas.events import FEEDS, USAGE_FIELDS

LONG_SILENT_DAYS = 30

# Alerts are explained by group. Each series belongs to one, and has a floor per day that keeps
# the ratio of two tiny averages from looking like news.
_SERIES = {
    "out_calls": ("outgoing_calls", 0.1),
    "out_seconds": ("outgoing_calls", 10),
    "in_calls": ("incoming_calls", 0.1),
    "in_seconds": ("incoming_calls", 10),
    "sessions": ("data_use", 0.2),
    "seconds": ("data_use", 30),
    "up_bytes": ("data_use", 1e5),
    "down_bytes": ("data_use", 1e6),
}
_ACTIVITY = (*FEEDS, "any")
_HANDSET_INPUTS = {
    "handset.age_days": "handset_age",
    "handset.mean_interval_days": "handset_age",
    "handset.age_over_interval": "handset_age",
    "handset.replacements": "handset",
    "handset.price": "handset",
}

DERIVED_INPUTS = [
    *(
        ModelInput(f"{series}.{statistic}", "derived", group)
        for series, (group, _) in _SERIES.items()
        for statistic in ("mean_30d", "change_7d", "change_30d")
    ),
    *(
        ModelInput(f"{use}.{statistic}", "derived", "active_days")
        for use in _ACTIVITY
        for statistic in ("active_7d", "active_30d", "active_before")
    ),
    *(ModelInput(f"{use}.idle_days", "derived", "silence") for use in _ACTIVITY),
    *(ModelInput(name, "derived", group) for name, group in _HANDSET_INPUTS.items()),
]
TENSOR_GROUPS = {
    "calls": "call_pattern",
    "data": "data_pattern",
    "handset_categories": "handset",
    "handset_numbers": "handset",
}


@dataclass
class Features:
    as_of: NDArray[np.int32]
    known_through: NDArray[np.int32]  # the last day known to be active or silent, if there is one
    active: NDArray[np.bool_]  # neither closed nor long silent
    history_days: NDArray[np.int32]  # known days, from the first day of use in the window
    usage: UsageSummary
    numbers: dict[str, NDArray[np.float32]]  # derived inputs; number, date and flag attributes
    categories: dict[str, NDArray[np.object_]]
    tensors: Tensors


def attribute_inputs(attributes: Mapping[str, Attribute]) -> list[ModelInput]:
    return [
        ModelInput(name, attribute.type, name)
        for name, attribute in attributes.items()
        if attribute.model_input and attribute.type != "text"
    ]


def build_features(
    profiles: Profiles, calendar: Calendar, attributes: Mapping[str, Attribute]
) -> Features:
    return features_from(summarise(profiles, calendar), profiles, attributes)


def features_from(
    usage: UsageSummary, profiles: Profiles, attributes: Mapping[str, Attribute]
) -> Features:
    as_of = usage.ends.max(axis=1)
    for row in np.flatnonzero(as_of == NO_DAY):  # a deployment without usage
        as_of[row] = last_described(profiles.details[row])

    handset_numbers, handset_tensors = _handset_features(profiles.details, as_of)
    numbers = _usage_numbers(usage) | handset_numbers
    categories = {}
    for attribute in attribute_inputs(attributes):
        values = _column(profiles.details, attribute.name)
        if attribute.kind == "category":
            categories[attribute.name] = _category_column(values)
        else:
            numbers[attribute.name] = _number_column(values, attribute.kind, as_of)

    left, joined = (
        _number_column(_column(profiles.details, n), "date", as_of) for n in (LEFT, JOINED)
    )
    closed = (left <= 0) & ~(joined > left)  # unless they have come back since
    known = usage.activity != UNKNOWN
    since_first_use = np.maximum.accumulate(usage.activity == ACTIVE, axis=1)
    return Features(
        as_of=as_of,
        known_through=as_of - known[:, ::-1].argmax(axis=1).astype(np.int32),
        active=~(closed | (usage.idle_days[:, EITHER] >= LONG_SILENT_DAYS)),
        history_days=(known & since_first_use).sum(axis=1, dtype=np.int32),
        usage=usage,
        numbers=numbers,
        categories=categories,
        tensors=dict(zip(FEEDS, usage.sequences, strict=True)) | handset_tensors,
    )


def _usage_numbers(usage: UsageSummary) -> dict[str, NDArray[np.float32]]:
    numbers = {}
    for feed, name in enumerate(FEEDS):
        floors = np.array([_SERIES[series][1] for series in USAGE_FIELDS[name]], np.float32)
        logs = np.log(usage.means[:, feed] + floors)
        change = logs - logs[:, BEFORE, None]
        for field, series in enumerate(USAGE_FIELDS[name]):
            numbers[f"{series}.mean_30d"] = usage.means[:, feed, MONTH, field]
            numbers[f"{series}.change_7d"] = change[:, WEEK, field]
            numbers[f"{series}.change_30d"] = change[:, MONTH, field]
    for index, use in enumerate(_ACTIVITY):
        numbers[f"{use}.active_7d"] = usage.active_share[:, index, WEEK]
        numbers[f"{use}.active_30d"] = usage.active_share[:, index, MONTH]
        numbers[f"{use}.active_before"] = usage.active_share[:, index, BEFORE]
        numbers[f"{use}.idle_days"] = usage.idle_days[:, index]
    return numbers


def _handset_features(
    profiles: list[Details], as_of: NDArray[np.int32]
) -> tuple[dict[str, NDArray[np.float32]], Tensors]:
    handsets = [handset for details in profiles for handset in details.handsets]
    counts = np.array([len(details.handsets) for details in profiles], np.intp)
    owner = np.repeat(np.arange(len(profiles)), counts)
    slot = np.arange(len(handsets)) - (np.cumsum(counts) - counts)[owner]
    slots = max(HANDSET_SLOTS, counts.max(initial=0))

    names = np.full((len(profiles), slots, 2), "", object)
    names[owner, slot, 0] = _category_column([handset.brand for handset in handsets])
    names[owner, slot, 1] = _category_column([handset.network for handset in handsets])
    sizes = np.full((len(profiles), slots, 2), np.nan, np.float32)
    sizes[owner, slot, 0] = np.array([handset.price for handset in handsets], np.float32)
    sizes[owner, slot, 1] = np.array([handset.screen_inches for handset in handsets], np.float32)
    first_seen = np.full((len(profiles), slots), np.nan, np.float32)
    first_seen[owner, slot] = [handset.first_seen for handset in handsets]

    replacements = np.where(counts > 0, counts - 1, np.nan).astype(np.float32)
    age = np.maximum(as_of - first_seen[:, 0], 0).astype(np.float32)
    span = np.fmax.reduce(first_seen, axis=1) - np.fmin.reduce(first_seen, axis=1)
    interval = span / np.where(replacements > 0, replacements, np.float32(np.nan))
    columns = (age, interval, age / np.maximum(interval, 1), replacements, sizes[:, 0, 0])
    return dict(zip(_HANDSET_INPUTS, columns, strict=True)), {
        "handset_categories": names[:, :HANDSET_SLOTS],
        "handset_numbers": sizes[:, :HANDSET_SLOTS],
    }


def _column(profiles: list[Details], name: str) -> list[AttributeValue]:
    unknown = (0, 0, None)
    return [details.attributes.get(name, unknown)[2] for details in profiles]


def _category_column(values: list[AttributeValue]) -> NDArray[np.object_]:
    keys = {value: category_key(value) if type(value) is str else "" for value in set(values)}
    return np.fromiter(map(keys.__getitem__, values), object, len(values))


def _number_column(
    values: list[AttributeValue], kind: str, as_of: NDArray[np.int32]
) -> NDArray[np.float32]:
    """A date becomes the days until it, negative once it has passed."""
    # What was stored under an earlier declaration of the attribute's type is unknown.
    stored_as = {"number": float, "date": int, "flag": bool}[kind]
    column = np.array([v if type(v) is stored_as else np.nan for v in values], np.float32)
    return (column - as_of).astype(np.float32) if kind == "date" else column
