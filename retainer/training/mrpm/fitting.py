"""Trains MRPM, stopping when the loss on held-out subscribers no longer falls."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from retainer.schemas.contract import Tensors
from retainer.schemas.feeds import SEQUENCES
from retainer.training.mlt_dae.codecs import Tensor
from retainer.training.mrpm.core import Branch, Head, Mrpm
from retainer.training.mrpm.encodings import measure_vocabularies
from retainer.training.mrpm.presets import Recipe
from retainer.training.network import Network, take_rows
from retainer.training.stopping import OnEpoch, train_to_best

Labels = NDArray[np.integer]

# An epoch is every replacer and a fresh draw of the others. Most of what there is to learn is in
# the former, and calibration restores the true proportion.
NEGATIVES_PER_POSITIVE = 4
LEAST_STEPS = 24  # per epoch; few examples get smaller batches
LEAST_BATCH = 64
CHECK_ROWS = 2048


def fit_mrpm(
    train: Tensors,
    labels: Labels,
    validation: Tensors,
    validation_labels: Labels,
    *,
    number_names: Sequence[str],
    recipe: Recipe,
    seed: int = 0,
    on_epoch: OnEpoch | None = None,
    max_epochs: int | None = None,
) -> Network:
    """Fit on raw numbers and text. An input that `train` lacks is left out of the network."""
    keras.utils.set_random_seed(seed)
    rng = np.random.default_rng(seed)
    network = build_mrpm(train, labels, number_names, recipe, rng)
    encoded = network.encode(train)
    epoch_rows = len(balanced_rows(labels, rng))
    batch = int(np.clip(epoch_rows // LEAST_STEPS, LEAST_BATCH, recipe.batch))
    checked = balanced_rows(validation_labels, rng)
    checks = [
        (network.encode(take_rows(validation, rows)), validation_labels[rows])
        for rows in _batches(checked, min(CHECK_ROWS, len(checked)))
    ]
    members = Members(network.core)
    members.compile(_optimizer(recipe, batch), _cross_entropy)
    train_to_best(
        members,
        lambda: (
            (take_rows(encoded, rows), labels[rows])
            for rows in _batches(balanced_rows(labels, rng), batch)
        ),
        checks,
        epochs=recipe.epochs if max_epochs is None else max_epochs,
        patience=recipe.patience,
        averaged_steps=recipe.averaged_epochs * epoch_rows / batch,
        on_epoch=on_epoch,
    )
    return network


def build_mrpm(
    train: Tensors,
    labels: Labels,
    number_names: Sequence[str],
    recipe: Recipe,
    rng: np.random.Generator,
) -> Network:
    """An untrained network, with its bins and vocabularies measured on `train`."""
    branches: dict[str, Branch] = {feed: Branch(recipe) for feed in SEQUENCES if feed in train}
    vocabularies = measure_vocabularies(train)
    head = Head(recipe, train, labels, number_names, vocabularies, rng)
    network = Network(Mrpm(branches, head), vocabularies, branches, head)
    network.core(network.encode(take_rows(train, slice(1))))  # creates the weights
    return network


class Members(keras.Model):  # type: ignore[misc]
    """Each member of the head is trained on its own logit, so that they stay different."""

    def __init__(self, core: Mrpm) -> None:
        super().__init__()
        self.core = core
        self.built = True

    def call(self, inputs: Tensors, training: bool = False) -> Tensor:
        outputs = self.core(inputs, training=training)
        return outputs["members"] if training else outputs["logit"][:, None]


def _cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    truth = ops.reshape(ops.cast(labels, "float32"), (-1, 1))
    return ops.mean(ops.softplus(logits) - truth * logits, axis=1)


def _optimizer(recipe: Recipe, batch: int) -> keras.Optimizer:
    if recipe.optimizer == "sgd":
        return keras.optimizers.SGD(recipe.learning_rate * batch / recipe.batch, momentum=0.9)
    return keras.optimizers.Adam(recipe.learning_rate, weight_decay=recipe.weight_decay)


def balanced_rows(labels: Labels, rng: np.random.Generator) -> NDArray[np.intp]:
    positives = np.flatnonzero(labels)
    negatives = rng.permutation(np.flatnonzero(labels == 0))
    return rng.permutation(np.r_[positives, negatives[: NEGATIVES_PER_POSITIVE * len(positives)]])


def _batches(rows: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """The last batch wraps round, so that all have one shape."""
    return np.resize(rows, (-(-len(rows) // size), size))
