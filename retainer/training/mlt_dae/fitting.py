"""Trains the network. All randomness is NumPy's, so a seed repeats exactly."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from retainer.schemas.contract import Tensors
from retainer.training.mlt_dae.columns import measure_columns
from retainer.training.mlt_dae.core import MltDae
from retainer.training.mlt_dae.objectives import Joint, Layerwise
from retainer.training.mlt_dae.presets import PRESETS, PresetName, Recipe
from retainer.training.mlt_dae.smote import oversample
from retainer.training.network import Network, encode_text

Labels = NDArray[np.integer]
OnEpoch = Callable[[int, float], None]

ROWS_AT_ONCE = 4096
AVERAGE_EVERY = 8  # steps; neighbouring steps have much the same weights


def fit_mlt_dae(
    train: Tensors,
    labels: Labels,
    validation: Tensors,
    validation_labels: Labels,
    *,
    classes: int,
    positive: int,
    preset: PresetName = "default",
    seed: int = 0,
    on_epoch: OnEpoch | None = None,
    max_epochs: int | None = None,
) -> Network:
    """Fit on raw numbers and text. `on_epoch` gets the epoch, from 1, and its validation loss."""
    recipe = PRESETS[preset]
    if max_epochs is not None:
        pretraining_epochs = min(recipe.pretraining_epochs, max_epochs)
        recipe = replace(recipe, epochs=max_epochs, pretraining_epochs=pretraining_epochs)
    columns = measure_columns(train, labels, recipe.shape.bins)
    core = MltDae(columns, recipe.shape, classes, positive, seed)
    return fit_core(core, recipe, (train, labels), (validation, validation_labels), seed, on_epoch)


def fit_core(
    core: MltDae,
    recipe: Recipe,
    train: tuple[Tensors, Labels],
    validation: tuple[Tensors, Labels],
    seed: int,
    on_epoch: OnEpoch | None = None,
) -> Network:
    rng = np.random.default_rng(seed)
    rows, held_out = _Rows(core, *train), _Rows(core, *validation)
    if recipe.oversample:
        rows.inputs, rows.labels = oversample(rows.inputs, rows.labels, rng)
    if recipe.pretraining_epochs:
        _pretrain(core, recipe, rows, rng)
    _train_jointly(core, recipe, rows, held_out, rng, on_epoch)
    return Network(core, core.columns.vocabularies)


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

    def batches(
        self, recipe: Recipe, rng: np.random.Generator, units: int = 0
    ) -> Iterator[dict[str, Any]]:
        """One epoch with fresh noise. The last batch wraps round, so that all have one shape."""
        size = min(recipe.batch, len(self.labels))
        order = np.resize(rng.permutation(len(self.labels)), (-(-len(self.labels) // size), size))
        widths = {name: cells.shape[1] for name, cells in self.inputs.items()} | {"units": units}
        for rows in order:
            rate = rng.uniform(*recipe.noise, (size, 1))
            yield {
                "inputs": {name: cells[rows] for name, cells in self.inputs.items()},
                "hidden": {name: rng.random((size, n)) < rate for name, n in widths.items() if n},
                "labels": self.labels[rows].astype(np.int32),
            }


class _Average:
    """The plain mean of the first `memory` sets of weights, and a moving one after that."""

    def __init__(self, memory: float) -> None:
        self.memory, self.count = max(memory, 1), 0
        self.weights: list[np.ndarray] = []

    def add(self, weights: list[np.ndarray]) -> list[np.ndarray]:
        self.count += 1
        share = 1 / min(self.count, self.memory)
        pairs = zip(self.weights or weights, weights, strict=True)
        self.weights = [old + share * (new - old) for old, new in pairs]
        return self.weights


def _pretrain(core: MltDae, recipe: Recipe, rows: _Rows, rng: np.random.Generator) -> None:
    for depth, layer in enumerate(core.encoder):
        objective = Layerwise(core, depth)
        objective.compile(keras.optimizers.Adam(recipe.learning_rate), jit_compile=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Gradients do not exist")  # for the other layers
            for _ in range(recipe.pretraining_epochs):
                for batch in rows.batches(recipe, rng, units=layer.kernel.shape[0]):
                    objective.train_on_batch(batch)


def _train_jointly(
    core: MltDae,
    recipe: Recipe,
    rows: _Rows,
    held_out: _Rows,
    rng: np.random.Generator,
    on_epoch: OnEpoch | None,
) -> None:
    objective = Joint(core, recipe.imputation_weight)
    optimizer = keras.optimizers.Adam(
        recipe.learning_rate, weight_decay=recipe.weight_decay or None
    )
    average = _Average(recipe.averaged_epochs * len(rows.labels) / recipe.batch / AVERAGE_EVERY)
    objective.compile(optimizer, jit_compile=True)
    checks = list(held_out.batches(replace(recipe, batch=ROWS_AT_ONCE), rng))
    best_loss, best_epoch, best_weights = np.inf, 0, core.get_weights()
    for epoch in range(1, recipe.epochs + 1):
        for step, batch in enumerate(rows.batches(recipe, rng), 1):
            objective.train_on_batch(batch)
            if step % AVERAGE_EVERY == 0:
                average.add(core.get_weights())
        latest = core.get_weights()
        core.set_weights(average.add(latest))
        loss = float(np.mean([objective.test_on_batch(batch) for batch in checks]))
        if loss < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, core.get_weights()
        core.set_weights(latest)
        if on_epoch:
            on_epoch(epoch, loss)
        if epoch - best_epoch >= recipe.patience:
            break
    core.set_weights(best_weights)
