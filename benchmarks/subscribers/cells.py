"""Every measurement as a named cell, which any process may compute and which is kept once done."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import keras
import numpy as np
from filelock import FileLock, Timeout

from benchmarks.subscribers import paper
from benchmarks.subscribers.populations import BUILD, paper_sample, population
from retainer.schemas.contract import MODELS, ModelName
from retainer.training.baselines import LIGHTGBM_SETTINGS, Trees, rule_scores
from retainer.training.evaluation import ranking_metrics

POPULATIONS = range(1, 6)  # seeds; the presets were chosen on another
SWEEP_FOLDS = 3
LIGHTGBM_GRID = [
    LIGHTGBM_SETTINGS | {"num_leaves": leaves, "min_data_in_leaf": least, "extra_trees": extra}
    for leaves, least in ((4, 50), (8, 100), (16, 200), (48, 400))
    for extra in (False, True)
]
PAPER_METHODS = {
    "mrpm": paper.paper_mrpm,
    **{f"mrpm-{factor}": partial(paper.paper_mrpm, lacking=factor) for factor in "USH"},
    "logistic": paper.logistic_regression,
    "svm": paper.svm,
    "xgboost": paper.xgboost,
}
SWEEP = {
    f"d{d}": partial(paper.paper_mrpm, width=d) for d in paper.WIDTHS if d != paper.PAPER.width
}


def results_folder(subscribers: int) -> Path:
    return BUILD / str(subscribers) / "results"


def run(subscribers: int, pattern: str) -> None:
    """Computes the cells that match, but for those that are done or that another process is on."""
    folder = results_folder(subscribers)
    folder.mkdir(parents=True, exist_ok=True)
    for name, compute in _cells(subscribers):
        path = folder / f"{name}.json"
        if re.search(pattern, name):
            try:
                with FileLock(path.with_suffix(".lock"), blocking=False):
                    if not path.exists():
                        path.write_text(json.dumps(compute() | {"backend": _backend()}))
                        print(name, flush=True)
                        keras.backend.clear_session()
            except Timeout:
                continue


def _cells(subscribers: int) -> Iterator[tuple[str, Callable[[], dict]]]:
    for seed in POPULATIONS:
        yield f"population_{seed}", partial(_references, subscribers, seed)
    for method in (_default_network, _lightgbm):
        for model in MODELS:
            for seed in POPULATIONS:
                name = f"{model}{method.__name__}_{seed}"
                yield name, partial(method, subscribers, model, seed)
    for methods, folds in ((PAPER_METHODS, paper.FOLDS), (SWEEP, SWEEP_FOLDS)):
        for fold in range(folds):
            for name, method in methods.items():
                yield f"paper_{name}_{fold}", partial(_paper_fold, subscribers, method, fold)


def _references(subscribers: int, seed: int) -> dict:
    """What needs no fitting: the true hazard and the rules."""
    found = {}
    for model, task in population(subscribers, seed).items():
        later = task.split.validation
        scores = {"True hazard": task.true_risk, **rule_scores(later)}
        found[model] = {
            "methods": {name: ranking_metrics(later.positive, x) for name, x in scores.items()},
            "examples": len(later),
            "base_rate": later.positive.mean(),
        }
    return found


def _default_network(subscribers: int, model: ModelName, seed: int) -> dict:
    split = population(subscribers, seed)[model].split
    return ranking_metrics(split.validation.positive, paper.default_network(split, seed))


def _lightgbm(subscribers: int, model: ModelName, seed: int) -> dict:
    split = population(subscribers, seed)[model].split
    fits = [Trees(split, settings, seed) for settings in LIGHTGBM_GRID]
    best = int(np.argmin([trees.stopping_loss for trees in fits]))
    scores = fits[best].probability(split.validation)
    return ranking_metrics(split.validation.positive, scores) | {"settings": LIGHTGBM_GRID[best]}


def _paper_fold(subscribers: int, method: Callable, fold: int) -> dict:
    split = paper.fold_of(paper_sample(subscribers), fold)
    positive = split.validation.positive
    return ranking_metrics(positive, method(split, fold)) | {"base_rate": positive.mean()}


def _backend() -> str:
    if keras.backend.backend() != "jax":
        return keras.backend.backend()
    import jax

    return f"jax on {jax.devices()[0].device_kind}"
