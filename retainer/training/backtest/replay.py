"""Plays the days in order: merge, score once, then let every scenario decide."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.alerts.decide import Due, allocate_contacts, find_due
from retainer.features.labels import POSITIVE, UNDECIDED, label_day, labels_after
from retainer.features.snapshot import calendar_on, unknown_days
from retainer.profiles.calendar import Calendar, DayCounts
from retainer.profiles.merge import merge
from retainer.schemas.contract import ModelName
from retainer.schemas.days import start_of
from retainer.scoring.scorer import Scorer
from retainer.settings.root import Settings
from retainer.training.backtest.events import event_days
from retainer.training.backtest.sample import Part
from retainer.training.backtest.scenarios import Scenario

_TELL_EVERY_DAYS = 15


class Fates(NamedTuple):
    """What followed each replayed day, as [day, subscriber]."""

    labels: NDArray[np.int8]  # UNDECIDED also where the line was not in use
    event_days: NDArray[np.int32]  # where the label is positive


class Replay:
    def __init__(
        self, parts: list[Part], days: range, share: float, scorer: Scorer, settings: Settings
    ) -> None:
        self._parts, self._days, self._share = parts, days, share
        self._scorer, self._settings = scorer, settings
        self.subscribers = parts[-1].rows.stop
        shape = len(days), self.subscribers
        self._in_use = np.zeros(shape, bool)
        self._arrivals = np.random.default_rng(0)
        self.fates = {
            rule.model: Fates(np.full(shape, UNDECIDED, np.int8), np.zeros(shape, np.int32))
            for rule in settings.rules.values()
        }

    async def run(
        self, scenarios: list[Scenario], counts: DayCounts, tell: Callable[[str], None]
    ) -> None:
        unknown, due = unknown_days(counts), defaultdict(list)
        for model, day in product(self.fates, self._days):
            due[label_day(model, day, unknown)].append((model, day))
        for day in range(self._days.start, max(due) + 1):
            calendar = calendar_on(counts, day)
            for part in self._parts:
                merge(part.profiles, part.to_come.between(day, day))
                part.profiles.close_details()
                for model, earlier in due[day]:
                    self._label(part, model, earlier, calendar)
            if day in self._days:
                await self._alert(scenarios, day, calendar)
                if (done := day + 1 - self._days.start) % _TELL_EVERY_DAYS == 0:
                    tell(f"Replayed {done} of {len(self._days)} days")

    async def _alert(self, scenarios: list[Scenario], day: int, calendar: Calendar) -> None:
        """As on the morning after `day`, when it has closed."""
        today, settings = day + 1, self._settings
        now = start_of(today, settings.time_zone)
        worlds = [
            settings.model_copy(update={"rules": scenario.rules_on(day, self._share)})
            for scenario in scenarios
        ]
        due: list[list[Due]] = [[] for _ in scenarios]
        for part in self._parts:
            found = await self._scorer.assess(part.profiles, calendar, now)
            # As in training: a line that has not been used yet may only be known from later files.
            known = found.scored & (found.features.history_days > 0)
            self._in_use[day - self._days.start, part.rows] = known & found.features.active
            for world, waiting in zip(worlds, due, strict=True):
                scored = part.profiles, found.features, known, self._scorer.versions
                # The other scenarios' alerts are in the same profiles, and are not this one's past.
                for one in find_due(*scored, world, today, rules_may_have_changed=False):
                    one.row += part.rows.start
                    waiting.append(one)

        # Live, a budget goes to whoever's events come first. Sorting a whole day by score would
        # promise a precision that workers cannot reach.
        arrival = self._arrivals.permutation(self.subscribers).tolist()
        for scenario, waiting in zip(scenarios, due, strict=True):
            waiting.sort(key=lambda one: (arrival[one.row], -one.rule.priority))
            for one in await allocate_contacts(waiting, settings.alerts, scenario.ledger, today):
                if one.withheld:
                    scenario.withheld[one.name][day, one.withheld] += 1
                else:
                    scenario.sent[one.name].append((day, one.row))

    def _label(self, part: Part, model: ModelName, day: int, calendar: Calendar) -> None:
        at, fates = (day - self._days.start, part.rows), self.fates[model]
        labels = labels_after(model, part.profiles, calendar, day, self._settings.training.churn)
        labels[~self._in_use[at]] = UNDECIDED
        fates.labels[at] = labels
        if (positive := labels == POSITIVE).any():
            happened = event_days(model, part.profiles.where(positive), calendar, day)
            fates.event_days[at][positive] = happened
