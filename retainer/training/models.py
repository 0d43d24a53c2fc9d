"""Which inputs each model takes, and how each is fitted."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from retainer.features.builder import TENSOR_GROUPS
from retainer.features.labels import POSITIVE
from retainer.schemas.contract import Description, ModelInput
from retainer.schemas.feeds import SEQUENCES
from retainer.schemas.predictions import PREDICTIONS, NetworkName
from retainer.settings.training import Preset
from retainer.training.examples import Examples
from retainer.training.mlt_dae import fit_mlt_dae
from retainer.training.mrpm import fit_mrpm
from retainer.training.mrpm.encodings import SCALED_INPUTS
from retainer.training.mrpm.presets import PRESETS
from retainer.training.network import Network
from retainer.training.splits import Split
from retainer.training.stopping import OnEpoch


def choose_inputs(examples: Examples, preset: Preset, barred: Collection[str] = ()) -> Description:
    """What the preset takes, less what is the same in every example."""
    offered, values = examples.offered, examples.columns

    def taken(column: ModelInput) -> bool:
        in_paper = column.kind != "derived" or column.name in SCALED_INPUTS
        beyond = (PREDICTIONS[offered.model].network, preset) == ("MRPM", "paper") and not in_paper
        return not beyond and column.name not in barred and _varies(values[column.name])

    absent = [feed for feed in SEQUENCES if np.isnan(examples.inputs.get(feed, np.nan)).all()]
    return with_inputs(
        replace(offered, preset=preset),
        [column for column in offered.numbers + offered.categories if taken(column)],
        [name for name in offered.tensors if name not in absent],
    )


def with_inputs(base: Description, columns: list[ModelInput], tensors: list[str]) -> Description:
    groups = [column.group for column in columns] + [TENSOR_GROUPS[name] for name in tensors]
    return replace(
        base,
        numbers=[column for column in columns if column.kind != "category"],
        categories=[column for column in columns if column.kind == "category"],
        groups=list(dict.fromkeys(groups)),
        tensors=tensors,
    )


def fit_network(
    description: Description,
    split: Split,
    preset: Preset,
    *,
    seed: int,
    on_epoch: OnEpoch | None = None,
    max_epochs: int | None = None,
) -> Network:
    fitting, stopping = split.fitting, split.stopping
    data = fitting.inputs_of(description), fitting.labels
    held_out = stopping.inputs_of(description), stopping.labels
    run: dict[str, Any] = {"seed": seed, "on_epoch": on_epoch, "max_epochs": max_epochs}
    fit = _FITTERS[PREDICTIONS[description.model].network]
    return fit(description, preset, *data, *held_out, **run)


def _fit_mlt_dae(description: Description, preset: Preset, *examples: Any, **run: Any) -> Network:
    classes = PREDICTIONS[description.model].classes
    return fit_mlt_dae(*examples, classes=classes, positive=POSITIVE, preset=preset, **run)


def _fit_mrpm(description: Description, preset: Preset, *examples: Any, **run: Any) -> Network:
    names = [column.name for column in description.numbers]
    return fit_mrpm(*examples, number_names=names, recipe=PRESETS[preset], **run)


_FITTERS: dict[NetworkName, Callable[..., Network]] = {"MLT-DAE": _fit_mlt_dae, "MRPM": _fit_mrpm}


def _varies(values: NDArray[Any]) -> bool:
    if values.dtype == object:
        return bool((values != values[0]).any())
    return not np.array_equal(values, np.full_like(values, values[0]), equal_nan=True)
