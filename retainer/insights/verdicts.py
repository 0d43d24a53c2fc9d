"""Records what became of each alert, while the profiles still hold the days that tell."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from retainer.alerts.decide import subject_of
from retainer.alerts.policy import customer
from retainer.features.labels import POSITIVE, RETAINED, UNDECIDED, labels_after, last_labelled_day
from retainer.insights.database import Database
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, last_closed, silence_feeds, unknown_in
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import HORIZON_DAYS, NO_DAY, WINDOW_DAYS
from retainer.schemas.predictions import PREDICTIONS
from retainer.settings.root import Settings
from retainer.store.scan import PAGE

ReadProfiles: TypeAlias = Callable[[list[str]], Awaitable[Profiles]]

_RETRY_DAYS = 60  # late records may decide an alert for 30 days after the longest wait


async def judge_due(
    database: Database, read: ReadProfiles, calendar: Calendar, settings: Settings, today: int
) -> int:
    """Judges the sent and held-out alerts that are old enough. Returns how many changed."""
    changed = 0
    for model in MODELS:
        through = last_labelled_day(model, _complete_through(calendar, today), unknown_in(calendar))
        due = _due(database, model, through)
        for start in range(0, len(due), PAGE):
            seqs, ids, days = zip(*due[start : start + PAGE], strict=True)
            profiles = await read(list(ids))
            outcomes = _outcomes(model, profiles, calendar, np.array(days), settings).tolist()
            with database:
                changed += database.executemany(
                    "UPDATE alerts SET outcome = ?, customer = ? "
                    "WHERE seq = ? AND subscriber_id = ? AND coalesce(outcome, -2) < min(?, 0)",
                    zip(outcomes, _customers(profiles, settings), seqs, ids, outcomes, strict=True),
                ).rowcount
    return changed


def _complete_through(calendar: Calendar, today: int) -> int:
    """Waits for a late feed, but not for ever for one that has been given up."""
    closed = [days.closed for days in silence_feeds(calendar).values()]
    return max(min(closed), max(closed) - HORIZON_DAYS) if closed else today - 1


def _due(database: Database, model: ModelName, through: int) -> list[tuple[int, str, int]]:
    select = (
        "SELECT seq, subscriber_id, as_of FROM alerts INDEXED BY alerts_to_judge "
        "WHERE status IN ('sent', 'holdout') AND model = :model AND as_of <= :through"
    )
    return database.execute(
        f"{select} AND outcome IS NULL UNION ALL {select} AND outcome = -1 AND as_of > :retry",
        {"model": model, "through": through, "retry": through - _RETRY_DAYS},
    ).fetchall()


def _outcomes(
    model: ModelName,
    profiles: Profiles,
    calendar: Calendar,
    days: NDArray[np.int64],
    settings: Settings,
) -> NDArray[np.int8]:
    labels = labels_after(model, profiles, calendar, days, settings.training.churn)
    closed = last_closed(calendar)
    by_usage = PREDICTIONS[model].evidence == "usage"
    if by_usage and closed == NO_DAY:
        labels[labels == UNDECIDED] = RETAINED  # without usage, only a `left` date tells of a loss
    elif by_usage:
        # The days have left the window. Some losses would still show, and bias the rest.
        labels[days < closed - WINDOW_DAYS] = UNDECIDED
    labels[~profiles.holds_data() | (days <= profiles.fixed["erased_through"])] = UNDECIDED
    return np.where(labels == UNDECIDED, UNDECIDED, labels == POSITIVE).astype(np.int8)


def _customers(profiles: Profiles, settings: Settings) -> list[str]:
    subjects = (subject_of(profiles, row, settings.alerts, NO_DAY) for row in range(len(profiles)))
    return [customer(settings.alerts, subject) for subject in subjects]
