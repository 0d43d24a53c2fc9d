"""On which day a subscriber left or replaced their handset, once their label says that they did."""

import numpy as np
from numpy.typing import NDArray

from retainer.features.activity import ACTIVE
from retainer.features.usage import summarise
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.schemas.attributes import LEFT
from retainer.schemas.contract import ModelName
from retainer.schemas.days import HORIZON_DAYS, WINDOW_DAYS
from retainer.schemas.predictions import PREDICTIONS


def event_days(
    model: ModelName, later: Profiles, calendar: Calendar, day: int
) -> NDArray[np.int32]:
    """For profiles whose label on `day` is positive. A silence may have begun before that day."""
    return _EVENT_DAYS[PREDICTIONS[model].label](later, calendar, day)


def _replacement_days(later: Profiles, _: Calendar, day: int) -> NDArray[np.int32]:
    replaced = [min(d for d in one.replacement_days() if d > day) for one in later.details]
    return np.array(replaced, np.int32)


def _loss_days(later: Profiles, calendar: Calendar, day: int) -> NDArray[np.int32]:
    usage = summarise(later, calendar)
    days = usage.as_of[:, None] + np.arange(1 - WINDOW_DAYS, 1)
    used = (usage.activity == ACTIVE) & (days <= day + HORIZON_DAYS)
    first_silent = np.where(used, days, days[:, :1]).max(axis=1) + 1
    left = np.array([one.day(LEFT) for one in later.details], float)  # None becomes NaN
    return np.asarray(np.fmin(first_silent, left), np.int32)


_EVENT_DAYS = {"loss": _loss_days, "replacement": _replacement_days}
