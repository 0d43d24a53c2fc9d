"""Asks a served model why it scored some subscribers as it did."""

from dataclasses import dataclass

from retainer.alerts.facts import Explained
from retainer.alerts.reasons import missing_inputs, reasons
from retainer.features.builder import Features
from retainer.features.inputs import model_inputs
from retainer.profiles.batch import Profiles
from retainer.schemas.contract import EXPLAIN, Predictor, ServedVersion


@dataclass
class Explanation:
    reasons: list[str]
    missing_inputs: list[str]
    imputed: dict[str, float]  # MLT-DAE's estimates of the missing numbers; dates as days until


async def explain(
    predictor: Predictor,
    served: ServedVersion,
    profiles: Profiles,
    features: Features,
    rows: list[int],
) -> list[Explanation]:
    if not rows:
        return []
    description = served.description
    inputs = {name: tensor[rows] for name, tensor in model_inputs(features, description).items()}
    outputs = await predictor.call(description.model, served.version, EXPLAIN, inputs)
    names = [column.name for column in description.numbers]
    explained, explanations = Explained(profiles, features.calendar, rows), []
    for index, missing in enumerate(missing_inputs(description, inputs)):
        row, effects = rows[index], outputs["effects"][index]
        filled = outputs["filled"][index].tolist() if "filled" in outputs else []
        imputed = {name: x for name, x in zip(names, filled, strict=False) if name in missing}
        phrases = reasons(description, effects, features, row, explained)
        explanations.append(Explanation(phrases, missing, imputed))
    return explanations
