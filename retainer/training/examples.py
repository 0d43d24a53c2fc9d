"""Point-in-time examples: inputs as they stood on a cut-off day, and what happened afterwards."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retainer.features.builder import (
    TENSOR_GROUPS,
    attribute_inputs,
    build_features,
    derived_inputs,
    training_inputs,
)
from retainer.features.inputs import model_inputs
from retainer.features.labels import POSITIVE, UNDECIDED, label_day, labels_after
from retainer.features.snapshot import calendar_on
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, DayCounts
from retainer.profiles.changes import Changes
from retainer.profiles.merge import merge
from retainer.schemas.attributes import Attribute
from retainer.schemas.contract import FEATURE_VERSION, Description, ModelName, Tensors
from retainer.schemas.days import NO_DAY
from retainer.schemas.feeds import Feeds
from retainer.schemas.predictions import PREDICTIONS
from retainer.settings.root import Settings
from retainer.training.network import take_rows

_TENSORS = {"MLT-DAE": [], "MRPM": list(TENSOR_GROUPS)}


@dataclass
class Examples:
    offered: Description  # names the columns of `inputs`
    inputs: Tensors
    ids: NDArray[np.object_]
    days: NDArray[np.int32]
    labels: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def positive(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels == POSITIVE)

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        named = {"numbers": self.offered.numbers, "categories": self.offered.categories}
        return {
            column.name: self.inputs[tensor][:, index]
            for tensor, columns in named.items()
            for index, column in enumerate(columns)
        }

    def where(self, rows: NDArray[np.bool_] | NDArray[np.integer]) -> "Examples":
        inputs = take_rows(self.inputs, rows)
        return Examples(self.offered, inputs, self.ids[rows], self.days[rows], self.labels[rows])

    def inputs_of(self, description: Description) -> Tensors:
        """The tensors of a model that takes some of what is offered."""
        columns = self.columns
        named = {"numbers": description.numbers, "categories": description.categories}
        return {name: self.inputs[name] for name in description.tensors} | {
            tensor: np.stack([columns[column.name] for column in wanted], axis=1)
            for tensor, wanted in named.items()
            if wanted
        }


def offered_inputs(
    model: ModelName,
    attributes: Mapping[str, Attribute],
    feeds: Feeds,
    segments: Collection[str] = (),
) -> Description:
    """All that the model, or a baseline beside it, could take; and what the report splits by."""
    wanted = {*segments, *(column.name for column in training_inputs(attributes))}
    columns = derived_inputs(feeds) + [c for c in attribute_inputs(attributes) if c.name in wanted]
    return Description(
        model,
        FEATURE_VERSION,
        numbers=[column for column in columns if column.kind != "category"],
        categories=[column for column in columns if column.kind == "category"],
        groups=[],
        tensors=_TENSORS[PREDICTIONS[model].network],
    )


def joined(parts: Sequence[Examples]) -> Examples:
    return Examples(
        parts[0].offered,
        {name: np.concatenate([part.inputs[name] for part in parts]) for name in parts[0].inputs},
        np.concatenate([part.ids for part in parts]),
        np.concatenate([part.days for part in parts]),
        np.concatenate([part.labels for part in parts]),
    )


@dataclass
class Sample:
    """At most `limit` examples from some cut-off days, drawn evenly from however many there are.

    Each candidate draws a lot, and the lowest lots stay. Once the sample is full, a lot above the
    highest that stayed needs no features, so the work hardly grows with the subscribers.
    """

    offered: Description
    days: Sequence[int]
    limit: int
    unknown: Collection[int] = ()  # days for which its labels wait
    highest_lot: float = 1.0
    undecided: int = 0  # candidates left out, of
    labelled: int = 0
    _parts: list[tuple[Examples, NDArray[np.float64]]] = field(default_factory=list)

    def label_day(self, day: int) -> int:
        return label_day(self.offered.model, day, self.unknown)

    def add(self, examples: Examples, lots: NDArray[np.float64]) -> None:
        self._parts.append((examples, lots))
        if sum(len(lots) for _, lots in self._parts) > 1.1 * self.limit:
            self._trim()

    def take(self) -> Examples:
        """The sample, which is then let go of."""
        self._trim()
        parts, self._parts = self._parts, []
        return joined([examples for examples, _ in parts])

    def _trim(self) -> None:
        drawn = np.concatenate([lots for _, lots in self._parts])
        if len(drawn) > self.limit:
            self.highest_lot = np.partition(drawn, self.limit - 1)[self.limit - 1]
            for index, (examples, lots) in enumerate(self._parts):
                stays = lots <= self.highest_lot
                self._parts[index] = examples.where(stays), lots[stays]


@dataclass
class _Waiting:
    """Examples whose labels a later day will tell."""

    sample: Sample
    day: int
    chosen: NDArray[np.bool_]  # of the chunk's subscribers
    inputs: Tensors
    lots: NDArray[np.float64]


def fill_samples(
    samples: Sequence[Sample],
    chunks: Iterable[Changes],
    counts: DayCounts,
    settings: Settings,
    seed: int,
) -> None:
    cut_offs = {day for sample in samples for day in sample.days}
    label_days = {s.label_day(day) for s in samples for day in s.days}
    calendars = {day: calendar_on(counts, day) for day in sorted(cut_offs | label_days)}
    rng = np.random.default_rng(seed)
    for changes in chunks:
        waiting: dict[int, list[_Waiting]] = {day: [] for day in calendars}
        for day, profiles in _growing_profiles(changes, calendars):
            for due in waiting.pop(day):
                _label(due, profiles, calendars[day], settings)
            if wanting := [sample for sample in samples if day in sample.days]:
                lots = rng.random(len(profiles))
                for new in _cut(wanting, day, lots, profiles, calendars[day], settings):
                    waiting[new.sample.label_day(day)].append(new)


def _growing_profiles(changes: Changes, days: Iterable[int]) -> Iterator[tuple[int, Profiles]]:
    """As `profiles_on` each of the ascending days, but merging every event only once."""
    profiles, merged_through = Profiles.blank(changes.ids), NO_DAY - 1
    for day in days:
        merge(profiles, changes.between(merged_through + 1, day))
        profiles.close_details()
        merged_through = day
        yield day, profiles


def _cut(
    samples: list[Sample],
    day: int,
    lots: NDArray[np.float64],
    profiles: Profiles,
    calendar: Calendar,
    settings: Settings,
) -> Iterator[_Waiting]:
    drawn = lots <= max(sample.highest_lot for sample in samples)
    features = build_features(profiles.where(drawn), calendar, settings.attributes)
    # A line that has not been used yet may only be known from a file written later.
    in_use = features.active & (features.history_days > 0)
    for sample in samples:
        wanted = in_use & (lots[drawn] <= sample.highest_lot)
        chosen = drawn.copy()
        chosen[drawn] = wanted
        inputs = take_rows(model_inputs(features, sample.offered), wanted)
        yield _Waiting(sample, day, chosen, inputs, lots[chosen])


def _label(due: _Waiting, profiles: Profiles, calendar: Calendar, settings: Settings) -> None:
    later, offered = profiles.where(due.chosen), due.sample.offered
    labels = labels_after(offered.model, later, calendar, due.day, settings.training.churn)
    days = np.full(len(later), due.day, np.int32)
    examples = Examples(offered, due.inputs, np.array(later.ids, object), days, labels)
    decided = labels != UNDECIDED
    due.sample.labelled += len(labels)
    due.sample.undecided += int((~decided).sum())
    due.sample.add(examples.where(decided), due.lots[decided])
