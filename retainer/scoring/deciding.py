"""Applies the rules to freshly scored profiles."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.alerts import policy
from retainer.alerts.quotas import Ledger, claim_for
from retainer.alerts.state import RuleState
from retainer.alerts.thresholds import Scores, fires, rearms
from retainer.profiles.batch import Profiles
from retainer.profiles.features import Features
from retainer.schemas.attributes import readable
from retainer.schemas.contract import MODELS, Description, ModelName
from retainer.schemas.days import to_date, to_day
from retainer.schemas.outputs import Alert, WithheldReason
from retainer.schemas.rules import Rule
from retainer.schemas.settings import Settings
from retainer.scoring.scores import rise
from retainer.scoring.versions import Versions


class Raised(NamedTuple):
    row: int
    alert: Alert


@dataclass
class _Due:
    """A rule whose thresholds, conditions and cooldown one subscriber has met."""

    row: int
    name: str
    rule: Rule
    subject: policy.Subject
    state: RuleState
    scores: Scores
    withheld: WithheldReason | None


async def decide(
    profiles: Profiles,
    features: Features,
    scored: NDArray[np.bool_],
    versions: Versions,
    settings: Settings,
    ledger: Ledger,
    now: datetime,
) -> list[Raised]:
    """Returns alerts, withheld ones too, without reasons. Notes them in the profiles."""
    today = to_day(now.date())
    current = features.as_of >= today - settings.alerts.stale_after_days
    due = [
        found
        for name, rule in settings.rules.items()
        if rule.model in versions.live
        for found in _find_due(
            name,
            profiles,
            features,
            scored & current,
            versions.live[rule.model].description,
            settings,
        )
    ]
    # Where contacts are scarce, the higher priority gets them, and then the higher score.
    due.sort(key=lambda d: (-d.rule.priority, -d.scores.percentile[d.row]))

    unhindered = [d for d in due if d.withheld is None]
    claims = [
        claim_for(d.name, d.rule, settings.alerts, d.subject, d.state, today) for d in unhindered
    ]
    for d, refusal in zip(unhindered, await ledger.claim(claims), strict=True):
        # The holdout is drawn last, so that it differs from those contacted in nothing else.
        held_out = policy.in_holdout(settings.alerts, d.subject)
        d.withheld = refusal or ("holdout" if held_out else None)

    return [
        Raised(d.row, _alert(d, versions.live[d.rule.model].version, settings, now))
        for d in due
        if d.state.record(d.rule, d.subject.as_of, d.withheld)
    ]


def _find_due(
    name: str,
    profiles: Profiles,
    features: Features,
    candidates: NDArray[np.bool_],
    description: Description,
    settings: Settings,
) -> list[_Due]:
    rule = settings.rules[name]
    scores = _scores(profiles, rule.model, settings.alerts.value_attribute)
    for row in np.flatnonzero(candidates & rearms(rule, scores)).tolist():
        if state := profiles.details[row].alerts.get(name):
            state.armed = True

    due = []
    for row in np.flatnonzero(candidates & features.active & fires(rule, scores)).tolist():
        details, as_of = profiles.details[row], int(features.as_of[row])
        state = details.alerts.get(name) or RuleState()
        if not state.is_due(rule, as_of):
            continue
        subject = policy.Subject(
            profiles.ids[row],
            as_of,
            details.attribute,
            int(features.history_days[row]) if description.reads_usage else None,
            max(details.replacement_days(), default=None),
        )
        if policy.matches(rule, subject):
            details.alerts[name] = state
            withheld = policy.obstacle(rule, settings.alerts, subject)
            due.append(_Due(row, name, rule, subject, state, scores, withheld))
    return due


def _scores(profiles: Profiles, model: ModelName, value_attribute: str | None) -> Scores:
    index = MODELS.index(model)
    probability = profiles.fixed["probability"][:, index]
    value = np.full(len(profiles), np.nan, np.float32)
    if value_attribute and model == "churn":
        stated = (details.attribute(value_attribute) for details in profiles.details)
        value[:] = [amount if type(amount) is float else np.nan for amount in stated]
    percentile = profiles.fixed["percentile"][:, index]
    return Scores(probability, percentile, rise(profiles, model), probability * value)


def _alert(due: _Due, version: int, settings: Settings, now: datetime) -> Alert:
    subject, rule = due.subject, due.rule
    probability, percentile, _, loss = (float(values[due.row]) for values in due.scores)
    return Alert(
        alert_id=policy.alert_id(subject.subscriber_id, due.name, subject.as_of),
        subscriber_id=subject.subscriber_id,
        rule=due.name,
        model=rule.model,
        as_of=to_date(subject.as_of),
        raised_at=now,
        probability=round(probability, 7),
        percentile=round(percentile, 4),
        version=version,
        priority=rule.priority,
        reasons=[],
        missing_inputs=[],
        deliver_after=policy.deliver_after(settings.alerts, now),
        expected_loss=None if math.isnan(loss) else round(loss, 2),
        attributes={name: readable(subject.attribute(name)) for name in rule.copy_attributes}
        or None,
        withheld=due.withheld,
    )
