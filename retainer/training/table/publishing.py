"""Serves a table model as `churn`, so that `subscribers` events are scored by their attributes."""

import keyword

from msgspec.structs import replace

from retainer.features.drift import reference_of
from retainer.schemas.errors import RetainerError
from retainer.schemas.values import plain_name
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
    lines, taken = ["[attributes]\n"], set[str]()
    for column in layout.columns:
        name = attribute_name(column.name)
        if why := _why_no_attribute(name, column.kind):
            raise TableError(f"Cannot publish the column {column.name}: {why}.")
        if name in taken:
            raise TableError(
                f"Cannot publish the column {column.name}: another is also {name} as an "
                "attribute. Rename or --ignore one."
            )
        taken.add(name)
        lines.append(f'"{name}" = "{column.kind}"\n')
    return "".join(lines)


def attribute_name(column: str) -> str:
    """`Monthly Charges` is `monthly_charges`, which files and messages take for the same name."""
    if column.isidentifier() and not column.startswith("_") and not keyword.iskeyword(column):
        return column
    spaced = "".join(c if c != "_" and f"a{c}".isidentifier() else " " for c in column.lower())
    name = "_".join(spaced.split())
    if keyword.iskeyword(name):
        return f"{name}_"
    return name if name.isidentifier() else f"column_{name}"


def mapping_notes(layout: Layout) -> list[str]:
    """For the names that had to change by more than case and punctuation."""
    names = {column.name: attribute_name(column.name) for column in layout.columns}
    return [
        f"{own} is the attribute {name}. Map it with `columns`, or send it under that name."
        for own, name in names.items()
        if plain_name(own) != plain_name(name)
    ]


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
    layout = Layout(
        *(
            [replace(column, name=attribute_name(column.name)) for column in own]
            for own in (plan.layout.numbers, plan.layout.categories)
        )
    )
    references = {
        column.name: reference_of(cells)
        for column, cells in zip(layout.columns, columns, strict=True)
    }
    description = replace(
        describe(layout),
        metrics=fit.metrics,
        references=references | {"probability": reference_of(calibration.probability(odds))},
        preset=preset,
    )
    return repository.publish(
        "churn", lambda folder: export(folder, fit.model.network, description, calibration, sample)
    )
