"""What Retainer predicts. All that differs between the predictions is looked up here."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from retainer.schemas.days import HORIZON_DAYS, LONG_SILENT_DAYS

LabelName: TypeAlias = Literal["loss", "replacement"]  # see features/labels.py
NetworkName: TypeAlias = Literal["MLT-DAE", "MRPM"]  # see training/models.py


@dataclass(frozen=True)
class PredictionSpec:
    label: LabelName
    classes: int  # that the label has; the probability is of class 1
    wait_days: int  # until every label is known, if no day is unknown
    evidence: Literal["usage", "handsets"]  # the records that show the outcome
    network: NetworkName
    baselines: dict[str, str]  # a title, and the input to rank by
    is_welcome: bool  # an offer should make it likelier, and rising use speaks for it
    title: str
    action: str  # "Likely to ..."
    outcome: str  # "4 of 40 ..."
    decidable: str  # what an example needs: "No subscriber has ..."


_IDLE = {"Days since last use": "any.idle_days"}

# Profiles hold scores by position: only ever append.
PREDICTIONS: dict[str, PredictionSpec] = {
    "churn": PredictionSpec(
        label="loss",
        classes=3,
        # A silence that starts on the horizon's last day takes this long to be confirmed.
        wait_days=HORIZON_DAYS + LONG_SILENT_DAYS,
        evidence="usage",
        network="MLT-DAE",
        baselines=_IDLE,
        is_welcome=False,
        title="Churn",
        action=f"leave within {HORIZON_DAYS} days",
        outcome="were lost",
        decidable="a known outcome",
    ),
    "upgrade": PredictionSpec(
        label="replacement",
        classes=2,
        wait_days=HORIZON_DAYS,
        evidence="handsets",
        network="MRPM",
        baselines=_IDLE | {"Age of the handset": "handset.age_days"},
        is_welcome=True,
        title="Upgrade",
        action=f"replace their handset within {HORIZON_DAYS} days",
        outcome="replaced their handset",
        decidable="a known handset",
    ),
}
