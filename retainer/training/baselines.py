"""What a network has to beat: LightGBM on the same examples, and rules on one column."""

from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from retainer.schemas.predictions import PREDICTIONS
from retainer.schemas.vocabulary import encode_text
from retainer.training.examples import Examples
from retainer.training.mrpm.encodings import measure_vocabularies
from retainer.training.splits import Split

LIGHTGBM = "LightGBM"
LIGHTGBM_SETTINGS = {
    "learning_rate": 0.04,
    "num_leaves": 8,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
    "lambda_l2": 10.0,
}
_MAX_TREES = 3000
_PATIENCE_TREES = 60


class Trees:
    """LightGBM on every usage statistic and attribute, and on the handsets if they are offered."""

    def __init__(self, split: Split, settings: dict[str, Any], seed: int) -> None:
        self._words = measure_vocabularies(split.fitting.inputs)
        table, is_text = self._table(split.fitting)
        texts = np.flatnonzero(is_text).tolist()
        fitting = lightgbm.Dataset(table, split.fitting.positive, categorical_feature=texts)
        stopping = fitting.create_valid(self._table(split.stopping)[0], split.stopping.positive)
        # One thread: its threads spin while they wait, which is far slower on a busy machine.
        fixed = {"objective": "binary", "seed": seed, "num_threads": 1, "verbosity": -1}
        self._booster = lightgbm.train(
            fixed | {"deterministic": True, "force_row_wise": True} | settings,
            fitting,
            _MAX_TREES,
            valid_sets=[stopping],
            callbacks=[lightgbm.early_stopping(_PATIENCE_TREES, verbose=False)],
        )
        self.stopping_loss = float(self._booster.best_score["valid_0"]["binary_logloss"])

    def probability(self, examples: Examples) -> NDArray[np.float64]:
        return np.asarray(self._booster.predict(self._table(examples)[0], num_threads=1))

    def _table(self, examples: Examples) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        inputs = encode_text(examples.inputs, self._words)
        names = ("numbers", "categories", "handset_categories", "handset_numbers")
        parts = [inputs[name].reshape(len(examples), -1) for name in names if name in inputs]
        is_text = np.concatenate([np.full(part.shape[1], part.dtype.kind == "i") for part in parts])
        return np.hstack(parts, dtype=np.float32), is_text


def rule_scores(examples: Examples) -> dict[str, NDArray[np.float32]]:
    columns = examples.columns
    rules = PREDICTIONS[examples.offered.model].baselines
    return {title: np.nan_to_num(columns[name]) for title, name in rules.items()}
