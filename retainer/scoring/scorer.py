"""Takes profiles to the model server, and writes the scores back into them."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from retainer.features.builder import Features, build_features
from retainer.features.inputs import model_inputs
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, last_closed
from retainer.schemas.contract import PREDICT, RESUME, ModelName, Predictor, ServedVersion
from retainer.schemas.days import NO_DAY
from retainer.schemas.errors import UnavailableError
from retainer.schemas.vocabulary import encode_text
from retainer.scoring.embedding_cache import EmbeddingCache
from retainer.scoring.scores import Prediction, record_scores
from retainer.scoring.versions import Versions, resolve_versions
from retainer.settings.root import Settings


@dataclass
class Assessment:
    versions: Versions
    scored: NDArray[np.bool_]  # false where a model's answer was no probability
    features: Features
    shadow: dict[ModelName, Prediction]
    # Until a first day has closed, no silence is known, and usage looks unlike any in training.
    before_first_close: bool

    @property
    def shadow_dropped(self) -> list[ModelName]:
        """The shadow models for which the server gave no answer."""
        return [model for model in self.versions.shadow if model not in self.shadow]


class Scorer:
    def __init__(self, predictor: Predictor, settings: Settings) -> None:
        self._predictor = predictor
        self._settings = settings
        self.versions = Versions()
        self._attributes = dict(settings.attributes)
        if name := settings.alerts.value_attribute:  # rules need it as a column, as models may
            self._attributes[name] = self._attributes[name].model_copy(update={"model_input": True})

    async def refresh_versions(self) -> None:
        self.versions = await resolve_versions(self._predictor, self._settings, self.versions)

    async def assess(self, profiles: Profiles, calendar: Calendar, now: datetime) -> Assessment:
        """Writes the scores into `profiles`."""
        versions = self.versions  # one version per model for the whole batch
        reads_usage = any(served.description.reads_usage for served in versions.live.values())
        features = build_features(profiles, calendar, self._attributes)
        if not reads_usage:  # then a feed that has stopped makes no score older
            features.as_of = features.known_through = features.last_heard
        live, shadow = await asyncio.gather(
            self._predict_all(versions.live, features, keeper=profiles),
            self._predict_shadow(versions, features),
        )
        scored = np.logical_and.reduce([prediction.is_usable() for prediction in live.values()])
        record_scores(profiles, scored, features.as_of, live, int(now.timestamp() * 1000))
        profiles.fixed["active"], profiles.fixed["table_only"] = features.active, not reads_usage
        before_first_close = reads_usage and last_closed(calendar) == NO_DAY
        return Assessment(versions, scored, features, shadow, before_first_close)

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
            summaries = EmbeddingCache(keeper, served, inputs)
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
