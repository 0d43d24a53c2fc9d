"""Every version in the model repository, with what a person needs to choose between them."""

import datetime

from msgspec import Struct

from retainer.features.inputs import why_unfeedable
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.errors import RetainerError
from retainer.serving.repository import ModelRepository, Served
from retainer.settings.root import Settings


class VersionEntry(Struct):
    model: ModelName
    version: int
    labels: list[str] = []
    problem: str | None = None  # why workers could not use it
    preset: str | None = None
    trained_through: datetime.date | None = None
    simulated: bool = False
    metrics: dict[str, float] = {}


def catalogue(settings: Settings) -> list[VersionEntry]:
    served = (repository := ModelRepository(settings.serving.models)).served()
    entries = [version_entry(settings, m, at) for m in MODELS for at in repository.versions(m)]
    for entry in entries:
        labels = served.get(entry.model, Served()).labels
        entry.labels = sorted(label for label, at in labels.items() if at == entry.version)
    return entries


def version_entry(settings: Settings, model: ModelName, version: int) -> VersionEntry:
    """Without its labels."""
    try:
        found = ModelRepository(settings.serving.models).describe(model, version)
    except RetainerError as error:
        return VersionEntry(model, version, problem=str(error).removesuffix("."))
    misplaced = f"its folder holds a model of {found.model}" if found.model != model else None
    return VersionEntry(
        model,
        version,
        problem=misplaced or why_unfeedable(found, settings),
        preset=found.preset,
        trained_through=found.trained_through,
        simulated=found.simulated,
        metrics=found.metrics,
    )
