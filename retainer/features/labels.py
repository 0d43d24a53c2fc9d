"""What became of subscribers after a day: the labels of training, backtests and outcomes.

Each function takes profiles as they stand later on, and the day (one for all, or one per profile)
from which to look ahead. Callers leave out lines that were not active on that day, and wait
for `label_day` before they ask: some labels are known sooner, but those alone are a biased sample.
"""

from collections.abc import Callable, Collection

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from retainer.features.activity import ACTIVE, SILENT, UNKNOWN
from retainer.features.usage import UsageSummary, summarise
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.profiles.traits import read_traits
from retainer.schemas.contract import ModelName
from retainer.schemas.days import HORIZON_DAYS, LONG_SILENT_DAYS, WINDOW_DAYS
from retainer.schemas.predictions import PREDICTIONS, LabelName
from retainer.settings.training import ChurnLabel

UNDECIDED = -1  # the records cannot tell
RETAINED, LOST, AT_RISK = range(3)
KEPT, REPLACED = range(2)
POSITIVE = 1  # LOST and REPLACED: what a model's probability is of

_USUAL_DAYS = WINDOW_DAYS - HORIZON_DAYS - LONG_SILENT_DAYS  # still in the window after the wait
_MOST_EXTRA_DAYS = 30  # that a label waits for unknown days

Labels = NDArray[np.int8]


def label_day(model: ModelName, day: int, unknown: Collection[int] = ()) -> int:
    """When the labels of `day` are known. Unknown days confirm no silence, so they add to it."""
    spec = PREDICTIONS[model]
    due = day + spec.wait_days
    if spec.evidence == "usage":
        later = range(day + HORIZON_DAYS + 1, due + _MOST_EXTRA_DAYS + 1)
        known = [other for other in later if other not in unknown][: due + 1 - later.start]
        due = known[-1] if len(known) == due + 1 - later.start else later[-1]
    return due


def last_labelled_day(model: ModelName, through: int, unknown: Collection[int] = ()) -> int:
    day = through - PREDICTIONS[model].wait_days
    while label_day(model, day, unknown) > through:
        day -= 1
    return day


def labels_after(
    model: ModelName, later: Profiles, calendar: Calendar, day: ArrayLike, churn: ChurnLabel
) -> Labels:
    return _LABELS[PREDICTIONS[model].label](later, calendar, day, churn)


def upgrade_labels(later: Profiles, day: ArrayLike) -> Labels:
    """Undecided if no handset was known on the day: the first one seen replaces nothing."""
    handsets = read_traits(later.details).handsets
    owner = handsets.owners()
    appeared = handsets.first_seen - np.broadcast_to(day, len(later))[owner]
    known, replaced = (
        np.bincount(owner[some], minlength=len(later)) > 0
        for some in (appeared <= 0, (appeared > 0) & (appeared <= HORIZON_DAYS))
    )
    return np.where(known, replaced, UNDECIDED).astype(np.int8)


def churn_labels(later: Profiles, calendar: Calendar, day: ArrayLike, rule: ChurnLabel) -> Labels:
    days, traits = np.broadcast_to(day, len(later)), read_traits(later.details)
    before, after = _activity_around(summarise(later, calendar, traits), days)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio = _active_share(after[:, :HORIZON_DAYS]) / _active_share(before)
    labels = np.where(ratio < rule.at_risk_below, AT_RISK, RETAINED).astype(np.int8)
    if rule.rule == "ratio":
        labels[ratio < rule.lost_below] = LOST
        labels[np.isnan(ratio)] = UNDECIDED
        return labels
    confirmed, open_ended = _silences(after)
    labels[open_ended] = UNDECIDED
    left, joined = traits.left, traits.joined
    came_back = (left < joined) & (joined <= days)  # so that `left` is of an earlier stay
    labels[confirmed | (left <= days + HORIZON_DAYS) & ~came_back] = LOST
    return labels


def _activity_around(
    usage: UsageSummary, days: NDArray[np.integer]
) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """The days up to each row's day, and those after it. Outside the window they are unknown."""
    position = WINDOW_DAYS - 1 - (usage.as_of - days)
    span = WINDOW_DAYS + _MOST_EXTRA_DAYS
    padded = np.pad(usage.activity, ((0, 0), (span, span)), constant_values=UNKNOWN)
    first = np.clip(position + 1 - _USUAL_DAYS, -span, WINDOW_DAYS) + span
    activity = sliding_window_view(padded, span, axis=1)[np.arange(len(padded)), first]
    return activity[:, :_USUAL_DAYS], activity[:, _USUAL_DAYS:]


def _active_share(activity: NDArray[np.int8]) -> NDArray[np.float64]:
    return np.asarray((activity == ACTIVE).sum(axis=1) / (activity != UNKNOWN).sum(axis=1))


def _silences(after: NDArray[np.int8]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether a long silence starts within the horizon, and whether one still might have.

    An unknown day neither counts towards a silence nor ends it.
    """
    silent_days = np.zeros(len(after), int)
    in_time = np.zeros(len(after), bool)  # the current silence started within the horizon
    confirmed = np.zeros(len(after), bool)
    for offset, states in enumerate(after.T):
        in_time = (in_time | (offset < HORIZON_DAYS) & (states == SILENT)) & (states != ACTIVE)
        silent_days = np.where(in_time, silent_days + (states == SILENT), 0)
        confirmed |= silent_days >= LONG_SILENT_DAYS
    unseen = (after[:, HORIZON_DAYS - 1 :] != ACTIVE).all(axis=1)
    return confirmed, unseen


_LABELS: dict[LabelName, Callable[[Profiles, Calendar, ArrayLike, ChurnLabel], Labels]] = {
    "loss": churn_labels,
    "replacement": lambda later, _calendar, day, _rule: upgrade_labels(later, day),
}
