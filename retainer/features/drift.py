"""How an input was distributed at training, and how far new values have moved from that."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from retainer.schemas.contract import Reference

_LEAST_SHARE = 1e-4  # an empty bin would make the index infinite


def reference_of(values: NDArray[Any], bins: int = 10) -> Reference:
    """From one column: floats with NaN for unknown, or text (dtype object) with ""."""
    if values.dtype == object:
        common = Counter(values[values != ""]).most_common(bins)
        reference = Reference([], categories=[word for word, _ in common])
    else:
        reference = Reference([], edges=quantile_edges(values, bins))
    reference.shares = (bin_counts(reference, values) / max(len(values), 1)).tolist()
    return reference


def bin_counts(reference: Reference, values: NDArray[Any]) -> NDArray[np.intp]:
    """How many values fall under each of `reference.shares`. Counts of batches add up."""
    named = reference.categories if values.dtype == object else reference.edges
    return np.bincount(bins_of(reference, values), minlength=len(named) + 2)


def bins_of(reference: Reference, values: NDArray[Any]) -> NDArray[np.intp]:
    if values.dtype == object:
        others = len(reference.categories)
        index = {word: i for i, word in enumerate(reference.categories)} | {"": others + 1}
        return np.fromiter((index.get(word, others) for word in values), np.intp, len(values))
    bins = np.searchsorted(reference.edges, values, "right")
    return np.where(np.isnan(values), len(reference.edges) + 1, bins)


def stability_index(reference: Reference, counts: ArrayLike) -> float:
    """The population stability index. By custom, under 0.1 is stable and over 0.25 has moved."""
    now = np.maximum(np.divide(counts, max(np.sum(counts), 1)), _LEAST_SHARE)
    then = np.maximum(reference.shares, _LEAST_SHARE)
    return float(np.sum((now - then) * np.log(now / then)))


def quantile_edges(values: NDArray[np.floating], bins: int) -> list[float]:
    """The inner edges of equal-frequency bins. Ties merge bins, so that none is empty."""
    known = values[np.isfinite(values)]
    distinct = np.unique(known)
    if len(distinct) < 2:
        return []
    quantiles = np.quantile(known, np.arange(1, bins) / bins, method="nearest")
    return [float(edge) for edge in np.unique(np.maximum(quantiles, distinct[1]))]
