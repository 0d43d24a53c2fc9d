"""What validation says of a fitted model: the facts behind its report and its description."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.stats import rankdata

from retainer.features.drift import reference_of
from retainer.features.idle_ranks import count_by_idle_days
from retainer.schemas.contract import Description
from retainer.schemas.days import to_date
from retainer.schemas.predictions import PREDICTIONS
from retainer.training.baselines import LIGHTGBM, LIGHTGBM_SETTINGS, Trees, rule_scores
from retainer.training.evaluation import Flags, Scores, giveaways, lift, ranking_metrics
from retainer.training.splits import Split

FEW_POSITIVES = 100  # below this, average precision is uncertain by a fifth or more
SEGMENT_VALUES = 8


class Segment(NamedTuple):
    attribute: str
    value: str
    subscribers: int
    positives: int
    mean_probability: float
    lifts: dict[str, float]  # in the segment's own top 10%, by method; empty without positives


class Part(NamedTuple):
    name: str
    days: list[int]
    examples: int
    positives: int


@dataclass
class Findings:
    description: Description
    parts: list[Part]
    positive: Flags  # on the validation day, as are the scores
    scores: dict[str, Scores]  # by method; the network and LightGBM give probabilities
    metrics: dict[str, dict[str, float]]
    segments: list[Segment]
    missing: dict[str, float]  # share of the training examples, for inputs that have gaps
    unused: list[str]
    warnings: list[str]


def examine(
    description: Description,
    split: Split,
    probability: NDArray[np.float64],
    segments: list[str] | None,
    seed: int,
) -> Findings:
    """`probability` is the network's on the validation day."""
    later, network = split.validation, PREDICTIONS[description.model].network
    trees = Trees(split, LIGHTGBM_SETTINGS, seed).probability(later)
    scores: dict[str, Scores] = {network: probability, LIGHTGBM: trees, **rule_scores(later)}
    metrics = {method: ranking_metrics(later.positive, x) for method, x in scores.items()}
    used = [column.name for column in description.numbers + description.categories]
    columns, offered = later.columns, later.offered.numbers + later.offered.categories
    percentile = 100 * (rankdata(probability) - 0.5) / len(probability)
    described = replace(
        description,
        metrics=_headline(metrics[network], metrics[LIGHTGBM], later.positive, probability),
        references={name: reference_of(columns[name]) for name in used}
        | {"probability": reference_of(probability)},
        idle_ranks=count_by_idle_days(percentile, columns["any.idle_days"]),
        trained_through=to_date(later.days[0] + PREDICTIONS[description.model].wait_days),
    )
    if segments is None:
        discrete = (column.name for column in offered if column.kind in ("category", "flag"))
        segments = [name for name in discrete if 1 < len(_groups(columns[name])) <= SEGMENT_VALUES]
    gaps = {name: float(_unknown(x).mean()) for name, x in split.fitting.columns.items()}
    return Findings(
        described,
        [
            Part(name, np.unique(part.days).tolist(), len(part), int(part.positive.sum()))
            for name, part in vars(split).items()
        ],
        later.positive,
        scores,
        metrics,
        [
            _segment(name, value, later.positive[rows], probability[rows], trees[rows], network)
            for name in segments
            for value, rows in _groups(columns[name]).items()
        ],
        {name: gaps[name] for name in used if gaps[name]},
        [c.name for c in offered if c.name not in used and c.kind != "derived"],
        _warnings(split, metrics[network]["auc"]),
    )


def _headline(
    network: dict[str, float], trees: dict[str, float], positive: Flags, probability: Scores
) -> dict[str, float]:
    return network | {
        "brier": float(np.mean((probability - positive) ** 2)),
        "base_rate": float(positive.mean()),
        "validated_on": float(len(positive)),
        "lightgbm_auc": trees["auc"],
        "lightgbm_average_precision": trees["average_precision"],
    }


def _warnings(split: Split, auc: float) -> list[str]:
    warnings = [
        f"{name} alone nearly gives the label away (AUC {alone:.3f}). Check that its values "
        "were known on the day they are dated, and were not filled in afterwards."
        for name, alone in giveaways(split.fitting, split.validation).items()
    ]
    if (hits := split.validation.positive.sum()) < FEW_POSITIVES:
        warnings.append(
            f"The validation day has only {hits} positive examples, so the figures and the "
            "calibration are rough."
        )
    if auc <= 0.5:
        warnings.append(f"The model ranks no better than chance (AUC {auc:.3f}).")
    return warnings


def _unknown(values: NDArray[Any]) -> Flags:
    return np.asarray(values == "" if values.dtype == object else np.isnan(values))


def _groups(values: NDArray[Any]) -> dict[str, Flags]:
    """The rows of each of the commonest values, with unknown as one of them."""
    if values.dtype != object:
        values = np.where(np.isnan(values), "", np.where(values > 0, "yes", "no")).astype(object)
    common = sorted(reference_of(values, SEGMENT_VALUES + 1).categories)
    groups = {value: values == value for value in [*common, ""]}
    return {value: rows for value, rows in groups.items() if rows.any()}


def _segment(
    name: str, value: str, positive: Flags, probability: Scores, trees: Scores, network: str
) -> Segment:
    methods = {network: probability, LIGHTGBM: trees} if positive.any() else {}
    lifts = {method: float(lift(positive, x, np.array([0.1]))[0]) for method, x in methods.items()}
    mean = float(probability.mean())
    return Segment(name, value, len(positive), int(positive.sum()), mean, lifts)
