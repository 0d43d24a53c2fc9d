"""Which days a model is trained and validated on, and which subscribers decide when it stops."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from retainer.features.labels import last_labelled_day
from retainer.files.history import History
from retainer.profiles.record_health import deliveries
from retainer.profiles.volumes import FilledCounts
from retainer.schemas.contract import ModelName
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import Feeds
from retainer.schemas.predictions import PREDICTIONS
from retainer.settings.root import Settings
from retainer.training.examples import Examples, Sample, offered_inputs

CUT_OFF_STEP_DAYS = 15  # divides both waits, so models share days; and each is another weekday
MAX_CUT_OFFS = 8
LEAST_WINDOW_DAYS = 30
VALIDATION_SHARE = 1 / 3  # of `max_examples`
STOPPING_SHARE = 0.15  # of the subscribers on the training days
LEAST_POSITIVES = 4  # subscribers; fewer cannot be split, let alone learnt from


class UntrainableError(RetainerError):
    """This history cannot train one model. The other may do."""


@dataclass
class Split:
    fitting: Examples
    stopping: Examples  # other subscribers, on the same days
    validation: Examples  # a later day


def usage_span(filled: FilledCounts) -> tuple[int, int]:
    """The first and last day of usage, apart from stray records."""
    if not filled:
        raise RetainerError(
            "There is no usage to train on: the folder needs calls, data or another feed. "
            "To train on one table of subscribers, use `retainer table train`."
        )
    days = [day for _, day in deliveries(filled)]
    return min(days), max(days)


def last_day_of_evidence(history: History, model: ModelName) -> int:
    """What happened after it would not be on record."""
    last_day, evidence = usage_span(history.filled)[1], PREDICTIONS[model].evidence
    if evidence == "usage":
        return last_day
    return min(last_day, max(history.rows_by_day(evidence), default=last_day))


def plan_samples(
    model: ModelName,
    first_day: int,
    last_day: int,
    settings: Settings,
    feeds: Feeds,
    unknown: Collection[int] = (),
) -> tuple[Sample, Sample]:
    """Empty samples of the training days and of the validation day.

    Every training label is known by the validation day, so the two share no future.
    """
    wait = PREDICTIONS[model].wait_days
    validation = last_labelled_day(model, last_day, unknown)
    latest = last_labelled_day(model, validation, unknown)
    days = range(latest, first_day + LEAST_WINDOW_DAYS - 2, -CUT_OFF_STEP_DAYS)
    if not days and unknown:  # no room for the longer wait: the report counts what that drops
        return plan_samples(model, first_day, last_day, settings, feeds)
    if not days:
        records = " and ".join(dict.fromkeys(["usage", PREDICTIONS[model].evidence]))
        raise UntrainableError(
            f"it needs {LEAST_WINDOW_DAYS + 2 * wait} days of {records} ({LEAST_WINDOW_DAYS} to "
            f"look back on, {wait} to see what happened, {wait} more to validate), and the history "
            f"has {max(last_day - first_day + 1, 0)}, up to {to_date(last_day)}"
        )
    offered = offered_inputs(model, settings.attributes, feeds, settings.training.segments or ())
    limit = settings.training.max_examples
    validation_limit = int(limit * VALIDATION_SHARE)
    return (
        Sample(offered, sorted(days[:MAX_CUT_OFFS]), limit - validation_limit, unknown),
        Sample(offered, [validation], validation_limit, unknown),
    )


def split_examples(training: Examples, validation: Examples, seed: int) -> Split:
    _check_classes(training, LEAST_POSITIVES, "training days")
    _check_classes(validation, 1, "validation day")
    stops = held_out_subscribers(training, seed)
    return Split(training.where(~stops), training.where(stops), validation)


def held_out_subscribers(examples: Examples, seed: int) -> np.ndarray:
    """A mask of whole subscribers, with the same share of those who are ever positive."""
    _, owner = np.unique(examples.ids, return_inverse=True)
    ever = np.bincount(owner, examples.positive) > 0
    rng = np.random.default_rng(seed)
    kinds = (rng.permutation(np.flatnonzero(ever == kind)) for kind in (True, False))
    held = [kind[: int(np.ceil(STOPPING_SHARE * len(kind)))] for kind in kinds]
    return np.isin(owner, np.concatenate(held))


def _check_classes(examples: Examples, least: int, when: str) -> None:
    model = examples.offered.model
    if not len(examples):
        known = PREDICTIONS[model].decidable
        raise UntrainableError(f"no active subscriber has {known} on the {when}")
    hits, misses = (
        len(set(examples.ids[rows])) for rows in (examples.positive, ~examples.positive)
    )
    if min(hits, misses) < least:
        raise UntrainableError(
            f"it needs both outcomes, at least {least} of each, but after the {when} "
            f"{hits} {PREDICTIONS[model].outcome} and {misses} did not"
        )
