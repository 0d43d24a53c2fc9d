"""The network: a branch per usage sequence, and a head where every other input enters."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from retainer.schemas.contract import Tensors
from retainer.schemas.feeds import SEQUENCES
from retainer.training.mlt_dae.codecs import PiecewiseNumbers, Tensor
from retainer.training.mlt_dae.columns import measure_columns
from retainer.training.mrpm.encodings import Handsets, PaperNumbers, one_hot
from retainer.training.mrpm.presets import Recipe

CURVE_BINS = 12
BRANCH_GAIN = 8.0  # the sigmoid of an LSTM stays near 0.5; this spreads it like the other inputs


class Branch(keras.Model):  # type: ignore[misc]
    """[B, STEPS, 4] to [B, d]: stacked LSTMs, and a sigmoid on their last output."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        # Stacked cells share one loop, which compiles sooner, and never become a GPU-only cuDNN op.
        self.lstm = layers.RNN([layers.LSTMCell(recipe.width) for _ in range(recipe.layers)])

    def call(self, steps: Tensor) -> Tensor:
        known = ops.logical_not(ops.isnan(steps))
        steps = ops.clip(ops.where(known, steps, 0.0), 0.0, 1.0)
        count = ops.sum(ops.cast(known, "float32"), axis=1, keepdims=True)
        # An unknown step is the series' mean: zero would say that the phone was not used.
        usual = ops.sum(steps, axis=1, keepdims=True) / ops.maximum(count, 1.0)
        # Most steps lie below 0.5; spreading them round zero makes the LSTMs learn sooner.
        return ops.sigmoid(self.lstm(4 * ops.where(known, steps, usual) - 1))


class Head(keras.Model):  # type: ignore[misc]
    """Takes the contract's inputs, with each sequence replaced by its branch's output."""

    def __init__(
        self,
        recipe: Recipe,
        train: Tensors,
        labels: NDArray[np.integer],
        number_names: Sequence[str],
        words: dict[str, list[list[str]]],
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.numbers: Callable[[Tensor], Tensor]
        if "numbers" in train and recipe.curve_units:
            columns = measure_columns({"numbers": train["numbers"]}, labels, CURVE_BINS)
            self.curves = PiecewiseNumbers(columns.numbers, recipe.curve_units, rng)
            self.curves.correction.trainable = False  # only MLT-DAE's decoder reads it
            self.numbers = self.curves.embed
        elif "numbers" in train:
            self.numbers = PaperNumbers(train["numbers"], number_names)
        if "categories" in train:
            self.categories = one_hot(words["categories"])
        if "handset_categories" in train:
            self.handsets = Handsets(train["handset_numbers"], words["handset_categories"])
        first, second = ((recipe.members, units) for units in recipe.hidden)
        self.dropout = layers.Dropout(recipe.dropout)
        self.first = layers.EinsumDense("bi,imo->bmo", first, "leaky_relu", bias_axes="mo")
        self.second = layers.EinsumDense("bmi,mio->bmo", second, "leaky_relu", bias_axes="mo")
        self.last = layers.EinsumDense("bmi,mi->bm", recipe.members, bias_axes="m")

    def encoded(self, inputs: Tensors) -> Tensor:
        parts = [BRANCH_GAIN * (inputs[feed] - 0.5) for feed in SEQUENCES if feed in inputs]
        if "numbers" in inputs:
            parts.append(self.numbers(inputs["numbers"]))
        if "categories" in inputs:
            parts.append(self.categories(inputs["categories"]))
        if "handset_categories" in inputs:
            parts.append(self.handsets(inputs["handset_categories"], inputs["handset_numbers"]))
        return ops.concatenate(parts, axis=1)

    def call(self, inputs: Tensors, training: bool = False) -> Tensors:
        units = self.dropout(self.first(self.encoded(inputs)), training=training)
        members = self.last(self.second(units))
        return {"logit": ops.mean(members, axis=1), "members": members}


class Mrpm(keras.Model):  # type: ignore[misc]
    def __init__(self, branches: dict[str, Branch], head: Head) -> None:
        super().__init__()
        self.branches, self.head = branches, head

    def call(self, inputs: Tensors, training: bool = False) -> Tensors:
        summaries = {feed: branch(inputs[feed]) for feed, branch in self.branches.items()}
        return dict(self.head(inputs | summaries, training=training))
