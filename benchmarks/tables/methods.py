"""Every method under comparison. Each takes a split and returns its scores on the test rows."""

from functools import partial

import lightgbm
import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import ParameterSampler
from sklearn.svm import SVC

from benchmarks.tables.cells import LAMBDAS
from benchmarks.tables.data import Rows, Split
from benchmarks.tables.imputers import CANDIDATES, tuned_imputer
from retainer.schemas.vocabulary import FIRST_CODE, OTHER_CODE, UNKNOWN_CODE, encode_text
from retainer.training.mlt_dae.columns import measure_columns
from retainer.training.mlt_dae.fitting import fit_mlt_dae, run_core
from retainer.training.mlt_dae.presets import PRESETS
from retainer.training.mlt_dae.smote import oversample

LIGHTGBM_TRIALS = 12
LIGHTGBM_SPACE = {
    "num_leaves": [4, 8, 16, 32, 64],
    "min_data_in_leaf": [5, 20, 50, 100],
    "feature_fraction": [0.3, 0.5, 0.8],
    "bagging_fraction": [0.7, 1.0],
    "lambda_l2": [0, 3, 30],
    "cat_smooth": [10, 50, 200],
}


class Grid:
    """Rows as the paper gives them to its baselines: every column a number in [0, 1]."""

    def __init__(self, split: Split) -> None:
        self.columns = measure_columns(split.train.tensors, split.train.labels, bins=1)
        self.low, high = np.array([(c.knots[0], c.knots[-1]) for c in self.columns.numbers]).T
        self.span = np.where(high > self.low, high - self.low, 1)
        self.sizes = np.array([len(words) for words in self.columns.words])

    def encode(self, rows: Rows) -> dict[str, np.ndarray]:
        return encode_text(rows.tensors, self.columns.vocabularies)

    def scale(self, encoded: dict[str, np.ndarray]) -> np.ndarray:
        codes = encoded["categories"]
        ranks = np.where(codes == OTHER_CODE, 1, (codes - FIRST_CODE) / self.sizes)
        numbers = (encoded["numbers"] - self.low) / self.span
        return np.hstack([numbers, np.where(codes == UNKNOWN_CODE, np.nan, ranks)])

    def numbers(self, scaled: np.ndarray) -> np.ndarray:
        return self.low + scaled[:, : len(self.low)].clip(0, 1) * self.span


def macro_f1(rows: Rows, predicted: np.ndarray) -> float:
    return f1_score(rows.labels, predicted, average="macro")


def class_scores(rows: Rows, probabilities: np.ndarray) -> dict[str, float]:
    return {
        "f1": macro_f1(rows, probabilities.argmax(axis=1)),
        "auc": roc_auc_score(rows.labels == 0, probabilities[:, 0]),
        "log_loss": log_loss(rows.labels, probabilities / probabilities.sum(axis=1, keepdims=True)),
    }


def fill_scores(split: Split, filled: np.ndarray) -> dict[str, float]:
    """RMSE over the removed cells of the numeric columns, each scaled to [0, 1]."""
    truth = split.complete_test.numbers
    removed = np.isnan(split.test.numbers) & ~np.isnan(truth) & (split.span > 0)
    errors = (filled - truth) / np.where(split.span > 0, split.span, 1)
    return {"rmse": np.sqrt(np.mean(errors[removed] ** 2))} if removed.any() else {}


def run_lightgbm(split: Split) -> dict[str, float]:
    """Its default settings and a random search, each stopped early; the best on validation."""
    grid = Grid(split)

    def matrix(rows: Rows) -> np.ndarray:
        codes = grid.encode(rows)["categories"]
        return np.hstack([rows.numbers, np.where(codes == UNKNOWN_CODE, np.nan, codes)])

    train, validation, test = map(matrix, (split.train, split.validation, split.test))
    categorical = list(range(split.train.numbers.shape[1], train.shape[1]))
    common = {"learning_rate": 0.05, "bagging_freq": 1, "seed": split.seed, "verbose": -1}
    common |= (
        {"objective": "multiclass", "num_class": 3}
        if split.classes > 2
        else {"objective": "binary"}
    )

    def fit(settings: dict) -> lightgbm.Booster:
        data = lightgbm.Dataset(train, split.train.labels, categorical_feature=categorical)
        return lightgbm.train(
            common | settings,
            data,
            num_boost_round=3000,
            valid_sets=[data.create_valid(validation, split.validation.labels)],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )

    trials = [{}, *ParameterSampler(LIGHTGBM_SPACE, LIGHTGBM_TRIALS - 1, random_state=split.seed)]
    best = min(map(fit, trials), key=lambda model: min(model.best_score["valid_0"].values()))

    def probabilities(cells: np.ndarray) -> np.ndarray:
        found = best.predict(cells)
        return found if found.ndim == 2 else np.column_stack([1 - found, found])

    checked = class_scores(split.validation, probabilities(validation))
    return class_scores(split.test, probabilities(test)) | {
        f"validation_{name}": score for name, score in checked.items()
    }


