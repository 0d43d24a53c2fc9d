"""Prints the results so far as Markdown: means, with 95% intervals by Student's t."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.subscribers.paper import PAPER, WIDTHS
from retainer.schemas.predictions import PREDICTIONS
from retainer.training.evaluation import PAPER_RECALL

Runs = dict[int, dict]  # by seed or fold

PAPER_ROWS = {  # with how far the paper's MRPM is ahead in precision
    "mrpm": ("MRPM", ""),
    "mrpm-U": ("MRPM-U, no attributes", "+16.3%"),
    "mrpm-S": ("MRPM-S, no sequences", "+22.3%"),
    "mrpm-H": ("MRPM-H, no handsets", "+86.4%"),
    "logistic": ("Logistic regression", "+88.2%"),
    "svm": ("SVM", "+58.7%"),
    "xgboost": ("XGBoost", "+34.3%"),
}
PRECISION = "precision_at_paper_recall"


def print_tables(folder: Path) -> None:
    results: dict[str, Runs] = {}
    for path in sorted(folder.glob("*.json")):
        name, _, number = path.stem.rpartition("_")
        results.setdefault(name, {})[int(number)] = json.loads(path.read_text())
    for model in PREDICTIONS:
        print(*_goal(model, results), "", sep="\n")
    print(*_paper(results), "", *_sweep(results), "", sep="\n")
    print("Cells by backend:", Counter(c["backend"] for r in results.values() for c in r.values()))


def _goal(model: str, results: dict[str, Runs]) -> Iterator[str]:
    facts = {seed: cell[model] for seed, cell in results.get("population", {}).items()}
    network, trees = (results.get(f"{model}_{m}", {}) for m in ("default_network", "lightgbm"))
    if not (facts and network.keys() & trees.keys()):
        return
    truth, *rules = (
        (name, {seed: fact["methods"][name] for seed, fact in facts.items()})
        for name in next(iter(facts.values()))["methods"]
    )
    metrics = {"auc": ".4f", "average_precision": ".4f", "lift_top_2": ".2f"}
    both = network.keys() & trees.keys()
    lead = {seed: {m: network[seed][m] - trees[seed][m] for m in metrics} for seed in both}
    rows = [truth, (PREDICTIONS[model].network, network), ("LightGBM, tuned", trees), *rules]
    yield (
        f"{model}: {_mean(facts, 'examples'):,.0f} tested in each of {len(both)} populations, "
        f"{_mean(facts, 'base_rate'):.1%} positive\n"
    )
    yield from _table(
        [model.capitalize(), "ROC AUC", "Average precision", "Lift, top 2%"],
        [
            [title, *(_interval(runs, metric, form) for metric, form in metrics.items())]
            for title, runs in rows
        ]
        + [
            [f"{PREDICTIONS[model].network} minus LightGBM, paired"]
            + [_interval(lead, metric, "+" + form) for metric, form in metrics.items()]
        ],
    )


def _paper(results: dict[str, Runs]) -> Iterator[str]:
    if not (full := results.get("paper_mrpm")):
        return
    yield f"The paper's protocol: {_mean(full, 'base_rate'):.1%} positive\n"
    rows = []
    for name, (title, published) in PAPER_ROWS.items():
        if runs := results.get(f"paper_{name}"):
            both = runs.keys() & full.keys()
            ours, theirs = (sum(x[fold][PRECISION] for fold in both) for x in (full, runs))
            precision = _mean(runs, PRECISION)
            rows.append(
                [
                    title,
                    str(len(runs)),
                    _interval(runs, PRECISION, ".3f"),
                    f"{2 * precision * PAPER_RECALL / (precision + PAPER_RECALL):.3f}",
                    _interval(runs, "auc", ".3f"),
                    f"{ours / theirs - 1:+.1%}" if published and both else "",
                    published,
                ]
            )
    titles = ["Method", "Folds", f"Precision at recall {PAPER_RECALL}", "F1 there", "ROC AUC"]
    yield from _table([*titles, "MRPM's lead in precision", "As published"], rows)


def _sweep(results: dict[str, Runs]) -> Iterator[str]:
    by_width = {d: results.get("paper_mrpm" if d == PAPER.width else f"paper_d{d}") for d in WIDTHS}
    if not all(by_width.values()):
        return
    folds = set.intersection(*(set(runs) for runs in by_width.values()))
    yield f"The sweep over d, on {len(folds)} folds\n"
    yield from _table(
        ["d", *map(str, WIDTHS)],
        [
            [title, *(f"{np.mean([r[f][m] for f in folds]):.3f}" for r in by_width.values())]
            for title, m in (("Best F1", "best_f1"), ("ROC AUC", "auc"))
        ],
    )


def _mean(runs: Runs, metric: str) -> float:
    return float(np.mean([run[metric] for run in runs.values()]))


def _interval(runs: Runs, metric: str, form: str) -> str:
    values = [run[metric] for run in runs.values()]
    if len(values) < 3:  # too few for an interval
        return f"{np.mean(values):{form}}"
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):{form}} ± {half:{form.lstrip('+')}}"


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for row in [titles, ["---"] * len(titles), *rows]:
        yield f"| {' | '.join(row)} |"
