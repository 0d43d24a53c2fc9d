"""The shape of the network and the way it is trained, as published and as improved."""

from typing import Literal, TypeAlias

from msgspec import Struct

PresetName: TypeAlias = Literal["default", "paper"]


class Shape(Struct, frozen=True, kw_only=True):
    """Saved with a table model, so that it opens the same after a preset changes."""

    embedding: int  # units per column; 0 is the paper's single value in [0, 1]
    bins: int  # quantile bins per number
    layers: int  # of the encoder; the decoder mirrors them
    width: int  # of a hidden layer; 0 starts from the number of columns
    growth: int  # units that each encoder layer adds: the paper's a
    classifier_layers: int
    activation: str
    residual: bool
    members: int  # of the shared-weight ensemble


class Recipe(Struct, frozen=True, kw_only=True):
    shape: Shape
    imputation_weight: float  # the paper's λ
    noise: tuple[float, float]  # each row hides a share of its cells, drawn from this range
    oversample: bool
    pretraining_epochs: int  # per layer
    epochs: int
    patience: int
    batch: int
    learning_rate: float
    weight_decay: float
    averaged_epochs: float  # how far back the moving average of the weights looks; 0 for none


PRESETS: dict[PresetName, Recipe] = {
    "paper": Recipe(
        shape=Shape(
            embedding=0,
            bins=1,
            layers=4,
            width=0,
            growth=7,
            classifier_layers=2,
            activation="tanh",
            residual=False,
            members=1,
        ),
        imputation_weight=0.2,
        noise=(0.5, 0.5),
        oversample=True,
        pretraining_epochs=10,
        epochs=200,
        patience=30,
        batch=256,
        learning_rate=1e-3,
        weight_decay=0.0,
        averaged_epochs=0.0,
    ),
    "default": Recipe(
        shape=Shape(
            embedding=4,
            bins=16,
            layers=2,
            width=128,
            growth=0,
            classifier_layers=0,
            activation="relu",
            residual=True,
            members=2,
        ),
        imputation_weight=0.5,
        noise=(0.0, 0.4),
        oversample=False,
        pretraining_epochs=0,
        epochs=200,
        patience=5,
        batch=256,
        learning_rate=3e-3,
        weight_decay=0.05,
        averaged_epochs=2.0,
    ),
}
