"""The experiments, as tables whose entries name the results that they are made from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from benchmarks.tables.cells import LAMBDAS, Cell

RATES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
SEARCHED_RATES = [0.2, 0.4, 0.6]
IMPUTERS = {"mean": "Mean", "mice": "MICE", "knn": "KNN", "softimpute": "SoftImpute"}
PAPER = "paper-0.2"  # the preset's own λ

# (table, method, rate, metric) to that score on each split
Scores = Callable[[str, str, float, str], np.ndarray]


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def needed_cells(experiment: Callable[[Scores], list[Table]], repeats: int) -> list[Cell]:
    """Lays the tables out once with placeholders, to see which results they ask for."""
    asked = {}

    def record(table: str, method: str, rate: float, metric: str) -> np.ndarray:
        asked[table, method, rate] = None
        return np.arange(1.0, repeats + 1)

    experiment(record)
    return [Cell(*key, seed) for seed in range(repeats) for key in asked]


def measured(repeats: int) -> Scores:
    return lambda table, method, rate, metric: np.array(
        [Cell(table, method, rate, seed).scores()[metric] for seed in range(repeats)]
    )


def _margin(values: np.ndarray) -> float:
    """Half of the 95% t interval of the mean."""
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def _interval(values: np.ndarray, form: str = ".3f") -> str:
    return f"{values.mean():{form}} ± {_margin(values):{form.lstrip('+')}}"


def _verdict(lead: np.ndarray) -> str:
    verdict = "met" if lead.mean() >= 0 else "**missed**"
    return verdict if abs(lead.mean()) > _margin(lead) else f"{verdict}, within noise"


def goals(scores: Scores) -> list[Table]:
    def classifying(name: str, table: str, rate: float, metric: str) -> list[str]:
        ours, theirs = (scores(table, method, rate, metric) for method in ("default", "lightgbm"))
        lead = ours - theirs
        return [name, _interval(ours), _interval(theirs), _interval(lead, "+.4f"), _verdict(lead)]

    def filling(table: str, rate: float, rivals: list[str], wanted: float) -> list[str]:
        ours = scores(table, "default", rate, "rmse")
        best = min(rivals, key=lambda rival: scores(table, rival, rate, "rmse").mean())
        theirs = scores(table, best, rate, "rmse")
        below = 1 - ours / theirs
        rival = f"{_interval(theirs, '.4f')} ({IMPUTERS[best]})"
        shown = [_interval(ours, ".4f"), rival, _interval(below, ".1%"), _verdict(below - wanted)]
        return [f"{rate:.0%}", *shown]

    versus = ["Default preset", "LightGBM", "Difference", "Goal"]
    errors = ["Removed", "Default preset", "Best imputer", "Lower by", "Goal"]
    return [
        Table(
            "Airline, paper's protocol: macro-F1 at or above LightGBM",
            ["Removed", *versus],
            [classifying(f"{rate:.0%}", "airline", rate, "f1") for rate in RATES],
        ),
        Table(
            "Airline, paper's protocol: RMSE 10% below the best of the four imputers",
            errors,
            [filling("airline", rate, list(IMPUTERS), 0.1) for rate in RATES],
        ),
        Table(
            "Airline, true forecast: at or above LightGBM",
            ["Metric", *versus],
            [
                classifying("Macro-F1", "airline-forecast", 0.0, "f1"),
                classifying("AUC of *lost*", "airline-forecast", 0.0, "auc"),
            ],
        ),
        Table(
            "Cell2Cell: AUC at or above LightGBM",
            ["Removed", *versus],
            [classifying(f"{rate:.0%}", "cell2cell", rate, "auc") for rate in (0.0, 0.3, 0.6)],
        ),
        Table(
            "Cell2Cell: RMSE below MICE",
            errors,
            [filling("cell2cell", rate, ["mice"], 0.0) for rate in (0.3, 0.6)],
        ),
    ]


def paper(scores: Scores) -> list[Table]:
    def sweep(title: str, rates: list[float], lines: dict[str, tuple[str, str]]) -> Table:
        rows = [
            [name, *(_interval(scores("airline", method, rate, metric)) for rate in rates)]
            for name, (method, metric) in lines.items()
        ]
        return Table(title, ["Removed", *(f"{rate:.0%}" for rate in rates)], rows)

    def chosen(rate: float) -> str:
        checked, tested = (
            np.array([scores("airline", f"paper-{weight}", rate, metric) for weight in LAMBDAS])
            for metric in ("validation_f1", "f1")
        )
        return _interval(np.choose(checked.argmax(axis=0), tested))

    classifiers = {"MLT-DAE": (PAPER, "f1"), "MLT-DAE, no SMOTE": ("paper-no-smote", "f1")}
    for imputer, name in IMPUTERS.items():
        classifiers[f"{name} + SVM"] = (f"{imputer}-svm", "f1_smote")
        classifiers[f"{name} + SVM, no SMOTE"] = (f"{imputer}-svm", "f1")
    fillers = {"MLT-DAE": (PAPER, "rmse")} | {name: (m, "rmse") for m, name in IMPUTERS.items()}
    tasks = {
        "MLT-DAE": (PAPER, "f1"),
        "Autoencoder + SVM": ("autoencoder", "f1_svm"),
        "Autoencoder + logistic regression": ("autoencoder", "f1_logistic"),
    }
    weights = {f"λ = {weight}": (f"paper-{weight}", "f1") for weight in LAMBDAS}
    search = sweep("The λ search: macro-F1", SEARCHED_RATES, weights)
    search.rows.append(["λ chosen on validation", *map(chosen, SEARCHED_RATES)])
    return [
        sweep("Classifying: macro-F1", RATES, classifiers),
        sweep("Filling: RMSE", RATES, fillers),
        sweep("Two tasks against one: macro-F1", SEARCHED_RATES, tasks),
        search,
    ]


EXPERIMENTS = {"goals": goals, "paper": paper}
