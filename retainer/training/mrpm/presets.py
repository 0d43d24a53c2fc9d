"""MRPM's shape and training, as published and as improved."""

from msgspec import Struct

from retainer.settings.training import Preset


class Recipe(Struct, frozen=True, kw_only=True):
    width: int = 32  # of each LSTM layer: the paper's d
    layers: int = 3
    hidden: tuple[int, int] = (64, 32)
    curve_units: int  # per number, of a learnt piecewise-linear curve; 0 is the paper's bins
    members: int  # heads side by side on the same branches, averaged
    dropout: float
    optimizer: str
    learning_rate: float
    weight_decay: float | None
    averaged_epochs: float  # how far back the moving average of the weights looks; 0 for none
    batch: int  # at most
    epochs: int = 100
    patience: int


PRESETS: dict[Preset, Recipe] = {
    "paper": Recipe(
        curve_units=0,
        members=1,
        dropout=0.0,
        optimizer="sgd",
        learning_rate=0.3,
        batch=1024,
        weight_decay=None,
        averaged_epochs=0.0,
        patience=6,
    ),
    "default": Recipe(
        curve_units=2,
        members=4,
        dropout=0.2,
        optimizer="adam",
        learning_rate=3e-3,
        weight_decay=0.3,
        batch=512,
        averaged_epochs=3.0,
        patience=3,
    ),
}
