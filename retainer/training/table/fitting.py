"""From a table and its labels to a calibrated model, and what held-out rows say of it."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from retainer.features.labels import POSITIVE
from retainer.files.limits import MAX_TABLE_CELLS
from retainer.schemas.contract import FEATURE_VERSION, Description, ModelInput, Tensors
from retainer.training.calibration import calibrate
from retainer.training.evaluation import giveaways, ranking_metrics
from retainer.training.examples import Examples
from retainer.training.mlt_dae import fit_mlt_dae
from retainer.training.mlt_dae.presets import PRESETS
from retainer.training.network import take_rows
from retainer.training.table.layout import Layout, TableError, infer_layout
from retainer.training.table.model import Header, TableModel, log_odds

HELD_OUT_SHARE = 0.15
LEAST_ROWS = 50
LEAST_PER_CLASS = 5
MAX_CLASSES = 50
MAX_COLUMNS = 2000
_GIVEAWAY_ROWS = 20_000  # enough to find a column that tells the label
_FEW_HELD_OUT = 30


@dataclass
class Plan:
    """A table that has passed every check, so that nothing is refused after the long part."""

    names: list[str]
    layout: Layout
    inputs: Tensors
    classes: list[Any]
    labels: NDArray[np.intp]  # positions in `classes`
    positive: int
    held_out: NDArray[np.bool_]
    warnings: list[str]


@dataclass
class Fit:
    model: TableModel
    metrics: dict[str, float]  # on the held-out rows; all but macro_f1 are of the positive class


def plan_fit(
    frame: pl.DataFrame,
    labels: NDArray[Any],
    *,
    positive: Any = None,
    categories: Collection[str] = (),
    groups: NDArray[Any] | None = None,
    seed: int = 0,
) -> Plan:
    """Rows of one group stay on one side of the split. `positive` is by default the rarest."""
    _check_size(frame)
    found, codes = np.unique(labels, return_inverse=True)
    classes = found.tolist()
    owners = np.arange(len(codes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    _check_classes(classes, codes, owners)
    if positive is not None and positive not in classes:
        raise TableError(f"The label has no class {positive!r}. It has: {_listed(classes)}.")
    at = int(np.bincount(codes).argmin()) if positive is None else classes.index(positive)
    layout, notes = infer_layout(frame, categories)
    held_out = _hold_out(codes, owners, np.random.default_rng(seed))
    plan = Plan(frame.columns, layout, layout.tensors(frame), classes, codes, at, held_out, notes)
    plan.warnings += _label_warnings(plan)
    return plan


def fit_table(plan: Plan, preset: Any = "default", **run: Any) -> Fit:
    """`run` is the seed, `max_epochs` and `on_epoch` of `fit_mlt_dae`."""
    if isinstance(preset, str) and preset not in PRESETS:
        raise TableError(f"There is no preset {preset!r}. There are: {_listed(list(PRESETS))}.")
    held_out, truth = take_rows(plan.inputs, plan.held_out), plan.labels[plan.held_out]
    core = fit_mlt_dae(
        take_rows(plan.inputs, ~plan.held_out),
        plan.labels[~plan.held_out],
        held_out,
        truth,
        classes=len(plan.classes),
        positive=plan.positive,
        preset=preset,
        refine_fills=True,
        **run,
    ).core
    header = Header(
        plan.names, plan.layout, plan.classes, plan.positive, [], core.columns, core.shape
    )
    model = TableModel(header, core)
    logits = model.outputs(held_out)["class_logits"]
    fits = [calibrate(odds, truth == at) for at, odds in enumerate(log_odds(logits).T)]
    header.calibration = [(fit.slope, fit.intercept) for fit in fits]
    probabilities = model.calibrated(logits)
    hits, probability = truth == plan.positive, probabilities[:, plan.positive]
    metrics = ranking_metrics(hits, probability) | {
        "macro_f1": float(f1_score(truth, probabilities.argmax(axis=1), average="macro")),
        "brier": float(np.mean((probability - hits) ** 2)),
        "base_rate": float(hits.mean()),
        "validated_on": float(len(hits)),
    }
    return Fit(model, metrics)


def describe(layout: Layout) -> Description:
    numbers, categories = (
        [ModelInput(column.name, column.kind, column.name) for column in columns]
        for columns in (layout.numbers, layout.categories)
    )
    groups = [column.name for column in layout.columns]
    return Description("churn", FEATURE_VERSION, numbers, categories, groups)


def _listed(classes: list[Any]) -> str:
    return ", ".join(map(repr, classes))


def _check_size(frame: pl.DataFrame) -> None:
    rows, columns = frame.shape
    if not columns:
        raise TableError("There is no column to learn from.")
    if rows < LEAST_ROWS:
        raise TableError(f"Training needs {LEAST_ROWS} rows with a label, and there are {rows}.")
    if columns > MAX_COLUMNS or rows * columns > MAX_TABLE_CELLS:
        raise TableError(
            f"The table has {rows:,} rows of {columns:,} columns. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_TABLE_CELLS:,} cells."
        )


def _check_classes(classes: list[Any], labels: NDArray[np.intp], owners: NDArray[np.intp]) -> None:
    if len(classes) < 2:
        raise TableError(f"The label has one class, {classes[0]!r}. Training needs two or more.")
    if len(classes) > MAX_CLASSES:
        raise TableError(
            f"The label has {len(classes):,} different values, and the limit is {MAX_CLASSES}. "
            "It must be a class, not an amount or an id."
        )
    for at, name in enumerate(classes):
        if (count := len(np.unique(owners[labels == at]))) < LEAST_PER_CLASS:
            raise TableError(
                f"Each class needs {LEAST_PER_CLASS} rows (of different ids), and {name!r} has "
                f"{count}. Merge it with another class, or leave its rows out."
            )


def _hold_out(
    labels: NDArray[np.intp], owners: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Whole owners, drawn for the rarest class first, until each class has its share."""
    held = np.zeros(owners.max() + 1, bool)
    for label in np.argsort(np.bincount(labels), kind="stable"):
        members = np.unique(owners[labels == label])
        wanted = math.ceil(HELD_OUT_SHARE * len(members)) - held[members].sum()
        held[rng.permutation(members[~held[members]])[: max(wanted, 0)]] = True
    return np.asarray(held[owners])


