"""What `retainer table train` and `retainer table predict` do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from retainer.files.report import report_lines
from retainer.files.spreadsheets import as_text
from retainer.files.tables import read_table
from retainer.schemas.attributes import category_key
from retainer.serving.repository import ModelRepository
from retainer.settings.root import Settings
from retainer.settings.training import Preset
from retainer.training.stopping import OnEpoch
from retainer.training.table import publishing
from retainer.training.table.files import column_called, find_columns, looks_like_dates, with_dates
from retainer.training.table.fitting import Fit, Plan, fit_table, plan_fit
from retainer.training.table.layout import TableError, keys, with_fills
from retainer.training.table.model import Header, TableModel, replacing

Say = Callable[[str], None]

TABLES_FOLDER = "tables"  # in the model repository
_FILLED_FORMATS = (".csv", ".parquet")


@dataclass(frozen=True)
class Roles:
    label: str
    id: str | None = None
    ignored: Sequence[str] = ()
    categories: Sequence[str] = ()
    churn_class: str | None = None  # if given, the model is also published as `churn`


def train(
    path: Path,
    roles: Roles,
    settings: Settings,
    *,
    model_path: Path | None = None,
    preset: Preset = "default",
    seed: int = 0,
    max_epochs: int | None = None,
    progress: Say = lambda _: None,
) -> list[str]:
    """Returns the lines that say what was made."""
    _check_target(model_path or _numbered(settings, 1), path, (".npz",))
    plan, id_column = _plan(path, roles, settings, seed, progress)
    attributes = None if roles.churn_class is None else publishing.attributes_toml(plan.layout)
    for warning in plan.warnings:
        progress(f"Warning: {warning}")

    fit = fit_table(plan, preset, seed=seed, max_epochs=max_epochs, on_epoch=_epochs(progress))
    fit.model.header.id_column = id_column
    model_path = model_path or _numbered(settings, 1)
    fit.model.save(model_path)
    lines = [_summary(plan, fit), f"Model: {model_path}"]
    if attributes:
        declarations = model_path.with_suffix(".attributes.toml")
        declarations.write_text(attributes, encoding="utf-8")
        repository = ModelRepository(settings.serving.models)
        version = publishing.publish(plan, fit, preset, repository)
        state = repository.standing("churn", version)
        lines += [f"churn version {version} ({state})", f"Add to retainer.toml: {declarations}"]
        lines += publishing.mapping_notes(plan.layout)
    return lines


def predict(
    path: Path,
    settings: Settings,
    *,
    model_path: Path | None = None,
    filled_path: Path | None = None,
    progress: Say = lambda _: None,
) -> pl.DataFrame:
    """Each row's id, or its line in the file, and the probability of each class."""
    if filled_path:
        _check_target(filled_path, path, _FILLED_FORMATS)
    model = TableModel.load(model_path or _newest(settings))
    header = model.header
    ids = [] if header.id_column is None else [header.id_column]
    texts = [column.name for column in header.layout.categories]
    table = read_table(path, settings, text_columns=ids + texts)
    own = find_columns(table, [column.name for column in header.layout.columns], path)
    dates = [own[column.name] for column in header.layout.numbers if column.kind == "date"]
    frame = with_dates(table, dates, path, settings)
    for line in report_lines(table.report):
        progress(line)
    frame = pl.DataFrame({name: frame[at] for name, at in own.items()})
    for warning in _new_words(frame, header):
        progress(f"Warning: {warning}")
    probabilities, fills = model.predict(frame)
    if filled_path:
        _write_filled(filled_path, table.frame, fills.rename(own))
    found = column_called(table, ids[0]) if ids else None
    names = [f"p_{name}" for name in header.classes]
    first = table.lines if found is None or found in names else table.frame[found]
    return pl.DataFrame([first, *pl.DataFrame(probabilities, names, orient="row")])


def _new_words(frame: pl.DataFrame, header: Header) -> Iterator[str]:
    """Such a column, as when `Yes` has become `Y`, tells the model nothing."""
    for column, words in zip(header.layout.categories, header.columns.words, strict=True):
        compared = keys(frame[column.name])
        given = (compared != "").sum()
        new = frame[column.name].filter(~compared.is_in(["", *words]))
        if words and len(new) > given / 2:
            known = [column.spellings.get(word, word) for word in words]
            yield (
                f"{column.name}: {len(new):,} of {given:,} values are new to the model, or were "
                f"rare in training, and all count as one. They are such as "
                f"{_some(new.unique(maintain_order=True))}; it knows {_some(known)}."
            )


