"""Serves a table model as `churn`, so that `subscribers` events are scored by their attributes."""

from msgspec.structs import replace

from retainer.features.drift import reference_of
from retainer.schemas.errors import RetainerError
from retainer.serving.repository import ModelRepository
from retainer.settings.load import parse_settings
from retainer.training.calibration import calibrate
from retainer.training.export import export
from retainer.training.network import take_rows
from retainer.training.table.fitting import Fit, Plan, describe
from retainer.training.table.layout import Layout, TableError
from retainer.training.table.model import log_odds


def attributes_toml(layout: Layout) -> str:
    """The section that declares the columns. Raises if events could not carry one of them."""
    for column in layout.columns:
        if why := _why_no_attribute(column.name, column.kind):
            raise TableError(f"Cannot publish the column {column.name}: {why}.")
    lines = [f'"{column.name}" = "{column.kind}"\n' for column in layout.columns]
    return "".join(["[attributes]\n", *lines])


def _why_no_attribute(name: str, kind: str) -> str | None:
    if kind == "date":  # the worker would count the days from today, and the table does not
        return "it holds dates. Turn them into a number of days, or --ignore it"
    try:
        parse_settings({"attributes": {name: kind}})
    except RetainerError as error:
        return f"{error}. Rename or --ignore it"
    return None


def publish(plan: Plan, fit: Fit, preset: str, repository: ModelRepository) -> int:
    sample, hits = (
        take_rows(plan.inputs, plan.held_out),
        plan.labels[plan.held_out] == plan.positive,
    )
    odds = log_odds(fit.model.outputs(sample)["class_logits"])[:, plan.positive]
    calibration = calibrate(odds, hits)  # the model's own, now with its percentiles
    columns = [cells for tensor in sample.values() for cells in tensor.T]
    references = {
        column.name: reference_of(cells)
        for column, cells in zip(plan.layout.columns, columns, strict=True)
    }
    description = replace(
        describe(plan.layout),
        metrics=fit.metrics,
        references=references | {"probability": reference_of(calibration.probability(odds))},
        preset=preset,
    )
    return repository.publish(
        "churn", lambda folder: export(folder, fit.model.network, description, calibration, sample)
    )
