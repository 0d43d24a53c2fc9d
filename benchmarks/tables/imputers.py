"""The four imputers that the paper compares with, each tuned on validation rows."""

import warnings

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge

TUNING_SHARE = 0.15  # of the validation cells, hidden to score a candidate


class SoftImpute:
    """Mazumder, Hastie and Tibshirani's soft-thresholded SVD. New rows reuse the fitted basis."""

    def __init__(self, shrinkage: float) -> None:
        self.shrinkage = shrinkage  # as a share of the largest singular value

    def fit(self, cells: np.ndarray) -> "SoftImpute":
        self.mean = np.nanmean(cells, axis=0)
        threshold = self.shrinkage * np.linalg.norm(np.nan_to_num(cells - self.mean), 2)

        def refit(filled: np.ndarray) -> np.ndarray:
            squares, basis = np.linalg.eigh(filled.T @ filled)
            kept = 1 - threshold / np.sqrt(np.maximum(squares, threshold**2))
            self.projection = (basis * kept) @ basis.T
            return filled @ self.projection

        self._iterate(cells, refit)
        return self

    def transform(self, cells: np.ndarray) -> np.ndarray:
        return self._iterate(cells, lambda filled: filled @ self.projection)

    def _iterate(self, cells: np.ndarray, estimate) -> np.ndarray:
        gaps, filled = np.isnan(cells), np.nan_to_num(cells - self.mean)
        for _ in range(1000):
            before, filled = filled, np.where(gaps, estimate(filled), filled)
            if np.abs(filled - before).max() < 1e-4:
                break
        return filled + self.mean


CANDIDATES = {
    "mean": lambda: [SimpleImputer()],
    "mice": lambda: [
        IterativeImputer(Ridge(alpha), min_value=0, max_value=1) for alpha in (0.03, 0.3, 3.0)
    ],
    "knn": lambda: [KNNImputer(n_neighbors=k, weights="distance") for k in (5, 15, 45)],
    "softimpute": lambda: [SoftImpute(shrinkage) for shrinkage in (0.003, 0.01, 0.03, 0.1)],
}


def tuned_imputer(name: str, train: np.ndarray, validation: np.ndarray, numbers: int, seed: int):
    """The candidate that best restores hidden cells of the first `numbers` columns."""
    hidden = np.random.default_rng(seed).random(validation.shape) < TUNING_SHARE
    hidden[:, numbers:] = False

    def error(imputer) -> float:
        restored = imputer.transform(np.where(hidden, np.nan, validation))
        return np.nanmean((restored.clip(0, 1) - validation)[hidden] ** 2)

    with warnings.catch_warnings(action="ignore"):  # MICE runs its ten rounds, converged or not
        return min((imputer.fit(train) for imputer in CANDIDATES[name]()), key=error)
