"""Whether one subscriber may be contacted, and when."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from retainer.schemas.attributes import AttributeValue, category_key
from retainer.schemas.outputs import WithheldReason
from retainer.schemas.predictions import PREDICTIONS
from retainer.settings.rules import AlertPolicy, Condition, Range, Rule


@dataclass(frozen=True)
class Subject:
    """What the rules may know of a subscriber."""

    subscriber_id: str
    as_of: int
    attribute: Callable[[str], AttributeValue]
    history_days: int | None  # None if the model looks at no usage
    replaced_on: int | None
    drawn_as: str | None = None  # the id that caps and holdout knew the line by, if it was respelt


def alert_id(subscriber_id: str, rule_name: str, day: int) -> str:
    return _digest(f"{rule_name}|{day}|{subscriber_id}").hex()


def matches(rule: Rule, subject: Subject) -> bool:
    """An unknown attribute meets no condition."""
    return all(
        _meets(subject.attribute(name), condition, subject.as_of)
        for name, condition in rule.where.items()
    )


def obstacle(rule: Rule, policy: AlertPolicy, subject: Subject) -> WithheldReason | None:
    if has_opted_out(policy, subject):
        return "opted_out"
    if has_too_little_history(policy, subject):
        return "too_little_history"
    if PREDICTIONS[rule.model].label == "replacement" and has_just_replaced(policy, subject):
        return "just_replaced"
    return None


def has_opted_out(policy: AlertPolicy, subject: Subject) -> bool:
    return subject.attribute(policy.opt_out_attribute) is True


def has_too_little_history(policy: AlertPolicy, subject: Subject) -> bool:
    return subject.history_days is not None and subject.history_days < policy.min_history_days


def is_stale(
    policy: AlertPolicy, known_through: NDArray[np.int32], today: int
) -> NDArray[np.bool_]:
    return known_through < today - policy.stale_after_days


def has_just_replaced(policy: AlertPolicy, subject: Subject) -> bool:
    if subject.replaced_on is None:
        return False
    # A handset may be seen on a day whose usage has not come yet.
    return max(subject.as_of - subject.replaced_on, 0) < policy.just_replaced_days


def value_of(policy: AlertPolicy, attribute: Callable[[str], AttributeValue]) -> float:
    """What would be lost with the subscriber. NaN if it is unknown."""
    value = policy.value_attribute and attribute(policy.value_attribute)
    return value if type(value) is float else math.nan


def customer(policy: AlertPolicy, subject: Subject) -> str:
    """Whom caps and holdout count: the account if they go by account and it is known."""
    account = policy.account_attribute and subject.attribute(policy.account_attribute)
    return f"account:{account}" if account else f"line:{subject.drawn_as or subject.subscriber_id}"


def in_holdout(policy: AlertPolicy, subject: Subject) -> bool:
    """The same on every worker and day. Raising the share only adds people."""
    if not policy.holdout_percent:
        return False
    return lot(f"{policy.holdout_salt}|{customer(policy, subject)}") * 100 < policy.holdout_percent


def lot(text: str) -> float:
    """A number in [0, 1) that looks random and depends on the text alone."""
    return float(int.from_bytes(_digest(text)[:6]) / 2**48)


def deliver_after(policy: AlertPolicy, now: datetime) -> datetime | None:
    """The end of the quiet hours, if `now` (in the operator's zone) falls within them."""
    if policy.quiet_hours is None:
        return None
    (start, end), time = policy.quiet_hours, now.time()
    if not (start <= time < end if start <= end else time >= start or time < end):
        return None
    ends = datetime.combine(now.date() + timedelta(days=time >= end), end, now.tzinfo)
    # Where a clock change makes that time twice or never, the later reading is the safe one.
    return max(ends, ends.replace(fold=1), key=datetime.timestamp)


def _meets(value: AttributeValue, condition: Condition, as_of: int) -> bool:
    if isinstance(condition, bool):
        return value is condition
    if isinstance(condition, Range):
        if value is None or isinstance(value, str | bool):
            return False
        number = value - as_of if isinstance(value, int) else value  # an int is a date
        above = condition.min is None or number >= condition.min
        return above and (condition.max is None or number <= condition.max)
    allowed = condition if isinstance(condition, list) else [condition]
    if isinstance(value, float):
        return value in allowed
    return isinstance(value, str) and category_key(value) in {category_key(str(a)) for a in allowed}


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]
