"""Whether an earlier alert keeps a rule quiet, also after the rules have been changed."""

import zlib
from collections.abc import Mapping

from retainer.profiles.rule_state import RuleState
from retainer.schemas.contract import ModelName
from retainer.settings.rules import Rule

_DELIVERY = {"priority", "daily_budget", "topic", "copy_attributes"}  # these make nobody due


def rules_fingerprint(rules: Mapping[str, Rule], model: ModelName) -> int:
    """Changes with whatever decides whom that model's rules fire for. Never 0."""
    described = sorted(
        (name, rule.model_dump_json(exclude=_DELIVERY, exclude_defaults=True))
        for name, rule in rules.items()
        if rule.model == model
    )
    return zlib.crc32(repr(described).encode()) or 1


def is_cooling_down_from_other_rules(
    rule: Rule,
    rules: Mapping[str, Rule],
    fingerprint: int,
    states: Mapping[str, RuleState],
    day: int,
) -> bool:
    """An alert that was raised under other rules holds back all the rules of its model.

    Any of today's rules may be that one under a new name, a copy of it or a part of it.
    """
    for name, state in states.items():
        namesake = rules.get(name, rule)
        if (state.model or namesake.model) == rule.model and state.rules_fingerprint != fingerprint:
            successor = namesake if namesake.model == rule.model else rule
            if state.is_cooling_down(successor, day):
                return True
    return False
