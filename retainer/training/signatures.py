"""The arithmetic of predicting and explaining, on encoded inputs, in a form that XLA compiles."""

import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from retainer.features.builder import TENSOR_GROUPS
from retainer.schemas.contract import Description, Tensors
from retainer.training.calibration import Calibration
from retainer.training.network import Network, take_rows

_TYPICAL_ROWS = 2048  # enough to place a median


class Signatures:
    def __init__(
        self, network: Network, description: Description, calibration: Calibration, sample: Tensors
    ) -> None:
        self._branches = network.branches
        self._head = network.head or network.core
        self._weights = [(weight, weight.numpy()) for weight in network.core.variables]
        self._description = description
        self._calibration = calibration
        count = len(next(iter(sample.values())))
        spread = take_rows(sample, slice(None, None, max(1, count // _TYPICAL_ROWS)))
        encoded = tf.nest.map_structure(tf.constant, network.encode(spread))
        self._typical = {name: _typical(x.numpy()) for name, x in self.branched(encoded).items()}

    @property
    def summary_width(self) -> int:
        return max((len(self._typical[name]) for name in self._branches), default=0)

    def branched(self, inputs: Tensors) -> Tensors:
        """Each branch's input, if it is among these, is replaced by the branch's output."""
        with self._frozen():
            present = self._branches.keys() & inputs.keys()
            return inputs | {name: self._branches[name](inputs[name]) for name in sorted(present)}

    def scored(self, head_inputs: Tensors) -> Tensors:
        with self._frozen():
            logits = self._head(head_inputs)["logit"]
        fit = self._calibration
        return {
            "probability": tf.sigmoid(fit.slope * logits + fit.intercept),
            "percentile": 100 * tf.sigmoid(_interpolate(logits, fit.knots, fit.rank_logits)),
        }

    def explain(self, inputs: Tensors) -> Tensors:
        """The head sees each row as it is and once per group; the branches run only once."""
        variants = 1 + len(self._description.groups)
        branched, varied = self.branched(inputs), {}
        for name, cells in branched.items():
            reset = tf.where(
                self._resets(name, cells.shape.rank), self._typical[name], cells[:, None]
            )
            varied[name] = tf.reshape(reset, [-1, *cells.shape[1:]])
        with self._frozen():
            outputs, unvaried = self._head(varied), self._head(branched)  # XLA drops what is unread
        logits = self._calibration.slope * tf.reshape(outputs["logit"], [-1, variants])
        effects = {"effects": logits[:, :1] - logits[:, 1:]}
        return effects | ({"filled": unvaried["filled"]} if "filled" in unvaried else {})

    def _resets(self, name: str, rank: int) -> NDArray[np.bool_]:
        """[variant, ...]: which cells of an input each variant resets. The first resets none."""
        columns = {"numbers": self._description.numbers, "categories": self._description.categories}
        owners = [c.group for c in columns[name]] if name in columns else [TENSOR_GROUPS[name]]
        resets = [
            [owner == group for owner in owners] for group in [None, *self._description.groups]
        ]
        return np.expand_dims(resets, tuple(range(2, rank)))

    def _frozen(self) -> Any:
        """Weights become constants of the graph, so a saved model has no variables to restore."""
        return keras.StatelessScope([(weight, tf.constant(now)) for weight, now in self._weights])


def _typical(cells: np.ndarray) -> np.ndarray:
    """The median of numbers, and the commonest of codes."""
    if cells.dtype.kind == "f":
        with warnings.catch_warnings(action="ignore"):  # a cell that nobody has stays unknown
            return np.asarray(np.nanmedian(cells, axis=0))
    commonest = np.apply_along_axis(lambda codes: np.bincount(codes).argmax(), 0, cells)
    return commonest.astype(np.int32)


def _interpolate(points: Any, knots: NDArray[np.float64], values: NDArray[np.float64]) -> Any:
    slopes = np.diff(values) / np.diff(knots)
    # The first piece is anchored at its inner end, where float32 must be precise.
    anchors = np.maximum(np.arange(len(slopes)), 1)
    lines = np.stack([knots[anchors], values[anchors], slopes], axis=1).astype(np.float32)
    piece = tf.reduce_sum(tf.cast(points[:, None] >= knots[1:-1].astype(np.float32), tf.int32), 1)
    knot, value, slope = tf.unstack(tf.gather(lines, piece), axis=1)
    return value + (points - knot) * slope
