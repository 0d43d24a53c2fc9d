"""How each kind of input enters the network, and how the decoder's output is read back.

A codec has `embed` (cells to units), `error` (per cell, and whether that cell counts) and `fill`
(the cells, with their gaps filled). `hidden` marks the cells that training's noise hides.
"""

from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops

from retainer.schemas.vocabulary import FIRST_CODE, OTHER_CODE, UNKNOWN_CODE
from retainer.training.mlt_dae.columns import LARGEST, Columns, NumberColumn
from retainer.training.mlt_dae.presets import Shape

Tensor: TypeAlias = Any  # of whichever backend Keras runs on

FILLED_WORDS = 64  # a gap is filled with one of a category's commonest words
TAIL_DEVIATIONS = 4.0  # past this, a value's pull on inputs and errors levels off
SMALLEST_SPAN = 1e-30  # its inverse still fits float32
MAX_WORD_LOGIT = 30.0
WORD_ERROR_WEIGHT = 0.3  # cross-entropy over many words would outweigh the numbers' errors
WORD_SHRINKAGE = 0.012  # per step; without it, rare words memorise their rows' labels


def make_codecs(columns: Columns, shape: Shape, rng: np.random.Generator) -> list[Any]:
    codecs: list[Any] = []
    if numbers := columns.numbers:
        codecs.append(
            PiecewiseNumbers(numbers, shape.embedding, rng)
            if shape.embedding
            else ScaledNumbers(numbers)
        )
    if sizes := [len(words) for words in columns.words]:
        codecs.append(
            EmbeddedCategories(sizes, shape.embedding, rng)
            if shape.embedding
            else ScaledCategories(sizes)
        )
    return codecs


class Part(keras.layers.Layer):  # type: ignore[misc]
    """A layer whose weights start from given arrays, so a seed means the same on every backend."""

    def __init__(self) -> None:
        super().__init__()
        self.built = True

    def weight(self, name: str, start: np.ndarray, constraint: Any = None) -> Tensor:
        weight = self.add_weight(
            shape=start.shape, initializer="zeros", name=name, constraint=constraint
        )
        weight.assign(start.astype(np.float32))
        return weight


class _Shrink(keras.constraints.Constraint):  # type: ignore[misc]
    def __call__(self, weight: Tensor) -> Tensor:
        return weight * (1 - WORD_SHRINKAGE)


class _Numbers(Part):
    source, result = "numbers", "filled"

    def __init__(self, columns: list[NumberColumn]) -> None:
        super().__init__()
        self.low = np.array([column.knots[0] for column in columns], np.float32)
        self.high = np.array([column.knots[-1] for column in columns], np.float32)
        self.mean = np.array([column.mean for column in columns], np.float32)

    def seen(self, cells: Tensor) -> Tensor:
        return ops.abs(cells) <= LARGEST  # false for NaN

    def bounded(self, cells: Tensor) -> Tensor:
        return ops.clip(ops.where(self.seen(cells), cells, self.mean), self.low, self.high)


