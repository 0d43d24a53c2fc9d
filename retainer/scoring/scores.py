"""Keeps scores in profiles, and reads them out as messages."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.batch import Profiles
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import NO_DAY, to_date
from retainer.schemas.outputs import ModelScore, Score
from retainer.settings.rules import RISE_DAYS

_DECIMALS = 7  # all that float32 holds; more would only lengthen the JSON
_to_date = cache(to_date)


class Prediction(NamedTuple):
    version: int
    probability: NDArray[np.float32]
    percentile: NDArray[np.float32]

    def is_usable(self) -> NDArray[np.bool_]:
        return (self.probability >= 0) & (self.probability <= 1) & np.isfinite(self.percentile)

    def spread(self, rows: NDArray[np.bool_]) -> "Prediction":
        """Back among all the rows that these were chosen from. The others are NaN."""
        probability, percentile = np.full((2, len(rows)), np.nan, np.float32)
        probability[rows], percentile[rows] = self.probability, self.percentile
        return Prediction(self.version, probability, percentile)


def record_scores(
    profiles: Profiles,
    rows: NDArray[np.bool_],
    as_of: NDArray[np.int32],
    predictions: Mapping[ModelName, Prediction],
    now_ms: int,
) -> None:
    fixed = profiles.fixed
    _advance_trail(profiles, np.where(rows, as_of - fixed["as_of"], 0))
    fixed["as_of"][rows] = as_of[rows]
    fixed["scored_at_ms"][rows] = np.maximum(fixed["scored_at_ms"][rows] + 1, now_ms)
    for model in MODELS:
        found = predictions.get(model)
        version = found.version if found else 0
        scores = profiles.scores_of(model)
        # A rise across versions would be the model's, not the subscriber's.
        scores["trail"][rows & (scores["version"] != version)] = np.nan
        scores["version"][rows] = version
        scores["probability"][rows] = found.probability[rows] if found else np.nan
        scores["percentile"][rows] = found.percentile[rows] if found else np.nan


def rise(profiles: Profiles, model: ModelName) -> NDArray[np.float32]:
    """How far the probability stands above its lowest of the last days."""
    scores = profiles.scores_of(model)
    lowest = np.fmin.reduce(scores["trail"].astype(np.float32), axis=1)
    above: NDArray[np.float32] = scores["probability"] - lowest
    return above


def score_messages(
    profiles: Profiles, shadow: Mapping[ModelName, Prediction] | None = None
) -> list[Score | None]:
    """By row. None for a profile that has no score."""
    fixed = profiles.fixed
    by_model = (
        _model_scores(own["version"], own["probability"], own["percentile"])
        for own in profiles.scores.T
    )
    dates = (day != NO_DAY and _to_date(day) for day in fixed["as_of"].tolist())
    columns = (dates, fixed["scored_at_ms"].tolist(), (fixed["active"] == 1).tolist())
    messages = map(Score, profiles.ids, *columns, *by_model)
    scores = [score if score.as_of else None for score in messages]
    for model, (version, *outputs) in (shadow or {}).items():
        versions = np.where(Prediction(version, *outputs).is_usable(), version, 0)
        for score, candidate in zip(scores, _model_scores(versions, *outputs), strict=True):
            if score and candidate:
                score.shadow = (score.shadow or {}) | {model: candidate}
    return scores


def _model_scores(
    versions: NDArray[np.int64], probability: NDArray[np.float32], percentile: NDArray[np.float32]
) -> list[ModelScore | None]:
    probabilities = probability.astype(float).round(_DECIMALS).tolist()
    percentiles = percentile.astype(float).round(_DECIMALS - 3).tolist()
    return [
        ModelScore(*fields) if fields[2] else None
        for fields in zip(probabilities, percentiles, versions.tolist(), strict=True)
    ]


def _advance_trail(profiles: Profiles, days: NDArray[np.int32]) -> None:
    trail, probability = profiles.scores["trail"], profiles.scores["probability"]
    for step in np.unique(np.minimum(days[days > 0], RISE_DAYS + 1)).tolist():
        rows = np.minimum(days, RISE_DAYS + 1) == step
        skipped = np.full((rows.sum(), len(MODELS), step - 1), np.nan, np.float16)
        moved = np.concatenate([skipped, probability[rows, :, None], trail[rows]], axis=2)
        trail[rows] = moved[:, :, :RISE_DAYS]
