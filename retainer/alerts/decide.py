"""Applies the rules to freshly scored profiles."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retainer.alerts import policy
from retainer.alerts.cooldowns import is_cooling_down_from_other_rules, rules_fingerprint
from retainer.alerts.quotas import Ledger, claim_for
from retainer.alerts.storms import StormLog, is_held
from retainer.alerts.thresholds import Scores, fires, is_idle_as_asked, rearms
from retainer.features.builder import Features
from retainer.features.idle_ranks import percentile_among
from retainer.profiles.batch import Profiles
from retainer.profiles.rule_state import RuleState
from retainer.schemas.attributes import AttributeValue, readable
from retainer.schemas.contract import Description
from retainer.schemas.days import NO_DAY, to_date, to_day
from retainer.schemas.outputs import Alert, WithheldReason
from retainer.schemas.predictions import PREDICTIONS
from retainer.scoring.scores import rise
from retainer.scoring.versions import Versions
from retainer.settings.root import Settings
from retainer.settings.rules import AlertPolicy, Rule


class Raised(NamedTuple):
    row: int
    alert: Alert


@dataclass
class Due:
    """A rule whose thresholds, conditions and cooldown one subscriber has met."""

    row: int
    name: str
    rule: Rule
    subject: policy.Subject
    state: RuleState
    probability: float
    percentile: float
    withheld: WithheldReason | None
    rules_fingerprint: int


async def decide(
    profiles: Profiles,
    features: Features,
    scored: NDArray[np.bool_],
    versions: Versions,
    settings: Settings,
    ledger: Ledger,
    now: datetime,
    storms: StormLog | None = None,
) -> list[Raised]:
    """Returns alerts, withheld ones too, without reasons. Notes them in the profiles."""
    today = to_day(now.date())
    due = find_due(profiles, features, scored, versions, settings, today)
    if storms:
        await _hold_storms(due, versions, settings.alerts, storms, today)
    # Where contacts are scarce, the higher priority gets them, and then the higher score.
    due.sort(key=lambda d: (-d.rule.priority, -d.percentile))
    return [
        Raised(d.row, _alert(d, versions.live[d.rule.model].version, settings.alerts, now))
        for d in await allocate_contacts(due, settings.alerts, ledger, today)
    ]


def find_due(
    profiles: Profiles,
    features: Features,
    scored: NDArray[np.bool_],
    versions: Versions,
    settings: Settings,
    today: int,
    *,
    rules_may_have_changed: bool = True,
) -> list[Due]:
    """Also re-arms the rules of those whose score has fallen far enough."""
    current = scored & ~policy.is_stale(settings.alerts, features.known_through, today)
    due = []
    for name, rule in settings.rules.items():
        if not (served := versions.live.get(rule.model)):
            continue
        scores = _scores(profiles, features, rule, settings.alerts, served.description)
        if rule.must_rearm:
            _rearm(profiles, name, current & rearms(rule, scores))
        history_days = features.history_days if served.description.reads_usage else None
        fingerprint = rules_fingerprint(settings.rules, rule.model)
        eligible = current & features.active & is_idle_as_asked(rule, features.usage.idle_days)
        stored = profiles.scores_of(rule.model)
        for row in np.flatnonzero(eligible & fires(rule, scores)).tolist():
            details, as_of = profiles.details[row], int(features.as_of[row])
            state = details.alerts.get(name) or RuleState()
            if not state.is_due(rule, as_of):
                continue
            if rules_may_have_changed and is_cooling_down_from_other_rules(
                rule, settings.rules, fingerprint, details.alerts, as_of
            ):
                continue
            days = None if history_days is None else int(history_days[row])
            subject = subject_of(profiles, row, settings.alerts, as_of, days)
            if policy.matches(rule, subject):
                details.alerts[name] = state
                score = float(stored["probability"][row]), float(stored["percentile"][row])
                withheld = policy.obstacle(rule, settings.alerts, subject)
                due.append(Due(row, name, rule, subject, state, *score, withheld, fingerprint))
    return due


async def allocate_contacts(
    due: list[Due], limits: AlertPolicy, ledger: Ledger, today: int
) -> list[Due]:
    """Gives out contacts and budgets in that order. Returns those that are worth a message."""
    unhindered = [d for d in due if d.withheld is None]
    claims = [claim_for(d.name, d.rule, limits, d.subject, d.state, today) for d in unhindered]
    for d, refusal in zip(unhindered, await ledger.claim(claims), strict=True):
        # The holdout is drawn last, so that it differs from those contacted in nothing else.
        d.withheld = refusal or ("holdout" if policy.in_holdout(limits, d.subject) else None)
    return [
        d for d in due if d.state.record(d.rule, d.subject.as_of, d.withheld, d.rules_fingerprint)
    ]


def subject_of(
    profiles: Profiles, row: int, limits: AlertPolicy, as_of: int, history_days: int | None = None
) -> policy.Subject:
    details, flag = profiles.details[row], limits.opt_out_attribute

    def attribute(name: str) -> AttributeValue:
        return details.opted_out(flag) if name == flag else details.attribute(name)

    replaced_on = max(details.replacement_days(), default=None)
    return policy.Subject(
        profiles.ids[row], as_of, attribute, history_days, replaced_on, details.drawn_as
    )


async def _hold_storms(
    due: list[Due], versions: Versions, limits: AlertPolicy, storms: StormLog, today: int
) -> None:
    by_rule = defaultdict(list)
    for d in due:
        if d.withheld is None:
            by_rule[d.name].append(d)
    for name, own in by_rule.items():
        # Only first firings count: a first day's burst comes back as each cooldown ends.
        new = sum(d.state.fired_on == NO_DAY and d.state.withheld_for is None for d in own)
        # Another version or rule picks other people, and starts with a burst of its own.
        epoch = f"{versions.live[own[0].rule.model].identity}:{own[0].rules_fingerprint}"
        if await is_held(storms, name, epoch, today, new, limits.storm_factor):
            for d in own:
                d.withheld = "alert_storm"


def _rearm(profiles: Profiles, name: str, low: NDArray[np.bool_]) -> None:
    for row in np.flatnonzero(low & profiles.details.has("alerts")).tolist():
        if state := profiles.details[row].alerts.get(name):
            state.armed = True


def _scores(
    profiles: Profiles,
    features: Features,
    rule: Rule,
    limits: AlertPolicy,
    description: Description,
) -> Scores:
    """What the rule has no threshold on is left NaN."""
    stored, unused = profiles.scores_of(rule.model), np.full(len(profiles), np.nan, np.float32)
    probability, percentile = stored["probability"], stored["percentile"]
    if idle := rule.idle_days:
        percentile = percentile_among(percentile, description.idle_ranks, idle.min, idle.max)
    return Scores(
        probability,
        percentile,
        rise(profiles, rule.model) if rule.rise else unused,
        probability * features.numbers[limits.value_attribute or ""]
        if rule.expected_loss
        else unused,
    )


def _alert(due: Due, version: int, limits: AlertPolicy, now: datetime) -> Alert:
    subject, rule = due.subject, due.rule
    loss = due.probability * policy.value_of(limits, subject.attribute)
    is_loss = PREDICTIONS[rule.model].label == "loss"
    return Alert(
        alert_id=policy.alert_id(subject.subscriber_id, due.name, subject.as_of),
        subscriber_id=subject.subscriber_id,
        rule=due.name,
        model=rule.model,
        as_of=to_date(subject.as_of),
        raised_at=now,
        probability=round(due.probability, 7),
        percentile=round(due.percentile, 4),
        version=version,
        priority=rule.priority,
        reasons=[],
        missing_inputs=[],
        deliver_after=policy.deliver_after(limits, now),
        expected_loss=round(loss, 2) if is_loss and not math.isnan(loss) else None,
        attributes={name: readable(subject.attribute(name)) for name in rule.copy_attributes}
        or None,
        withheld=due.withheld,
    )
