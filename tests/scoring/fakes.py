"""A predictor whose probability is the attribute `risk`, so that a test can set any score."""

import numpy as np

from retainer.schemas.contract import (
    EXPLAIN,
    FEATURE_VERSION,
    LIVE_LABEL,
    MODELS,
    Description,
    ModelInput,
    ServedVersion,
)

INPUTS = [ModelInput("risk", "number", "risk"), ModelInput("any.idle_days", "derived", "silence")]


class RiskPredictor:
    def __init__(self, models=MODELS, inputs=INPUTS, **described):
        self.version, self.models, self.inputs, self.described = 1, models, inputs, described

    async def resolve(self, model, label):
        if label != LIVE_LABEL or model not in self.models:
            return None
        description = Description(
            model, FEATURE_VERSION, self.inputs, [], ["risk"], **self.described
        )
        return ServedVersion(self.version, description)

    async def call(self, model, version, signature, inputs):
        risk = np.nan_to_num(inputs["numbers"][:, 0])
        if signature == EXPLAIN:
            return {"effects": risk[:, None]}
        return {"probability": risk, "percentile": risk * 100}