class ScaledNumbers(_Numbers):
    """As published: scaled to [0, 1], with the mean in each gap."""

    def __init__(self, columns: list[NumberColumn]) -> None:
        super().__init__(columns)
        self.span = np.maximum(self.high - self.low, SMALLEST_SPAN)
        self.units_in = self.units_out = len(columns)

    def embed(self, cells: Tensor, hidden: Tensor | None = None) -> Tensor:
        return drop((self.bounded(cells) - self.low) / self.span, hidden)

    def error(self, output: Tensor, cells: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return ops.square(ops.sigmoid(output) - self.embed(cells)), self.seen(cells)

    def fill(self, output: Tensor, cells: Tensor) -> Tensor:
        return ops.where(self.seen(cells), cells, self.low + ops.sigmoid(output) * self.span)


class PiecewiseNumbers(_Numbers):
    """A learnt piecewise-linear curve per column, and a learnt vector for its gaps.

    Gorishniy et al., "On Embeddings for Numerical Features in Tabular Deep Learning".
    """

    def __init__(self, columns: list[NumberColumn], units: int, rng: np.random.Generator) -> None:
        super().__init__(columns)
        self.deviation = np.array([max(c.deviation, SMALLEST_SPAN) for c in columns], np.float32)
        self.units_in, self.units_out = len(columns) * units, len(columns) * 2
        pieces = max(2, *(len(column.knots) for column in columns)) - 1
        self.starts = np.zeros((len(columns), 1, pieces), np.float32)
        self.slopes = np.zeros_like(self.starts)
        for i, column in enumerate(columns):
            used = len(column.knots) - 1
            self.starts[i, 0, :used] = column.knots[:-1]
            self.slopes[i, 0, :used] = 1 / np.maximum(np.diff(column.knots), SMALLEST_SPAN)
        self.centres = (self.slopes > 0).astype(np.float32) / 2
        self.curve = self.weight("curve", np.zeros((len(columns), pieces, units)))
        self.line = self.weight("line", rng.normal(0, 0.4, (len(columns), 1, units)))
        self.gap = self.weight("gap", np.zeros((len(columns), 1, units)))
        self.correction = self.weight("correction", np.zeros((len(columns), len(columns))))

    def standardised(self, cells: Tensor) -> Tensor:
        return (self.bounded(cells) - self.mean) / self.deviation

    def shown(self, cells: Tensor, hidden: Tensor | None) -> Tensor:
        seen = self.seen(cells)
        return seen if hidden is None else ops.logical_and(seen, ops.logical_not(hidden))

    def estimate(self, output: Tensor, cells: Tensor, hidden: Tensor | None = None) -> Tensor:
        """The decoder's guess, corrected by how far off it is on the cells that it could see."""
        guess, gain = ops.split(output, 2, axis=1)
        off = ops.where(self.shown(cells, hidden), self.standardised(cells) - guess, 0.0)
        return guess + ops.matmul(off, self.correction) * (1 + gain)

    def embed(self, cells: Tensor, hidden: Tensor | None = None) -> Tensor:
        shown = self.shown(cells, hidden)
        # Columns go first, so that the curves are one batched matrix product.
        value = ops.transpose(self.bounded(cells))[:, :, None]
        score = ops.transpose(self.standardised(cells))[:, :, None]
        pieces = ops.clip((value - self.starts) * self.slopes, 0.0, 1.0) - self.centres
        tamed = score * ops.rsqrt(1 + ops.square(score / TAIL_DEVIATIONS))
        units = ops.matmul(pieces, self.curve) + tamed * self.line
        units = ops.where(ops.transpose(shown)[:, :, None], units, self.gap.value)
        return ops.reshape(ops.transpose(units, (1, 0, 2)), (-1, self.units_in))

    def error(self, output: Tensor, cells: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        miss = ops.abs(self.estimate(output, cells, hidden) - self.standardised(cells))
        near = ops.minimum(miss, TAIL_DEVIATIONS)
        return near * (2 * miss - near), ops.logical_and(self.seen(cells), hidden)

    def fill(self, output: Tensor, cells: Tensor) -> Tensor:
        guess = self.mean + self.estimate(output, cells) * self.deviation
        return ops.where(self.seen(cells), cells, ops.clip(guess, self.low, self.high))


class ScaledCategories(Part):
    """As published: a category's rank as a number in [0, 1], with the mode in each gap."""

    source, result = "categories", "filled_categories"

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.span = np.maximum(sizes, 1).astype(np.float32)
        self.units_in = self.units_out = len(sizes)

    def embed(self, cells: Tensor, hidden: Tensor | None = None) -> Tensor:
        rank = ops.relu(ops.cast(cells, "float32") - FIRST_CODE)
        return drop(ops.where(ops.equal(cells, OTHER_CODE), 1.0, rank / self.span), hidden)

    def error(self, output: Tensor, cells: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        miss = ops.sigmoid(output) - self.embed(cells)
        return ops.square(miss), ops.not_equal(cells, UNKNOWN_CODE)

    def fill(self, output: Tensor, cells: Tensor) -> Tensor:
        rank = ops.minimum(ops.round(ops.sigmoid(output) * self.span), self.span - 1)
        return _fill_codes(cells, rank)


class EmbeddedCategories(Part):
    """A learnt vector per word on the way in, and a softmax per column on the way out."""

    source, result = "categories", "filled_categories"

    def __init__(self, sizes: list[int], units: int, rng: np.random.Generator) -> None:
        super().__init__()
        codes = np.array(sizes) + FIRST_CODE
        self.offsets = (np.cumsum(codes) - codes).astype(np.int32)
        self.table = self.weight("table", rng.normal(0, 0.05, (codes.sum(), units)), _Shrink())
        choices = np.clip(sizes, 1, FILLED_WORDS)
        self.choices = choices.astype(np.int32)
        self.firsts = (np.cumsum(choices) - choices).astype(np.int32)
        self.owner = np.repeat(np.eye(len(sizes), dtype=np.float32), choices, axis=0)
        self.codes = np.concatenate([np.arange(n, dtype=np.float32) for n in choices]) + FIRST_CODE
        self.units_in, self.units_out = len(sizes) * units, int(choices.sum())

    def embed(self, cells: Tensor, hidden: Tensor | None = None) -> Tensor:
        if hidden is not None:
            cells = ops.where(hidden, UNKNOWN_CODE, cells)
        return ops.reshape(
            ops.take(self.table.value, cells + self.offsets, axis=0), (-1, self.units_in)
        )

    def error(self, output: Tensor, cells: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        # `owner` sums each column's words, so that all the softmaxes are two matrix products.
        logits = ops.clip(output, -MAX_WORD_LOGIT, MAX_WORD_LOGIT)
        right = ops.equal(ops.matmul(ops.cast(cells, "float32"), self.owner.T), self.codes)
        chosen = ops.matmul(ops.where(right, logits, 0.0), self.owner)
        total = ops.log(ops.matmul(ops.exp(logits), self.owner))
        fillable = ops.logical_and(cells >= FIRST_CODE, cells < FIRST_CODE + self.choices)
        return WORD_ERROR_WEIGHT * (total - chosen), ops.logical_and(fillable, hidden)

    def fill(self, output: Tensor, cells: Tensor) -> Tensor:
        # A column with fewer words repeats its last one, and argmax takes the first of equals.
        ranks = np.minimum(np.arange(self.choices.max()), self.choices[:, None] - 1)
        logits = ops.take(output, (self.firsts[:, None] + ranks).astype(np.int32), axis=1)
        return _fill_codes(cells, ops.argmax(logits, axis=2))


def drop(units: Tensor, hidden: Tensor | None) -> Tensor:
    """The paper's noise. Doubling the rest, as dropout would, makes clean rows look foreign."""
    return units if hidden is None else ops.where(hidden, 0.0, units)


def _fill_codes(cells: Tensor, rank: Tensor) -> Tensor:
    return ops.where(ops.equal(cells, UNKNOWN_CODE), ops.cast(rank, "int32") + FIRST_CODE, cells)
