"""MLT-DAE as a scikit-learn estimator."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from retainer.settings.training import Preset
from retainer.training.table import containers
from retainer.training.table.fitting import fit_table, plan_fit
from retainer.training.table.layout import TableError
from retainer.training.table.model import TableModel


class MltDaeClassifier(ClassifierMixin, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies rows that have gaps, with calibrated probabilities, and fills the gaps.

    X is a pandas or Polars frame, or an array. `categories` names numeric columns that hold codes,
    by name or position. `positive` is the class of `metrics_`, by default the rarest.
    """

    def __init__(
        self,
        *,
        preset: Preset = "default",
        categories: Sequence[str | int] = (),
        positive: Any = None,
        max_epochs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.preset = preset
        self.categories = categories
        self.positive = positive
        self.max_epochs = max_epochs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows of one group, such as one customer, are held out together or not at all."""
        frame, labels = containers.to_polars(X), _labels(y)
        if len(labels) != len(frame) or (groups is not None and len(groups) != len(frame)):
            raise TableError(f"X has {len(frame):,} rows; y and groups must have as many.")
        known = dict(enumerate(frame.columns)) | {name: name for name in frame.columns}
        if unknown := [name for name in self.categories if name not in known]:
            raise TableError(f"categories names {unknown[0]!r}, and X has no such column.")
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        plan = plan_fit(
            frame,
            labels,
            positive=self.positive,
            categories=[known[name] for name in self.categories]
            + containers.declared_categories(X),
            groups=None if groups is None else np.asarray(groups),
            seed=seed,
        )
        for warning in plan.warnings:
            warnings.warn(warning, stacklevel=2)
        fit = fit_table(plan, self.preset, seed=seed, max_epochs=self.max_epochs)
        self.metrics_ = fit.metrics
        return self._holding(fit.model, named=containers.has_names(X))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        frame = self._frame(X)
        return self.model_.predict(frame)[0]

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def transform(self, X: Any) -> Any:
        """A copy of X with its gaps filled, in its own units and categories."""
        frame = self._frame(X)
        return containers.filled_like(X, frame, self.model_.predict(frame)[1])

    def save(self, path: str | Path) -> None:
        """In the format of `retainer table train`."""
        check_is_fitted(self)
        self.model_.save(Path(path))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A fitted estimator. Its parameters are the defaults: they matter only to `fit`."""
        return cls()._holding(TableModel.load(Path(path)), named=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _holding(self, model: TableModel, named: bool) -> Self:
        self.model_, self.classes_ = model, np.array(model.header.classes)
        self.n_features_in_ = len(model.header.names)
        self.__dict__.pop("feature_names_in_", None)  # of an earlier fit
        if named:
            self.feature_names_in_ = np.array(model.header.names, object)
        return self

    def _frame(self, X: Any) -> Any:
        check_is_fitted(self)
        return containers.to_polars(X, self.model_.header.names)


def _labels(y: Any) -> NDArray[Any]:
    missing = np.asarray(y.isna()).any() if hasattr(y, "isna") else False
    labels = column_or_1d(y, warn=True)
    if missing or (series := containers.to_series(labels)).has_nulls():
        raise TableError("y has gaps. Leave out the rows that have no label.")
    if labels.dtype == object and series.dtype == pl.String:
        return series.to_numpy()  # objects of mixed types could not be sorted
    return np.asarray(labels)
