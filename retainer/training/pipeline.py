"""`retainer train`: from a history folder to published models and a report."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from retainer.features.builder import attribute_inputs, training_inputs
from retainer.features.snapshot import unknown_days
from retainer.files.history import History, open_history
from retainer.files.report import report_lines
from retainer.profiles.changes import Changes
from retainer.schemas.contract import ModelName
from retainer.schemas.errors import RetainerError
from retainer.schemas.predictions import PREDICTIONS
from retainer.serving.repository import ModelRepository
from retainer.settings.root import Settings
from retainer.training.calibration import calibrate
from retainer.training.examples import Sample, fill_samples
from retainer.training.export import export
from retainer.training.findings import Findings, examine
from retainer.training.models import choose_inputs, fit_network
from retainer.training.report import dropped_examples, history_notes, write_report
from retainer.training.splits import (
    Split,
    UntrainableError,
    last_day_of_evidence,
    plan_samples,
    split_examples,
    usage_span,
)

Progress = Callable[[str], None]

REPORTS_FOLDER = "reports"
_CHUNK_SUBSCRIBERS = 10_000


@dataclass
class Training:
    versions: dict[ModelName, int] = field(default_factory=dict)
    findings: dict[ModelName, Findings] = field(default_factory=dict)
    skipped: dict[ModelName, str] = field(default_factory=dict)  # and why
    notes: list[str] = field(default_factory=list)  # on the history
    report: Path = Path()


def train(
    folder: Path,
    settings: Settings,
    *,
    seed: int = 0,
    erased: Collection[str] = (),
    progress: Progress = lambda _: None,
) -> Training:
    """Publishes each model that the history can train. Raises if it can train none."""
    _check(settings)
    done = Training()
    progress(f"Reading {folder}")
    with open_history([folder], settings) as history:
        history.leave_out(erased)
        for line in report_lines(history.report):
            progress(line)
        samples = _draw_samples(history, settings, seed, done.skipped, progress)
        done.notes, simulated = history_notes(history), history.simulated
    for model, (earlier, later) in samples.items():
        for note in dropped_examples(earlier, later):
            progress(note)
            done.notes.append(note)
        try:
            split = split_examples(earlier.take(), later.take(), seed)
        except UntrainableError as error:
            done.skipped[model] = str(error)
            continue
        done.versions[model], done.findings[model] = _train_one(
            split, settings, seed, simulated, progress
        )
    if not done.versions:
        raise RetainerError(" ".join(skip_lines(done.skipped)))
    name = "_".join(f"{model}-{version}" for model, version in done.versions.items())
    done.report = settings.serving.models / REPORTS_FOLDER / f"{name}.html"
    notes = [*skip_lines(done.skipped), *done.notes]
    write_report(done.report, done.findings, done.versions, notes, settings.training.churn, seed)
    return done


def skip_lines(skipped: dict[ModelName, str]) -> list[str]:
    return [f"Cannot train {model}: {why}." for model, why in skipped.items()]


def _check(settings: Settings) -> None:
    """What would otherwise fail only after the long part."""
    inputs = attribute_inputs(settings.attributes)
    discrete = [column.name for column in inputs if column.kind in ("category", "flag")]
    for name in settings.training.segments or ():
        if name not in discrete:
            raise RetainerError(
                f"Setting training.segments: '{name}' is not one of the categories and flags that "
                f"models take: {', '.join(discrete)}"
            )
    try:
        (settings.serving.models / REPORTS_FOLDER).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RetainerError(f"Cannot write to {settings.serving.models}: {error}") from None


def _draw_samples(
    history: History,
    settings: Settings,
    seed: int,
    skipped: dict[ModelName, str],
    progress: Progress,
) -> dict[ModelName, tuple[Sample, Sample]]:
    """For each model, the examples of its training days and those of its validation day."""
    first_day, _ = usage_span(history.filled)
    samples, unknown = {}, unknown_days(history.counts)
    for model in settings.training.models:
        try:
            if (evidence := PREDICTIONS[model].evidence) != "usage" and not history.rows_by_day(
                evidence
            ):
                raise UntrainableError(f"the history has no {evidence}")
            end = last_day_of_evidence(history, model)
            samples[model] = plan_samples(model, first_day, end, settings, history.feeds, unknown)
        except UntrainableError as error:
            skipped[model] = str(error)
    if wanted := [sample for pair in samples.values() for sample in pair]:
        fill_samples(wanted, _chunks(history, first_day, progress), history.counts, settings, seed)
    return samples


def _chunks(history: History, first_day: int, progress: Progress) -> Iterator[Changes]:
    through = 0
    for changes in history.chunks(_CHUNK_SUBSCRIBERS, unchanging_from=first_day):
        through += len(changes.ids)
        progress(f"Building examples: {through:,} of {history.subscriber_count:,} subscribers")
        yield changes


def _train_one(
    split: Split, settings: Settings, seed: int, simulated: bool, progress: Progress
) -> tuple[int, Findings]:
    options = settings.training
    barred = settings.attributes.keys() - {c.name for c in training_inputs(settings.attributes)}
    description = replace(choose_inputs(split.fitting, options.preset, barred), simulated=simulated)
    model = description.model
    progress(f"{model}: fitting {PREDICTIONS[model].network} on {len(split.fitting):,} examples")
    network = fit_network(
        description,
        split,
        options.preset,
        seed=seed,
        on_epoch=lambda epoch, loss: progress(f"{model}: epoch {epoch}, held-out loss {loss:.4f}"),
        max_epochs=options.max_epochs,
    )
    progress(f"{model}: validating and exporting")
    later = split.validation.inputs_of(description)
    logits = network.logits(later)
    calibration = calibrate(logits, split.validation.positive)
    findings = examine(description, split, calibration.probability(logits), options.segments, seed)
    version = ModelRepository(settings.serving.models).publish(
        model, lambda folder: export(folder, network, findings.description, calibration, later)
    )
    return version, findings
