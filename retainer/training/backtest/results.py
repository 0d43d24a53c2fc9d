"""What a backtest found, and how it is counted."""

import datetime
from collections import Counter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from retainer.features.labels import POSITIVE, UNDECIDED
from retainer.schemas.contract import ModelName
from retainer.schemas.outputs import WithheldReason
from retainer.training.backtest.replay import Fates
from retainer.training.backtest.scenarios import Scenario, varied_threshold


class ThresholdResult(Struct):
    threshold: float
    configured: bool
    alerts: int  # among the replayed subscribers
    alerts_per_day: float  # among all of them
    withheld_per_day: dict[WithheldReason, float]
    precision: float | None  # the share of alerts whose label was positive
    too_late: float | None  # the share that was positive, but of a line never used again
    recall: float | None  # the share of `events` that an alert came before
    median_warning_days: float | None


class RuleResult(Struct):
    rule: str
    model: ModelName
    version: int
    varied: str  # which of its thresholds
    events: int  # replayed subscribers who left, or replaced their handset, in the period
    thresholds: list[ThresholdResult]


class Backtest(Struct):
    first_day: datetime.date
    last_day: datetime.date
    subscribers: int
    replayed: int
    simulated: bool
    rules: list[RuleResult]
    notes: list[str]


class Judge:
    """Holds alerts against what became of the subscribers."""

    def __init__(self, fates: Fates, days: range, period: range, *, dated: bool) -> None:
        """`period` ends `days`, after the warm-up. Without `dated`, an event has no one day."""
        self._labels, self._days, self._period, self._dated = fates.labels, days, period, dated
        day = np.array(days)[:, None]
        self._notice = fates.event_days - day
        in_period = (fates.event_days > period.start) & (fates.event_days <= period.stop)
        counts = in_period & (self._notice > 0) if dated else day >= period.start
        # Where an alert would have warned of an event of the period.
        self._warns = (fates.labels == POSITIVE) & counts
        self.events = int(self._warns.any(axis=0).sum())

    def result(self, scenario: Scenario, name: str, share: float) -> ThresholdResult:
        rule, per_day = scenario.rules[name], 1 / (len(self._period) * share)
        day, row = np.array(scenario.sent[scenario.key(name)], int).reshape(-1, 2).T
        counted, at = day >= self._period.start, (day - self._days.start, row)
        judged = counted & (self._labels[at] != UNDECIDED)
        right = self._labels[at] == POSITIVE
        # Alerts are in the order of their days, so each subscriber's first is the earliest.
        _, first = np.unique(row[self._warns[at]], return_index=True)
        notice = self._notice[at][self._warns[at]][first]
        withheld: Counter[WithheldReason] = Counter()
        for (on_day, why), count in scenario.withheld[scenario.key(name)].items():
            withheld[why] += count * (on_day in self._period)
        return ThresholdResult(
            threshold=getattr(rule, varied_threshold(rule)),
            configured=scenario.number == 0,
            alerts=int(counted.sum()),
            alerts_per_day=float(counted.sum() * per_day),
            withheld_per_day={why: n * per_day for why, n in withheld.most_common() if n},
            precision=_mean(right[judged]),
            too_late=_mean((right & (self._notice[at] <= 0))[judged]) if self._dated else None,
            recall=len(notice) / self.events if self.events else None,
            median_warning_days=float(np.median(notice)) if self._dated and len(notice) else None,
        )


def _mean(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None
