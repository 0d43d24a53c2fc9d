"""What the judged alerts say of each rule: its precision, and its uplift over the holdout."""

import datetime
from collections import Counter
from typing import Literal, TypeAlias

import msgspec
import polars as pl

from retainer.features.labels import UNDECIDED
from retainer.insights.alert_log import Tally
from retainer.insights.database import Database
from retainer.insights.intervals import Estimate, difference, share
from retainer.schemas.contract import ModelName
from retainer.schemas.days import to_day
from retainer.schemas.predictions import PREDICTIONS

Arm: TypeAlias = Literal["sent", "holdout"]
Judged: TypeAlias = dict[tuple[str, ModelName], "RuleOutcome"]

_ARMS: tuple[Arm, ...] = ("sent", "holdout")
_FETCH_ROWS = 20_000
_COLUMNS = {
    "rule": pl.String, "model": pl.String, "status": pl.String, "subscriber_id": pl.String,
    "customer": pl.String, "as_of": pl.Int32, "raised_on": pl.Int32, "outcome": pl.Int8,
}  # fmt: skip


class Group(msgspec.Struct):
    judged: int = 0
    came_true: int = 0  # churn: the subscriber was lost. upgrade: they replaced their handset
    precision: Estimate | None = None
    undecided: int = 0  # the records cannot tell
    too_young: int = 0


class Uplift(msgspec.Struct):
    """From each subscriber's first alert. Above 0 is good: fewer lost, or more who replaced."""

    effect: Estimate
    sent_rate: float
    holdout_rate: float
    sent_subscribers: int
    holdout_subscribers: int

    @property
    def verdict(self) -> str:
        if self.effect.low <= 0 <= self.effect.high:
            return "no clear effect"
        return "it helps" if self.effect.low > 0 else "it harms"


class RuleOutcome(msgspec.Struct):
    rule: str
    model: ModelName
    wait_days: int  # after which an alert is judged
    sent: Group = msgspec.field(default_factory=Group)
    holdout: Group = msgspec.field(default_factory=Group)
    uplift: Uplift | None = None

    @property
    def has_holdout(self) -> bool:
        return self.holdout != Group()


class Outcomes(msgspec.Struct):
    rules: list[RuleOutcome]
    warnings: list[str]


def summarise_judged(database: Database, since: datetime.date = datetime.date.min) -> Judged:
    """Reads every judged alert, so it is for when verdicts have changed, not for each request."""
    cursor = database.execute(
        f"SELECT {', '.join(_COLUMNS)} FROM alerts NOT INDEXED WHERE outcome IS NOT NULL"
    )
    pages = iter(lambda: cursor.fetchmany(_FETCH_ROWS), [])
    frames = [pl.DataFrame(rows, _COLUMNS, orient="row") for rows in pages]
    judged = pl.concat([pl.DataFrame(schema=_COLUMNS), *frames]).sort("as_of")
    # Later alerts depend on what the first one did, so only the first compares like with like.
    first = pl.col("subscriber_id").is_first_distinct().over("rule", "model")
    judged = judged.with_columns(first=first).filter(pl.col("raised_on") >= to_day(since))
    return {
        (rule, model): _rule_outcome(rule, model, alerts)
        for (rule, model), alerts in judged.group_by("rule", "model")
    }


def with_waiting(judged: Judged, counts: Counter[Tally]) -> list[RuleOutcome]:
    """Adds, from the counts of all alerts, those that have no verdict yet."""
    outcomes = []
    for rule, model in sorted({(key.rule, key.model) for key in counts if key.status in _ARMS}):
        outcome = judged.get((rule, model)) or RuleOutcome(
            rule, model, PREDICTIONS[model].wait_days
        )
        for arm in _ARMS:
            group: Group = getattr(outcome, arm)
            waiting = counts[Tally(rule, model, arm)] - group.judged - group.undecided
            group.too_young = max(waiting, 0)
        outcomes.append(outcome)
    return outcomes


def _rule_outcome(rule: str, model: ModelName, alerts: pl.DataFrame) -> RuleOutcome:
    sent, holdout = (alerts.filter(status=arm) for arm in _ARMS)
    uplift = _uplift(model, sent, holdout)
    return RuleOutcome(
        rule, model, PREDICTIONS[model].wait_days, _group(sent), _group(holdout), uplift
    )


def _group(alerts: pl.DataFrame) -> Group:
    decided = alerts.filter(pl.col("outcome") != UNDECIDED)
    came_true = int(decided["outcome"].sum())
    precision = _rate(decided) if len(decided) else None
    return Group(len(decided), came_true, precision, len(alerts) - len(decided))


def _uplift(model: ModelName, sent: pl.DataFrame, holdout: pl.DataFrame) -> Uplift | None:
    if holdout.is_empty():
        return None
    # Alerts from before the holdout began, or after it ended, have nobody to be compared with.
    drawing = pl.col("as_of").is_between(holdout["as_of"][0], holdout["as_of"][-1])
    comparable = pl.col("first") & drawing & (pl.col("outcome") != UNDECIDED)
    sent, holdout = sent.filter(comparable), holdout.filter(comparable)
    if sent.is_empty() or holdout.is_empty():
        return None
    treated, control = _rate(sent), _rate(holdout)
    is_welcome = PREDICTIONS[model].is_welcome
    effect = difference(treated, control) if is_welcome else difference(control, treated)
    return Uplift(effect, treated.value, control.value, len(sent), len(holdout))


def _rate(alerts: pl.DataFrame) -> Estimate:
    """One customer's alerts, on all lines of an account, are not independent."""
    customers = alerts.group_by("customer").agg(pl.col("outcome").sum(), pl.len())
    return share(customers["outcome"].to_numpy(), customers["len"].to_numpy())
