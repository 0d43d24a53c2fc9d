"""The shape of the network and the way it is trained, as published and as improved."""

from msgspec import Struct
from msgspec.structs import replace

from retainer.settings.training import Preset


class Shape(Struct, frozen=True, kw_only=True):
    """Saved with a table model, so that it opens the same after a preset changes."""

    embedding: int  # units per column; 0 is the paper's single value in [0, 1]
    bins: int  # quantile bins per number
    layers: int  # of the encoder; the decoder mirrors them
    width: int  # of a hidden layer; 0 starts from the number of columns
    growth: int  # units that each encoder layer adds: the paper's a
    classifier_layers: int
    activation: str
    decoder_activation: str
    shortcuts: bool  # residual layers, and the inputs also go straight to both tasks
    members: int  # of the shared-weight ensemble


class Recipe(Struct, frozen=True, kw_only=True):
    shape: Shape
    imputation_weight: float  # the paper's λ
    noise: tuple[float, float]  # each row hides a share of its cells, drawn from this range
    oversample: bool
    pretraining_epochs: int  # per layer
    epochs: int
    patience: int
    stops_on_both_tasks: bool  # or on classification alone
    batch: tuple[int, int]  # it grows within this range as the rows do
    least_steps: int  # an epoch of a small table makes several passes
    learning_rate: float
    weight_decay: float
    averaged_epochs: float  # how far back the moving average of the weights looks; 0 for none


PRESETS: dict[Preset, Recipe] = {
    "paper": Recipe(
        shape=Shape(
            embedding=0,
            bins=1,
            layers=4,
            width=0,
            growth=7,
            classifier_layers=2,
            activation="tanh",
            decoder_activation="tanh",
            shortcuts=False,
            members=1,
        ),
        imputation_weight=0.2,
        noise=(0.5, 0.5),
        oversample=True,
        pretraining_epochs=10,
        epochs=200,
        patience=30,
        stops_on_both_tasks=True,
        batch=(256, 256),
        least_steps=1,
        learning_rate=1e-3,
        weight_decay=0.0,
        averaged_epochs=0.0,
    ),
    "default": Recipe(
        shape=Shape(
            embedding=8,
            bins=12,
            layers=3,
            width=96,
            growth=0,
            classifier_layers=0,
            activation="relu",
            decoder_activation="silu",
            shortcuts=True,
            members=4,
        ),
        imputation_weight=0.25,
        noise=(0.0, 0.35),
        oversample=False,
        pretraining_epochs=0,
        epochs=60,
        patience=5,
        stops_on_both_tasks=False,
        batch=(256, 1024),
        least_steps=50,
        learning_rate=4e-3,
        weight_decay=0.02,
        averaged_epochs=4.0,
    ),
}

# Filling goes on improving long after classifying has stopped, so the decoder can train on alone.
FILLING = replace(
    PRESETS["default"],
    noise=(0.0, 0.6),
    epochs=100,
    patience=10,
    learning_rate=3e-3,
    weight_decay=0.1,
)
FILLING_STEPS = 5000
