"""Alert rules, and the limits that hold across them, as users write them."""

import datetime
from typing import Annotated, Self, TypeAlias

from pydantic import Field, field_validator, model_validator

from retainer.schemas.attributes import Attribute
from retainer.schemas.contract import ModelName
from retainer.schemas.days import LONG_SILENT_DAYS
from retainer.schemas.predictions import PREDICTIONS
from retainer.schemas.section import Section

Probability = Annotated[float, Field(gt=0, le=1)]
Percent = Annotated[float, Field(gt=0, le=100)]
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
QuietHours: TypeAlias = tuple[datetime.time, datetime.time]

RISE_DAYS = 7


class Range(Section):
    """Inclusive bounds on a number, or on the days from the scored day to a date."""

    min: float | None = None
    max: float | None = None


class IdleDays(Section):
    """Inclusive bounds on the days since a line was last used."""

    min: int = Field(0, ge=0, lt=LONG_SILENT_DAYS)  # no rule fires for a longer silence
    max: int = Field(LONG_SILENT_DAYS - 1, ge=0)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("min must not be above max")
        return self


Condition: TypeAlias = Range | bool | int | float | str | list[int | str]


def _is_void(condition: Condition) -> bool:
    if not isinstance(condition, Range):
        return condition in ([], "")
    low, high = condition.min, condition.max
    return low is high is None or (low is not None and high is not None and low > high)


class Rule(Section):
    """Fires when all of its thresholds and conditions are met."""

    model: ModelName
    probability: Probability | None = None
    top_percent: Percent | None = None
    rise: Probability | None = None  # above the lowest probability of the last RISE_DAYS days
    expected_loss: float | None = Field(None, gt=0)
    rearm_probability: Probability | None = None
    rearm_top_percent: Percent | None = None
    idle_days: IdleDays | None = None
    where: dict[str, Condition] = {}
    cooldown_days: int = Field(30, ge=1, le=3650)
    priority: int = 0  # the higher one gets a scarce contact
    daily_budget: int | None = Field(None, ge=0)
    topic: TopicName | None = None
    copy_attributes: list[str] = []

    @property
    def must_rearm(self) -> bool:
        return bool(self.rearm_probability or self.rearm_top_percent)

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        if not (self.probability or self.top_percent or self.rise or self.expected_loss):
            raise ValueError("needs one of probability, top_percent, rise or expected_loss")
        if self.rearm_probability and self.rearm_probability >= (self.probability or 0):
            raise ValueError("rearm_probability needs a higher probability beside it")
        if self.rearm_top_percent and self.rearm_top_percent <= (self.top_percent or 100):
            raise ValueError("rearm_top_percent needs a smaller top_percent beside it")
        if self.expected_loss and PREDICTIONS[self.model].label != "loss":
            raise ValueError("expected_loss applies to the churn model only")
        for name, condition in self.where.items():
            if _is_void(condition):
                raise ValueError(f"where.{name} needs a value, or a min that is not above its max")
        return self


DEFAULT_RULES = {
    "retention": Rule(model="churn", top_percent=2, cooldown_days=30, priority=1),
    "upgrade": Rule(model="upgrade", top_percent=2, cooldown_days=60),
}


class AlertPolicy(Section):
    max_contacts: int = Field(2, ge=1)
    contact_days: int = Field(30, ge=1, le=3650)
    min_history_days: int = Field(30, ge=0, le=150)
    just_replaced_days: int = Field(90, ge=0)
    stale_after_days: int = Field(3, ge=1)
    storm_factor: float = Field(4, gt=1)
    holdout_percent: float = Field(0, ge=0, le=100)
    holdout_salt: str = ""  # another salt draws another holdout group
    quiet_hours: QuietHours | None = None
    opt_out_attribute: str = "opted_out"
    account_attribute: str | None = None  # caps and holdout then go by account
    value_attribute: str | None = None

    @field_validator("quiet_hours")
    @classmethod
    def _check_hours(cls, hours: QuietHours | None) -> QuietHours | None:
        if hours and any(time.tzinfo for time in hours):
            raise ValueError('write them as in ["21:00", "09:00"]; they are in time_zone')
        if hours and hours[0] == hours[1]:
            raise ValueError("must end at another time than they start")
        return hours


def check_rules(
    rules: dict[str, Rule], policy: AlertPolicy, attributes: dict[str, Attribute]
) -> None:
    """Raise ValueError for a rule or policy that does not fit the declared attributes."""

    def require(setting: str, name: str | None, *types: str) -> None:
        if name is None:
            return
        if name not in attributes:
            raise ValueError(f"{setting}: '{name}' is not declared under [attributes]")
        if types and attributes[name].type not in types:
            raise ValueError(
                f"{setting}: '{name}' is a {attributes[name].type}, "
                f"and this needs a {' or '.join(types)}"
            )

    require("alerts.opt_out_attribute", policy.opt_out_attribute, "flag")
    require("alerts.account_attribute", policy.account_attribute, "text", "category")
    require("alerts.value_attribute", policy.value_attribute, "number")
    for title, rule in rules.items():
        if rule.expected_loss and policy.value_attribute is None:
            raise ValueError(f"rules.{title}.expected_loss: set alerts.value_attribute first")
        for name in rule.copy_attributes:
            require(f"rules.{title}.copy_attributes", name)
        for name, condition in rule.where.items():
            require(f"rules.{title}.where", name, *_types_matched_by(condition))


def _types_matched_by(condition: Condition) -> tuple[str, ...]:
    if isinstance(condition, Range):
        return ("number", "date")
    if isinstance(condition, bool):
        return ("flag",)
    if isinstance(condition, float):
        return ("number",)
    values = condition if isinstance(condition, list) else [condition]
    whole_numbers = all(isinstance(value, int) for value in values)
    return ("category", "text", "number") if whole_numbers else ("category", "text")