def _fit_network(split: Split, preset: str, **changes):
    return fit_mlt_dae(
        split.train.tensors,
        split.train.labels,
        split.validation.tensors,
        split.validation.labels,
        classes=split.classes,
        positive=0,
        preset=replace(PRESETS[preset], **changes),
        seed=split.seed,
        refine_fills=split.rate > 0,
    )


def run_network(split: Split, preset: str, **changes) -> dict[str, float]:
    network = _fit_network(split, preset, **changes)
    validation, test = [
        run_core(network.core, network.encode(rows.tensors))
        for rows in (split.validation, split.test)
    ]
    return (
        class_scores(split.test, np.exp(test["class_logits"].astype(float)))
        | fill_scores(split, test["filled"])
        | {"validation_f1": macro_f1(split.validation, validation["class_logits"].argmax(axis=1))}
    )


def _classifier_f1(split: Split, model, train: np.ndarray, labels: np.ndarray, fill) -> float:
    """The test F1 of the classifier whose C does best on validation."""
    validation = fill(split.validation)
    fitted = (model(C=c).fit(train, labels) for c in (1, 10, 100))
    best = max(fitted, key=lambda one: macro_f1(split.validation, one.predict(validation)))
    return macro_f1(split.test, best.predict(fill(split.test)))


def run_autoencoder(split: Split) -> dict[str, float]:
    """The paper's network with no weight on its classifier, then a classifier on what it fills."""
    network, grid = _fit_network(split, "paper", imputation_weight=1.0), Grid(split)

    def complete(encoded: dict[str, np.ndarray]) -> np.ndarray:
        found = run_core(network.core, encoded)
        return grid.scale({"numbers": found["filled"], "categories": found["filled_categories"]})

    def fill(rows: Rows) -> np.ndarray:
        return complete(grid.encode(rows))

    rng = np.random.default_rng(split.seed)
    grown, labels = oversample(grid.encode(split.train), split.train.labels, rng)
    train, logistic = complete(grown), partial(LogisticRegression, max_iter=2000)
    return fill_scores(split, grid.numbers(fill(split.test))) | {
        "f1_svm": _classifier_f1(split, SVC, train, labels, fill),
        "f1_logistic": _classifier_f1(split, logistic, train, labels, fill),
    }


def run_imputer(split: Split, name: str, classify: bool) -> dict[str, float]:
    grid = Grid(split)
    encoded = grid.encode(split.train)
    validation = grid.scale(grid.encode(split.validation))
    imputer = tuned_imputer(name, grid.scale(encoded), validation, len(grid.low), split.seed)

    def fill(rows: Rows) -> np.ndarray:
        return imputer.transform(grid.scale(grid.encode(rows)))

    if not classify:
        return fill_scores(split, grid.numbers(fill(split.test)))
    grown, labels = oversample(encoded, split.train.labels, np.random.default_rng(split.seed))
    train = imputer.transform(grid.scale(grown))
    real = len(split.train.labels)  # SMOTE's rows come after these
    return {
        "f1": _classifier_f1(split, SVC, train[:real], labels[:real], fill),
        "f1_smote": _classifier_f1(split, SVC, train, labels, fill),
    }


METHODS = (
    {
        "lightgbm": run_lightgbm,
        "default": partial(run_network, preset="default"),
        "paper-no-smote": partial(run_network, preset="paper", oversample=False),
        "autoencoder": run_autoencoder,
    }
    | {f"paper-{w}": partial(run_network, preset="paper", imputation_weight=w) for w in LAMBDAS}
    | {name: partial(run_imputer, name=name, classify=False) for name in CANDIDATES}
    | {f"{name}-svm": partial(run_imputer, name=name, classify=True) for name in CANDIDATES}
)
