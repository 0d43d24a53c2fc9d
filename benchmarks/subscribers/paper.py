"""The MRPM paper's experiments: its model, ablations, sweep over d and baselines, by fold."""

import numpy as np
from msgspec.structs import replace
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from retainer.schemas.contract import Description
from retainer.schemas.feeds import SEQUENCES
from retainer.training.examples import Examples
from retainer.training.models import choose_inputs, fit_network, with_inputs
from retainer.training.mrpm.fitting import balanced_rows, build_mrpm, fit_mrpm
from retainer.training.mrpm.presets import PRESETS
from retainer.training.splits import Split, split_examples

FOLDS = 10
WIDTHS = range(8, 65, 8)
PAPER = PRESETS["paper"]


def fold_of(sample: Examples, fold: int) -> Split:
    """Nine tenths to learn from, some of which decide when to stop, and a tenth to test on."""
    rest, test = list(KFold(FOLDS, shuffle=True, random_state=0).split(sample.labels))[fold]
    return split_examples(sample.where(rest), sample.where(test), fold)


def without(description: Description, factor: str) -> Description:
    """U is the subscriber's attributes, S the usage sequences and H the handsets."""

    def of(name: str) -> str:
        return "S" if name in SEQUENCES else "H" if name.startswith("handset") else "U"

    return with_inputs(
        description,
        [c for c in description.numbers + description.categories if of(c.name) != factor],
        [name for name in description.tensors if of(name) != factor],
    )


def paper_mrpm(split: Split, seed: int, *, lacking: str = "", width: int = PAPER.width):
    description = without(choose_inputs(split.fitting, "paper"), lacking)
    network = fit_mrpm(
        split.fitting.inputs_of(description),
        split.fitting.labels,
        split.stopping.inputs_of(description),
        split.stopping.labels,
        number_names=[column.name for column in description.numbers],
        recipe=replace(PAPER, width=width),
        seed=seed,
    )
    return network.logits(split.validation.inputs_of(description))


def default_network(split: Split, seed: int):
    description = choose_inputs(split.fitting, "default")
    network = fit_network(description, split, "default", seed=seed)
    return network.logits(split.validation.inputs_of(description))


def logistic_regression(split: Split, seed: int):
    fitting, stopping, test = _tables(split)
    models = [
        LogisticRegression(C=c, solver="newton-cholesky").fit(fitting, split.fitting.labels)
        for c in (0.01, 0.1, 1)
    ]
    return _best([model.decision_function for model in models], stopping, split)(test)


def svm(split: Split, seed: int):
    """An RBF kernel by Nyström's method, on as balanced a draw as one of MRPM's epochs."""
    fitting, stopping, test = _tables(split)
    rows = balanced_rows(split.fitting.labels, np.random.default_rng(seed))
    models = [
        make_pipeline(
            Nystroem(gamma=gamma, n_components=600, random_state=seed),
            LinearSVC(C=c, class_weight="balanced"),
        ).fit(fitting[rows], split.fitting.labels[rows])
        for gamma in (0.003, 0.02)
        for c in (0.3, 3)
    ]
    return _best([model.decision_function for model in models], stopping, split)(test)


def xgboost(split: Split, seed: int):
    fitting, stopping, test = _tables(split)
    models = [
        XGBClassifier(
            n_estimators=2000,
            learning_rate=0.08,
            max_depth=depth,
            min_child_weight=10,
            colsample_bytree=0.5,
            early_stopping_rounds=30,
            random_state=seed,
            n_jobs=1,
        ).fit(
            fitting, split.fitting.labels, eval_set=[(stopping, split.stopping.labels)], verbose=0
        )
        for depth in (3, 5)
    ]
    return min(models, key=lambda model: model.best_score).predict_proba(test)[:, 1]


def _best(scorers, stopping: np.ndarray, split: Split):
    return max(scorers, key=lambda f: average_precision_score(split.stopping.labels, f(stopping)))


def _tables(split: Split) -> list[np.ndarray]:
    """MRPM's own codes of attributes and handsets, with usage statistics in place of sequences."""
    description = without(choose_inputs(split.fitting, "paper"), "S")
    names = [column.name for column in description.numbers]
    train, rng = split.fitting.inputs_of(description), np.random.default_rng(0)
    network = build_mrpm(train, split.fitting.labels, names, PAPER, rng)
    offered = split.fitting.offered.numbers
    is_usage = [c.kind == "derived" and not c.name.startswith("handset") for c in offered]
    scale = make_pipeline(QuantileTransformer(n_quantiles=100, random_state=0), SimpleImputer())
    scale.fit(split.fitting.inputs["numbers"][:, is_usage])
    return [
        np.hstack(
            [
                network.head.encoded(network.encode(part.inputs_of(description))),
                scale.transform(part.inputs["numbers"][:, is_usage]),
            ]
        )
        for part in (split.fitting, split.stopping, split.validation)
    ]
