"""Everything that a model may be fed, computed from profiles.

Training, backtest and the live worker all call `build_features`, so they cannot drift apart.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from retainer.features.activity import ACTIVE, UNKNOWN
from retainer.features.feed_inputs import usage_inputs, usage_numbers
from retainer.features.usage import UsageSummary, summarise
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.profiles.traits import Handsets, Traits, read_traits
from retainer.schemas.attributes import PROTECTED, Attribute
from retainer.schemas.contract import HANDSET_SLOTS, STEPS, ModelInput, Tensors
from retainer.schemas.days import LONG_SILENT_DAYS, NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import SHIPPED_FEEDS, Feeds

# Alerts are explained by group.
_HANDSET_INPUTS = {
    "handset.age_days": "handset_age",
    "handset.mean_interval_days": "handset_age",
    "handset.age_over_interval": "handset_age",
    "handset.replacements": "handset",
    "handset.price": "handset",
}

TENSOR_GROUPS = {
    **{feed.name: feed.pattern_group for feed in SHIPPED_FEEDS if feed.pattern_group},
    "handset_categories": "handset",
    "handset_numbers": "handset",
}


@dataclass
class Features:
    as_of: NDArray[np.int32]
    known_through: NDArray[np.int32]  # the last day known to be active or silent, if there is one
    last_heard: NDArray[np.int32]  # the newest day of an attribute or a sighting, or `as_of`
    active: NDArray[np.bool_]  # neither closed nor long silent
    history_days: NDArray[np.int32]  # known days, from the first day of use in the window
    calendar: Calendar  # of all feeds that are declared
    usage: UsageSummary
    numbers: dict[str, NDArray[np.float32]]  # derived inputs; number, date and flag attributes
    categories: dict[str, NDArray[np.object_]]
    tensors: Tensors


def derived_inputs(feeds: Feeds) -> list[ModelInput]:
    of_handsets = (ModelInput(name, "derived", group) for name, group in _HANDSET_INPUTS.items())
    return [*usage_inputs(feeds), *of_handsets]


def attribute_inputs(attributes: Mapping[str, Attribute]) -> list[ModelInput]:
    """Those that a served model may ask for."""
    return [
        ModelInput(name, attribute.type, name)
        for name, attribute in attributes.items()
        if attribute.model_input is not False and attribute.type != "text"
    ]


def training_inputs(attributes: Mapping[str, Attribute]) -> list[ModelInput]:
    """Those that a new model is offered."""
    return [
        column
        for column in attribute_inputs(attributes)
        if column.name not in PROTECTED or attributes[column.name].model_input
    ]


def build_features(
    profiles: Profiles, calendar: Calendar, attributes: Mapping[str, Attribute]
) -> Features:
    kinds = {column.name: column.kind for column in attribute_inputs(attributes)}
    traits = read_traits(profiles.details, kinds)
    return features_from(summarise(profiles, calendar, traits), calendar, traits, attributes)


def features_from(
    usage: UsageSummary, calendar: Calendar, traits: Traits, attributes: Mapping[str, Attribute]
) -> Features:
    feeds = list(calendar)
    as_of = np.where(usage.as_of == NO_DAY, traits.last_described, usage.as_of)  # without usage

    handset_numbers, handset_tensors = _handset_features(traits.handsets, as_of)
    numbers = usage_numbers(usage, feeds) | handset_numbers
    for name, column in traits.numbers.items():
        # A date becomes the days until it, negative once it has passed.
        is_date = attributes[name].type == "date"
        numbers[name] = (column - as_of).astype(np.float32) if is_date else column

    closed = (traits.left <= as_of) & ~(traits.joined > traits.left)  # unless they have come back
    known = usage.activity != UNKNOWN
    used = usage.activity == ACTIVE
    first_use = np.where(used.any(axis=1), used.argmax(axis=1), WINDOW_DAYS).astype(np.uint8)
    since_first_use = np.arange(WINDOW_DAYS, dtype=np.uint8) >= first_use[:, None]
    return Features(
        as_of=as_of,
        known_through=as_of - known[:, ::-1].argmax(axis=1).astype(np.int32),
        last_heard=np.maximum(as_of, traits.last_described),
        active=~(closed | (usage.idle_days >= LONG_SILENT_DAYS)),
        history_days=(known & since_first_use)
        .view(np.uint8)
        .sum(axis=1, dtype=np.uint8)
        .astype(np.int32),
        calendar=calendar,
        usage=usage,
        numbers=numbers,
        categories=traits.categories,
        tensors=_sequences(usage, feeds) | handset_tensors,
    )


def _sequences(usage: UsageSummary, feeds: Feeds) -> Tensors:
    return {
        feed.name: usage.feeds[feed].sequences
        if feed in usage.feeds
        else np.full((len(usage.as_of), STEPS, len(feed.fields)), np.nan, np.float32)
        for feed in feeds
        if feed.pattern_group
    }


def _handset_features(
    handsets: Handsets, as_of: NDArray[np.int32]
) -> tuple[dict[str, NDArray[np.float32]], Tensors]:
    counts = handsets.counts
    owner = handsets.owners()
    slot = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    slots = max(HANDSET_SLOTS, counts.max(initial=0))

    names = np.full((len(counts), slots, 2), "", object)
    names[owner, slot, 0], names[owner, slot, 1] = handsets.brand, handsets.network
    sizes = np.full((len(counts), slots, 2), np.nan, np.float32)
    sizes[owner, slot, 0], sizes[owner, slot, 1] = handsets.price, handsets.screen_inches
    first_seen = np.full((slots, len(counts)), np.nan, np.float32)
    first_seen[slot, owner] = handsets.first_seen

    replacements = np.where(counts > 0, counts - 1, np.nan).astype(np.float32)
    age = np.maximum(as_of - first_seen[0], 0).astype(np.float32)
    span = np.fmax.reduce(first_seen) - np.fmin.reduce(first_seen)
    interval = span / np.where(replacements > 0, replacements, np.float32(np.nan))
    columns = (age, interval, age / np.maximum(interval, 1), replacements, sizes[:, 0, 0])
    return dict(zip(_HANDSET_INPUTS, columns, strict=True)), {
        "handset_categories": names[:, :HANDSET_SLOTS],
        "handset_numbers": sizes[:, :HANDSET_SLOTS],
    }
