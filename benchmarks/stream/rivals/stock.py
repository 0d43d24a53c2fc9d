"""Scores through a stock Keras export of the same weights, and raises alerts with a cooldown."""

import asyncio
import json

import grpc
import msgspec
import numpy as np

from retainer.alerts.policy import alert_id
from retainer.features.builder import features_from
from retainer.features.inputs import model_inputs
from retainer.profiles.rule_state import RuleState
from retainer.schemas.contract import MODELS, Description
from retainer.schemas.days import to_date
from retainer.serving import wire
from retainer.store.connection import Connection
from retainer.store.state import read_state

from . import windows
from .packed import FEEDS

SIDECAR = "encoding.json"  # what a stock export leaves to its client


def read_calendar(settings):
    async def read():
        async with Connection(settings.redis) as redis:
            return list((await read_state(redis)).calendar(FEEDS.values()).values())

    return asyncio.run(read())


class StockScorer:
    def __init__(self, settings):
        self._settings, self._calendar = settings, read_calendar(settings)
        self._predict = grpc.insecure_channel(settings.serving.address).unary_unary(
            wire.PREDICT_METHOD,
            request_serializer=wire.PredictRequest.SerializeToString,
            response_deserializer=wire.PredictResponse.FromString,
        )
        root = settings.serving.models
        self._fits = {model: json.loads((root / model / SIDECAR).read_text()) for model in MODELS}
        for fit in self._fits.values():
            fit["description"] = msgspec.convert(fit["description"], Description)

    def submit(self, profiles):
        """Returns at once, so that the next batch is prepared while this one is scored."""
        traits = profiles.traits(self._settings.attributes)
        usage = windows.summarise(profiles, self._calendar, traits.joined)
        features = features_from(
            usage, dict.fromkeys(FEEDS.values()), traits, self._settings.attributes
        )
        return profiles, features, {model: self._call(model, features) for model in MODELS}

    def collect(self, submitted):
        """Messages for the scores topic and for the alerts topic. Notes alerts in the profiles."""
        profiles, features, calls = submitted
        outputs = {model: self._calibrated(model, call.result()) for model, call in calls.items()}
        days = [to_date(day) for day in features.as_of.tolist()]
        churn, upgrade = (
            [{"probability": p, "percentile": q} for p, q in zip(*outputs[m].tolist(), strict=True)]
            for m in MODELS
        )
        scores = [
            (
                name,
                msgspec.json.encode(
                    {"subscriber_id": name, "as_of": day, "churn": c, "upgrade": u}
                ),
            )
            for name, day, c, u in zip(profiles.ids, days, churn, upgrade, strict=True)
        ]
        alerts = []
        for title, rule in self._settings.rules.items():
            probability, percentile = outputs[rule.model]
            for row in np.flatnonzero(features.active & (percentile >= 100 - rule.top_percent)):
                name, day = profiles.ids[row], int(features.as_of[row])
                state = profiles.details[row].alerts.setdefault(title, RuleState())
                if day - state.fired_on >= rule.cooldown_days:
                    state.fired_on = day
                    alert = {
                        "alert_id": alert_id(name, title, day),
                        "subscriber_id": name,
                        "rule": title,
                    }
                    alerts.append(
                        (
                            name,
                            msgspec.json.encode(alert | {"probability": float(probability[row])}),
                        )
                    )
        return scores, alerts

    def _call(self, model, features):
        fit, request = self._fits[model], wire.PredictRequest(model_spec={"name": model})
        for name, tensor in model_inputs(features, fit["description"]).items():
            if columns := fit["codes"].get(name):
                codes = [
                    [known.get(text, 1) for text in tensor[..., column].ravel().tolist()]
                    for column, known in enumerate(columns)
                ]
                tensor = np.array(codes, np.int32).T.reshape(tensor.shape)
            wire.write_tensor(request.inputs.add(key=name).value, tensor)
        return self._predict.future(request)

    def _calibrated(self, model, reply):
        fit, logits = self._fits[model], wire.read_tensor(reply.outputs[0].value)
        odds = np.stack(
            [
                fit["slope"] * logits + fit["intercept"],
                np.interp(logits, fit["knots"], fit["ranks"]),
            ]
        )
        return ([[1], [100]] / (1 + np.exp(-odds))).round(7)
