"""Trains the network. All randomness is NumPy's, so a seed repeats exactly."""

import warnings
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from retainer.schemas.contract import Tensors
from retainer.schemas.vocabulary import encode_text
from retainer.settings.training import Preset
from retainer.training.mlt_dae.columns import measure_columns
from retainer.training.mlt_dae.core import MltDae
from retainer.training.mlt_dae.objectives import Filling, Joint, Layerwise
from retainer.training.mlt_dae.presets import FILLING, FILLING_STEPS, PRESETS, Recipe
from retainer.training.mlt_dae.smote import oversample
from retainer.training.network import Network
from retainer.training.stopping import OnEpoch, train_to_best

Labels = NDArray[np.integer]

ROWS_AT_ONCE = 4096
MOST_STEPS = 200  # per epoch and least batch; more rows than that make the batch larger


def fit_mlt_dae(
    train: Tensors,
    labels: Labels,
    validation: Tensors,
    validation_labels: Labels,
    *,
    classes: int,
    positive: int,
    preset: Preset | Recipe = "default",
    seed: int = 0,
    on_epoch: OnEpoch | None = None,
    max_epochs: int | None = None,
    refine_fills: bool = False,
) -> Network:
    """Fit on raw numbers and text. `on_epoch` gets the epoch, from 1, and its validation loss.

    `refine_fills` then trains the default preset's decoder on alone, counting epochs from 1 again.
    """
    recipe = preset if isinstance(preset, Recipe) else PRESETS[preset]
    if max_epochs is not None:
        pretraining_epochs = min(recipe.pretraining_epochs, max_epochs)
        recipe = replace(recipe, epochs=max_epochs, pretraining_epochs=pretraining_epochs)
    rng = np.random.default_rng(seed)
    columns = measure_columns(train, labels, recipe.shape.bins)
    core = MltDae(columns, recipe.shape, classes, positive, seed)
    rows, held_out = _Rows(core, train, labels), _Rows(core, validation, validation_labels)
    if recipe.oversample:
        rows.inputs, rows.labels = oversample(rows.inputs, rows.labels, rng)
    if recipe.pretraining_epochs:
        _pretrain(core, recipe, rows, rng)
    _train(Joint(core, recipe), recipe, rows, held_out, rng, on_epoch)
    if refine_fills and recipe.shape.shortcuts:
        epochs = -(-FILLING_STEPS // rows.plan(FILLING)[0])
        filling = replace(FILLING, epochs=min(epochs, max_epochs or epochs))
        _train_decoder(core, filling, rows, held_out, rng, on_epoch)
    return Network(core, columns.vocabularies)


def run_core(core: MltDae, inputs: Tensors) -> Tensors:
    """The core's outputs for any number of encoded rows."""
    count = len(next(iter(inputs.values())))
    parts = [
        core({name: cells[start : start + ROWS_AT_ONCE] for name, cells in inputs.items()})
        for start in range(0, count, ROWS_AT_ONCE)
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class _Rows:
    def __init__(self, core: MltDae, inputs: Tensors, labels: Labels) -> None:
        encoded = encode_text(inputs, core.columns.vocabularies)
        self.inputs = {codec.source: encoded[codec.source] for codec in core.codecs}
        self.labels = labels

    def plan(self, recipe: Recipe) -> tuple[int, int]:
        """The steps in an epoch, and the rows in each."""
        least, most = recipe.batch
        size = min(max(len(self.labels) // MOST_STEPS // least, 1) * least, most)
        return max(-(-len(self.labels) // size), recipe.least_steps), size

    def batches(
        self,
        plan: tuple[int, int],
        noise: tuple[float, float],
        rng: np.random.Generator,
        units: int = 0,
    ) -> Iterator[dict[str, Any]]:
        """One epoch with fresh noise. The rows wrap round, so that all batches have one shape."""
        order, size = np.resize(rng.permutation(len(self.labels)), plan), plan[1]
        widths = {name: cells.shape[1] for name, cells in self.inputs.items()} | {"units": units}
        for rows in order:
            rate = rng.uniform(*noise, (size, 1))
            yield {
                "inputs": {name: cells[rows] for name, cells in self.inputs.items()},
                "hidden": {name: rng.random((size, n)) < rate for name, n in widths.items() if n},
                "labels": self.labels[rows].astype(np.int32),
            }


def _pretrain(core: MltDae, recipe: Recipe, rows: _Rows, rng: np.random.Generator) -> None:
    for depth, layer in enumerate(core.encoder):
        objective = Layerwise(core, depth)
        objective.compile(keras.optimizers.Adam(recipe.learning_rate), jit_compile=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Gradients do not exist")  # for the other layers
            for _ in range(recipe.pretraining_epochs):
                for batch in rows.batches(
                    rows.plan(recipe), recipe.noise, rng, layer.kernel.shape[0]
                ):
                    objective.train_on_batch(batch)


def _train_decoder(
    core: MltDae,
    recipe: Recipe,
    rows: _Rows,
    held_out: _Rows,
    rng: np.random.Generator,
    on_epoch: OnEpoch | None,
) -> None:
    decoding = {id(weight) for weight in core.decoding_weights}
    for weight in core.weights:
        weight.trainable = id(weight) in decoding
    _train(Filling(core), recipe, rows, held_out, rng, on_epoch)


def _train(
    objective: keras.Model,
    recipe: Recipe,
    rows: _Rows,
    held_out: _Rows,
    rng: np.random.Generator,
    on_epoch: OnEpoch | None,
) -> None:
    decay = recipe.weight_decay or None
    objective.compile(
        keras.optimizers.Adam(recipe.learning_rate, weight_decay=decay), jit_compile=True
    )
    plan, parts = rows.plan(recipe), -(-len(held_out.labels) // ROWS_AT_ONCE)
    checks = held_out.batches((parts, -(-len(held_out.labels) // parts)), recipe.noise, rng)
    train_to_best(
        objective,
        lambda: ((batch,) for batch in rows.batches(plan, recipe.noise, rng)),
        [(batch,) for batch in checks],
        epochs=recipe.epochs,
        patience=recipe.patience,
        averaged_steps=recipe.averaged_epochs * plan[0],
        on_epoch=on_epoch,
    )