def _some(words: Iterable[str]) -> str:
    return ", ".join(repr(word[:40]) for word in islice(words, 3))


def _plan(
    path: Path, roles: Roles, settings: Settings, seed: int, progress: Say
) -> tuple[Plan, str | None]:
    """And the name of the id column, as the file spells it."""
    apart = [roles.label, *([] if roles.id is None else [roles.id])]
    table = read_table(path, settings, text_columns={*apart, *roles.categories})
    own = find_columns(table, [*apart, *roles.ignored, *roles.categories], path)
    label, id_column = own[roles.label], None if roles.id is None else own[roles.id]
    if label == id_column:
        raise TableError(f"{label} cannot be both the label and the id.")
    unused = {own[name] for name in (*apart, *roles.ignored)}
    categories = {own[name] for name in roles.categories}
    dates = [c.name for c in table.frame.drop(unused | categories) if looks_like_dates(c)]
    frame = with_dates(table, dates, path, settings)
    if len(unlabelled := table.lines.filter(frame[label].is_null())):
        table.report.notes.append(
            f"{len(unlabelled):,} rows have no {label} and are left out, "
            f"the first on line {unlabelled[0]}."
        )
    for line in report_lines(table.report):
        progress(line)
    frame = frame.drop_nulls(label)
    labels, positive = _classes(frame[label], roles.churn_class)
    plan = plan_fit(
        frame.drop(unused),
        labels,
        positive=positive,
        categories=categories,
        groups=None if id_column is None else _owners(frame[id_column]),
        seed=seed,
    )
    return plan, id_column


def _classes(cells: pl.Series, churn_class: str | None) -> tuple[np.ndarray, str | None]:
    """`Yes` and `yes` are one class, spelt as it first appears."""
    compared = keys(cells)
    firsts = compared.is_first_distinct()
    spelt = dict(zip(compared.filter(firsts), cells.filter(firsts), strict=True))
    positive = None if churn_class is None else spelt.get(category_key(churn_class), churn_class)
    return compared.replace(spelt).to_numpy(), positive


def _owners(ids: pl.Series) -> np.ndarray:
    """A row without an id stands alone."""
    return np.where(ids.is_null(), -np.arange(len(ids)), ids.rank("dense").fill_null(0))


def _epochs(progress: Say) -> OnEpoch:
    stages, stage = iter(["Training", "Refining the fills"]), ""

    def on_epoch(epoch: int, loss: float) -> None:
        nonlocal stage
        stage = next(stages) if epoch == 1 else stage
        progress(f"{stage}: epoch {epoch}, held-out loss {loss:.4f}")

    return on_epoch


def _summary(plan: Plan, fit: Fit) -> str:
    metrics = fit.metrics
    return (
        f"Trained on {(~plan.held_out).sum():,} rows of {len(plan.layout.columns)} columns. "
        f"On {plan.held_out.sum():,} held out: AUC {metrics['auc']:.3f} for "
        f"{plan.classes[plan.positive]} ({metrics['base_rate']:.1%} of them), "
        f"lift {metrics['lift_top_10']:.1f} in the top 10%, macro-F1 {metrics['macro_f1']:.3f}"
    )


def _numbered(settings: Settings, after_newest: int) -> Path:
    """Models are numbered, so that training again loses none."""
    folder = settings.serving.models / TABLES_FOLDER
    newest = max((int(p.stem) for p in folder.glob("*.npz") if p.stem.isdecimal()), default=0)
    return folder / f"{newest + after_newest}.npz"


def _newest(settings: Settings) -> Path:
    if not (path := _numbered(settings, 0)).exists():
        raise TableError(f"{path.parent} has no model. Run `retainer table train` or give --model.")
    return path


def _check_target(target: Path, source: Path, suffixes: tuple[str, ...]) -> None:
    if target.suffix.lower() not in suffixes or target.is_dir():
        raise TableError(f"{target} must be a file whose name ends in {' or '.join(suffixes)}.")
    if target.exists() and source.exists() and target.samefile(source):
        raise TableError(f"{target} is the table itself. Choose another name.")
    target.parent.mkdir(parents=True, exist_ok=True)  # fails now rather than after the work


def _write_filled(path: Path, frame: pl.DataFrame, fills: pl.DataFrame) -> None:
    # An impossible date is unknown to the model, but it is no gap in the file.
    fills = fills.select(pl.when(frame[c.name].is_null()).then(c).alias(c.name) for c in fills)
    with replacing(path) as file:
        if path.suffix.lower() == ".csv":
            as_text(with_fills(frame, fills)).write_csv(file, float_scientific=False)
        else:
            with_fills(frame, fills).write_parquet(file)