def _label_warnings(plan: Plan) -> list[str]:
    counts = np.bincount(plan.labels[plan.held_out])
    found: dict[str, tuple[float, Any]] = {}
    for at in np.flatnonzero(counts >= LEAST_PER_CLASS).tolist():  # fewer could match by chance
        sides = (_examples(plan, side, at) for side in (~plan.held_out, plan.held_out))
        for name, auc in giveaways(*sides).items():
            found.setdefault(name, (auc, plan.classes[at]))
    warnings = [
        f"{name} alone nearly gives the label away (AUC {auc:.3f} for {label!r}). "
        "Leave it out unless it is known before the label is."
        for name, (auc, label) in found.items()
    ]
    if counts.min() < _FEW_HELD_OUT:
        warnings.append(
            f"Only {counts.min()} rows of {plan.classes[counts.argmin()]!r} are held out, so the "
            "figures and the calibration are rough."
        )
    return warnings


def _examples(plan: Plan, side: NDArray[np.bool_], label: int) -> Examples:
    """Some rows of one side, with one class against the rest."""
    kinds = (np.flatnonzero(side & ((plan.labels == label) == kind)) for kind in (True, False))
    rows = np.concatenate([kind[:: len(kind) // _GIVEAWAY_ROWS + 1] for kind in kinds])
    labels = np.where(plan.labels[rows] == label, POSITIVE, POSITIVE + 1).astype(np.int8)
    ids, days = rows.astype(object), np.zeros(len(rows), np.int32)
    return Examples(describe(plan.layout), take_rows(plan.inputs, rows), ids, days, labels)
