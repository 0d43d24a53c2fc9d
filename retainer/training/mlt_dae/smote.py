"""SMOTE for rows with gaps: neighbours are found by partial distance."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics.pairwise import nan_euclidean_distances

from retainer.schemas.contract import Tensors
from retainer.schemas.vocabulary import UNKNOWN_CODE

NEIGHBOURS = 5
DISTANCES_AT_ONCE = 4_000_000


def oversample(
    inputs: Tensors, labels: NDArray[np.integer], rng: np.random.Generator
) -> tuple[Tensors, NDArray[np.integer]]:
    """Grow each class by the whole factor that brings it nearest to the largest.

    Categories are codes. A new row lies between a row and one of its neighbours, takes the nearer
    one's categories, and has a gap only where both have.
    """
    points = _unit_cube(inputs)
    counts = np.bincount(labels)
    rows, partners = [np.empty(0, int)], [np.empty(0, int)]
    for label in np.flatnonzero(counts > 1):
        if copies := round(counts.max() / counts[label]) - 1:
            members = np.flatnonzero(labels == label)
            near = nearest(points[members])
            picks = rng.integers(near.shape[1], size=(len(members), copies))
            rows.append(np.repeat(members, copies))
            partners.append(members[np.take_along_axis(near, picks, axis=1).ravel()])
    row, partner = np.concatenate(rows), np.concatenate(partners)
    share = rng.random((len(row), 1), np.float32)
    grown = {
        name: np.concatenate([cells, _between(cells[row], cells[partner], share)])
        for name, cells in inputs.items()
    }
    return grown, np.concatenate([labels, labels[row]])


def nearest(points: NDArray[np.float32]) -> NDArray[np.intp]:
    """Each row's neighbours, over the columns that both have, scaled up to all columns."""
    count = min(NEIGHBOURS, len(points) - 1)
    step = max(1, DISTANCES_AT_ONCE // len(points))
    found = []
    for start in range(0, len(points), step):
        distances = nan_euclidean_distances(points[start : start + step], points, squared=True)
        distances[np.isnan(distances)] = np.finfo(np.float32).max  # no column in common
        np.fill_diagonal(distances[:, start:], np.inf)
        found.append(np.argpartition(distances, count - 1, axis=1)[:, :count].copy())
    return np.concatenate(found)


def _gaps(cells: np.ndarray) -> NDArray[np.bool_]:
    return np.asarray(~np.isfinite(cells) if cells.dtype.kind == "f" else cells == UNKNOWN_CODE)


def _unit_cube(inputs: Tensors) -> NDArray[np.float32]:
    points = np.hstack([np.where(_gaps(cells), np.nan, cells) for cells in inputs.values()])
    with warnings.catch_warnings(action="ignore"):  # a column may have no value at all
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    return np.asarray((points - low) / np.where(high > low, high - low, 1), np.float32)


def _between(row: np.ndarray, partner: np.ndarray, share: NDArray[np.float32]) -> np.ndarray:
    row = np.where(_gaps(row), partner, row)
    partner = np.where(_gaps(partner), row, partner)
    if row.dtype.kind == "f":
        return np.asarray(row + share * (partner - row))
    return np.where(share < 0.5, row, partner)
