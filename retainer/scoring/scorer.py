"""Scores profiles, decides their alerts and explains them."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from retainer.alerts.quotas import Ledger
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, last_closed
from retainer.profiles.features import Features, build_features
from retainer.profiles.inputs import model_inputs
from retainer.schemas.contract import PREDICT, RESUME, ModelName, Predictor, ServedVersion
from retainer.schemas.days import NO_DAY
from retainer.schemas.errors import UnavailableError
from retainer.schemas.settings import Settings
from retainer.schemas.vocabulary import encode_text
from retainer.scoring.deciding import Raised, decide
from retainer.scoring.explaining import explain
from retainer.scoring.scores import Prediction, record_scores
from retainer.scoring.summaries import Summaries
from retainer.scoring.versions import Versions, resolve_versions


@dataclass
class Assessment:
    scored: NDArray[np.bool_]  # false where a model's answer was no probability
    features: Features
    raised: list[Raised] = field(default_factory=list)
    shadow: dict[ModelName, Prediction] = field(default_factory=dict)
    shadow_dropped: list[ModelName] = field(default_factory=list)  # the server gave no answer


class Scorer:
    def __init__(self, predictor: Predictor, ledger: Ledger, settings: Settings) -> None:
        self._predictor = predictor
        self._ledger = ledger
        self._settings = settings
        self.versions = Versions()

    async def refresh_versions(self) -> None:
        attributes = self._settings.attributes
        self.versions = await resolve_versions(self._predictor, attributes, self.versions)

    async def assess(
        self, profiles: Profiles, calendar: Calendar, now: datetime, *, alerting: bool = True
    ) -> Assessment:
        """Writes scores and alert state into `profiles`. `now` is in the operator's zone."""
        versions = self.versions  # one version per model for the whole batch
        reads_usage = any(served.description.reads_usage for served in versions.live.values())
        features = build_features(profiles, calendar, self._settings.attributes)
        if not reads_usage:  # then a feed that has stopped makes no score older
            features.as_of = features.known_through = np.maximum(
                features.as_of, profiles.last_heard()
            )
        live, shadow = await asyncio.gather(
            self._predict_all(versions.live, features, keeper=profiles),
            self._predict_shadow(versions, features),
        )
        scored = np.logical_and.reduce([prediction.is_usable() for prediction in live.values()])
        record_scores(profiles, scored, features.as_of, live, int(now.timestamp() * 1000))
        profiles.fixed["active"], profiles.fixed["table_only"] = features.active, not reads_usage
        profiles.fixed["basis"] = np.where(scored, versions.basis(calendar), 0)

        dropped = [model for model in versions.shadow if model not in shadow]
        assessment = Assessment(scored, features, shadow=shadow, shadow_dropped=dropped)
        # Until a first day has closed, no silence is known, and usage looks unlike any in training.
        blind = reads_usage and last_closed(calendar) == NO_DAY
        if alerting and not blind:
            assessment.raised = await decide(
                profiles, features, scored, versions, self._settings, self._ledger, now
            )
            await asyncio.gather(
                *(
                    self._add_reasons(served, profiles, assessment)
                    for served in versions.live.values()
                )
            )
        return assessment

    async def _predict_all(
        self, versions: dict[ModelName, ServedVersion], features: Features, keeper: Profiles | None
    ) -> dict[ModelName, Prediction]:
        calls = (self._predict(served, features, keeper) for served in versions.values())
        return dict(zip(versions, await asyncio.gather(*calls), strict=True))

    async def _predict(
        self, served: ServedVersion, features: Features, keeper: Profiles | None
    ) -> Prediction:
        """`keeper` holds the summaries of earlier calls, and gets this one's."""
        description, inputs = served.description, model_inputs(features, served.description)
        call = partial(self._predictor.call, description.model, served.version)
        if keeper and description.summary_width:
            summaries = Summaries(keeper, served, inputs)
            inputs = encode_text(inputs, description.vocabularies) | summaries.as_inputs()
            outputs = await call(RESUME, inputs)
            summaries.keep(outputs)
        elif description.vocabularies and not description.summary_width:
            outputs = await call(RESUME, encode_text(inputs, description.vocabularies))
        else:
            outputs = await call(PREDICT, inputs)
        return Prediction(served.version, outputs["probability"], outputs["percentile"])

    async def _predict_shadow(
        self, versions: Versions, features: Features
    ) -> dict[ModelName, Prediction]:
        try:
            return await self._predict_all(versions.shadow, features, keeper=None)
        except UnavailableError:
            return {}  # a candidate must never hold up the live models

    async def _add_reasons(
        self, served: ServedVersion, profiles: Profiles, assessment: Assessment
    ) -> None:
        model = served.description.model
        raised = [entry for entry in assessment.raised if entry.alert.model == model]
        rows = [row for row, _ in raised]
        explanations = await explain(self._predictor, served, profiles, assessment.features, rows)
        for (_, alert), explanation in zip(raised, explanations, strict=True):
            alert.reasons, alert.missing_inputs = explanation.reasons, explanation.missing_inputs
