"""What the network must know of each column, measured on the training rows."""

from collections import Counter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from retainer.schemas.contract import Tensors

MAX_WORDS = 1000  # per category; rarer ones share a code
MIN_WORD_COUNT = 3
MAX_STEPS = 4  # per number
MIN_STEP_GAIN_BITS = 12.0  # noise alone seldom gains this much at its best threshold
MAX_STEP_ROWS = 50_000  # enough to place a threshold
LARGEST = 1e30  # differences of such values still fit float32


class NumberColumn(Struct, frozen=True):
    knots: list[float]  # ascending, from the smallest value seen to the largest
    mean: float
    deviation: float


class Columns(Struct, frozen=True):
    numbers: list[NumberColumn]
    words: list[list[str]]  # per category, commonest first

    @property
    def vocabularies(self) -> dict[str, list[list[str]]]:
        return {"categories": self.words} if self.words else {}


def measure_columns(inputs: Tensors, labels: NDArray[np.integer], bins: int) -> Columns:
    none = np.empty((len(labels), 0))
    return Columns(
        [_measure_number(values, labels, bins) for values in inputs.get("numbers", none).T],
        [_common_words(texts) for texts in inputs.get("categories", none).T],
    )


def _measure_number(
    values: NDArray[np.float32], labels: NDArray[np.integer], bins: int
) -> NumberColumn:
    seen = np.abs(values) <= LARGEST
    if not seen.any():
        return NumberColumn([0.0], 0.0, 1.0)
    values, labels = values[seen], labels[seen]
    quantiles = np.quantile(values, np.linspace(0, 1, bins + 1), method="nearest")
    steps = _steps(values[:MAX_STEP_ROWS], labels[:MAX_STEP_ROWS]) if bins > 1 else []
    knots = np.unique([*quantiles, *steps])
    mean, deviation = values.mean(dtype=float), values.std(dtype=float)
    return NumberColumn(knots.tolist(), float(mean), float(deviation) if len(knots) > 1 else 1.0)


def _steps(values: NDArray[np.float32], labels: NDArray[np.integer]) -> list[float]:
    """The values on both sides of each threshold at which the label changes sharply."""
    distinct, ranks = np.unique(values, return_inverse=True)
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=MAX_STEPS + 1,
        min_impurity_decrease=MIN_STEP_GAIN_BITS / len(values),
        random_state=0,
    ).fit(ranks[:, None], labels)
    below = tree.tree_.threshold[tree.tree_.feature == 0].astype(int)
    return [*distinct[below], *distinct[below + 1]]


def _common_words(texts: NDArray[np.object_]) -> list[str]:
    counts = Counter(texts[texts != ""]).most_common(MAX_WORDS)
    # The commonest word always stays, so that a gap has something to be filled with.
    return [word for i, (word, count) in enumerate(counts) if count >= MIN_WORD_COUNT or i == 0]
