"""The paper's fixed encodings: equal-frequency bins, age bands, one-hot words and handsets."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from keras import ops
from numpy.typing import NDArray

from retainer.features.drift import quantile_edges
from retainer.schemas.contract import Tensors
from retainer.schemas.vocabulary import FIRST_CODE, UNKNOWN_CODE
from retainer.training.mlt_dae.codecs import Tensor

BINS = 5
AGE_BANDS = (16, 22, 28, 34, 40, 46, 52)
SCALED_INPUTS = ("handset.mean_interval_days", "handset.age_days")  # the paper's p_his and p_now
BRANDS = 9  # and one for all others
WORDS = 64  # per category; one-hot vectors of more would mostly learn noise
LEAST_WORD_COUNT = 3


class Bins:
    """One-hot bins of each column on the last axis. An unknown value is in none of them."""

    def __init__(self, edges: Sequence[Sequence[float]]) -> None:
        bins = [
            (column, *ends)
            for column, inner in enumerate(edges)
            for ends in pairwise([-np.inf, *inner, np.inf])
        ]
        column, self.low, self.high = np.array(bins, np.float32).reshape(-1, 3).T
        self.column = column.astype(np.int32)

    def __call__(self, cells: Tensor) -> Tensor:
        values = ops.take(ops.cast(cells, "float32"), self.column, axis=-1)
        return ops.cast(ops.logical_and(values >= self.low, values < self.high), "float32")


class PaperNumbers:
    """Age in its bands, the two handset periods scaled to [0, 1], and the rest in five bins."""

    def __init__(self, numbers: NDArray[np.float32], names: Sequence[str]) -> None:
        scaled = np.isin(names, SCALED_INPUTS)
        self.scaled, self.binned = (np.flatnonzero(x).astype(np.int32) for x in (scaled, ~scaled))
        self.bins = Bins(
            [
                AGE_BANDS if names[i] == "age" else quantile_edges(numbers[:, i], BINS)
                for i in self.binned.tolist()
            ]
        )
        periods = np.ma.masked_invalid(numbers[:, self.scaled])
        self.low, self.mean = periods.min(axis=0).filled(0), periods.mean(axis=0).filled(0)
        self.span = np.maximum(periods.max(axis=0).filled(0) - self.low, 1)

    def __call__(self, cells: Tensor) -> Tensor:
        periods = ops.take(cells, self.scaled, axis=1)
        periods = ops.where(ops.isnan(periods), self.mean.astype(np.float32), periods)
        scaled = ops.clip((periods - self.low) / self.span, 0.0, 1.0)
        return ops.concatenate([self.bins(ops.take(cells, self.binned, axis=1)), scaled], axis=1)


class Handsets:
    """The current handset's code, beside the maximum over those of the earlier ones."""

    def __init__(self, sizes: NDArray[np.float32], vocabularies: list[list[str]]) -> None:
        self.names = one_hot(vocabularies)
        self.sizes = Bins([quantile_edges(column, BINS) for column in sizes[:, 0].T])

    def __call__(self, names: Tensor, sizes: Tensor) -> Tensor:
        codes = ops.concatenate([self.names(names), self.sizes(sizes)], axis=2)
        codes = ops.where(ops.equal(names[:, :, :1], UNKNOWN_CODE), 0.0, codes)  # an empty slot
        return ops.concatenate([codes[:, 0], ops.max(codes[:, 1:], axis=1)], axis=1)


def one_hot(vocabularies: list[list[str]]) -> Bins:
    """A unit per code: unknown, any other word, and each word of the vocabulary."""
    return Bins([range(1, FIRST_CODE + len(words)) for words in vocabularies])


def measure_vocabularies(inputs: Tensors) -> dict[str, list[list[str]]]:
    vocabularies = {}
    if "categories" in inputs:
        vocabularies["categories"] = [_commonest(texts, WORDS) for texts in inputs["categories"].T]
    if "handset_categories" in inputs:
        brands, networks = inputs["handset_categories"].T  # each [slot, row]
        vocabularies["handset_categories"] = [
            _commonest(brands[0], BRANDS),  # by use today, as the paper ranks them
            _commonest(networks.ravel(), WORDS),
        ]
    return vocabularies


def _commonest(texts: NDArray[np.object_], limit: int) -> list[str]:
    counts = Counter(texts[texts != ""]).most_common(limit)
    return [word for word, count in counts if count >= LEAST_WORD_COUNT]
