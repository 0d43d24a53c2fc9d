"""Compares today's inputs and scores with those that a version was trained on."""

import statistics
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from retainer.features.builder import Features
from retainer.features.drift import bin_counts, stability_index
from retainer.profiles.batch import Profiles
from retainer.schemas.attributes import JOINED, LEFT
from retainer.schemas.contract import Reference, ServedVersion

Level: TypeAlias = Literal["stable", "shifting", "moved", "not_arriving"]

SAMPLE = 4000
# Chance alone gives an index of about bins / subscribers; below this it would pass for a shift.
LEAST_SUBSCRIBERS = 300
_SHIFTING, _MOVED = 0.1, 0.25
_STOPPED_AFTER_DAYS = 7


class Bin(msgspec.Struct):
    label: str
    trained: float  # shares
    now: float


class Drift(msgspec.Struct):
    name: str  # of an input, or "probability"
    index: float  # the population stability index
    level: Level
    bins: list[Bin]


def measure_drift(served: ServedVersion, profiles: Profiles, features: Features) -> list[Drift]:
    """Among active lines, as in training. The score first, then the inputs that moved most."""
    scores = profiles.scores_of(served.description.model)
    by_this_version = features.active & (scores["version"] == served.version)
    inputs: dict[str, NDArray[Any]] = {**features.numbers, **features.categories}
    values = {name: values[features.active] for name, values in inputs.items()}
    values["probability"] = scores["probability"][by_this_version]
    found = [
        _drift(name, reference, values[name])
        for name, reference in served.description.references.items()
        if len(values.get(name, ())) >= LEAST_SUBSCRIBERS
    ]
    stopped = _not_arriving(profiles)
    for drift in found:
        drift.level = "not_arriving" if drift.name in stopped else drift.level
    return sorted(found, key=lambda d: (d.name != "probability", d.name not in stopped, -d.index))


def _not_arriving(profiles: Profiles) -> set[str]:
    """A profile keeps an attribute's last value, so only its date shows that it has stopped."""
    newest: dict[str, int] = {}
    described = []
    for details in profiles.details:
        for name, dated in details.attributes.items():
            newest[name] = max(newest.get(name, dated.day), dated.day)
        described += [max(d.day for d in details.attributes.values())] if details.attributes else []
    if not described:
        return set()
    # As long as the others come for most lines, so a file that is loaded once raises nothing.
    due = statistics.median_low(described) - _STOPPED_AFTER_DAYS
    return {name for name, day in newest.items() if day <= due} - {JOINED, LEFT}


def _drift(name: str, reference: Reference, values: NDArray[Any]) -> Drift:
    counts = bin_counts(reference, values)
    index = stability_index(reference, counts)
    level: Level = "moved" if index > _MOVED else "shifting" if index >= _SHIFTING else "stable"
    labels = [*reference.categories, "other"] if values.dtype == object else _ranges(reference)
    shares = zip(
        [*labels, "missing"], reference.shares, np.divide(counts, len(values)), strict=True
    )
    return Drift(name, index, level, [Bin(label, then, float(now)) for label, then, now in shares])


def _ranges(reference: Reference) -> list[str]:
    edges = [f"{edge:,.0f}" if abs(edge) >= 100 else f"{edge:.3g}" for edge in reference.edges]
    if not edges:
        return ["known"]
    inner = (f"{low} to {high}" for low, high in pairwise(edges))
    return [f"under {edges[0]}", *inner, f"{edges[-1]} or more"]
