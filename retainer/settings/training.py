"""Settings of `retainer train`."""

from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.section import Section

Preset: TypeAlias = Literal["default", "paper"]

EXAMPLE = """\
# [training]
# models = ["churn", "upgrade"]
# preset = "default"         # or "paper": both networks as published
# max_examples = 300000      # per model; more subscribers than fit are sampled
# segments = ["plan"]        # attributes by which the report splits lift
#
# [training.churn]
# rule = "silence"           # lost: a `left` date or 30 silent days. Or the paper's "ratio"
# at_risk_below = 0.5        # at risk: active days under this share of the subscriber's usual
"""


class ChurnLabel(Section):
    """Shares compare the active days of the next 30 with what is usual for that subscriber."""

    rule: Literal["silence", "ratio"] = "silence"
    at_risk_below: float = Field(0.5, gt=0, le=1)
    lost_below: float = Field(0.5, gt=0, le=1)  # of the ratio rule alone

    @model_validator(mode="before")
    @classmethod
    def _default_to_the_papers_shares(cls, given: object) -> object:
        is_ratio = isinstance(given, dict) and given.get("rule") == "ratio"
        return {"at_risk_below": 0.9} | given if is_ratio else given  # type: ignore[operator]

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.rule == "ratio" and self.lost_below >= self.at_risk_below:
            raise ValueError("lost_below must be less than at_risk_below")
        return self


class TrainingSettings(Section):
    models: list[ModelName] = Field(list(MODELS), min_length=1)
    preset: Preset = "default"
    churn: ChurnLabel = ChurnLabel()
    max_examples: int = Field(300_000, ge=1000)  # per model, at about 1.5 KB each
    max_epochs: int | None = Field(None, ge=1)  # without it, training stops by itself
    segments: list[str] | None = None  # without it, every category or flag with few values
