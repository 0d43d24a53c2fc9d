"""The rule sets that a backtest tries: as configured, and with one threshold moved at a time."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from retainer.alerts.quotas import MemoryLedger
from retainer.schemas.outputs import WithheldReason
from retainer.settings.rules import Rule

# A rule's first threshold in this order is the one that is varied, from strict to loose.
_FACTORS = {
    "top_percent": (0.25, 0.5, 1, 2.5, 5),
    "probability": (2, 1.5, 1, 0.5, 0.25),
    "expected_loss": (2, 1.5, 1, 0.5, 0.25),
    "rise": (2, 1.5, 1, 0.5, 0.25),
}
_CEILINGS = {"top_percent": 100, "probability": 1, "expected_loss": math.inf, "rise": 1}


@dataclass
class Scenario:
    """One world, with its own cooldowns, contacts and budgets."""

    number: int
    rules: dict[str, Rule]
    ledger: MemoryLedger = field(default_factory=MemoryLedger)
    # By rule: each alert's day and subscriber; and how many were withheld, by day and reason.
    sent: dict[str, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))
    withheld: dict[str, Counter[tuple[int, WithheldReason]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def key(self, name: str) -> str:
        """Profiles remember alerts by rule name, so each scenario's rules go by their own."""
        return f"{name}@{self.number}"

    def rules_on(self, day: int, share: float) -> dict[str, Rule]:
        """For that share of the subscribers. A budget's fractions carry over from day to day."""

        def scaled(rule: Rule) -> Rule:
            if rule.daily_budget is None:
                return rule
            daily = rule.daily_budget * share
            whole = math.floor(daily * (day + 1)) - math.floor(daily * day)
            return rule.model_copy(update={"daily_budget": whole})

        return {self.key(name): scaled(rule) for name, rule in self.rules.items()}


def plan_scenarios(rules: dict[str, Rule]) -> tuple[list[Scenario], dict[str, list[Scenario]]]:
    """All scenarios, the configured one first; and for each rule, those across its range."""
    scenarios = [Scenario(0, rules)]
    ranges = defaultdict(list)
    for name, rule in rules.items():
        for variant in _variants(rule):
            if variant is not rule:
                scenarios.append(Scenario(len(scenarios), rules | {name: variant}))
            ranges[name].append(scenarios[0 if variant is rule else -1])
    return scenarios, ranges


def varied_threshold(rule: Rule) -> str:
    return next(name for name in _FACTORS if getattr(rule, name))


def _variants(rule: Rule) -> list[Rule]:
    name = varied_threshold(rule)
    variants = []
    for factor in _FACTORS[name]:
        moved = {name: float(f"{getattr(rule, name) * factor:.6g}")}
        if rearm := getattr(rule, f"rearm_{name}", None):
            # It moves along, but never so far that nobody could get below it.
            moved[f"rearm_{name}"] = min(rearm * factor, (moved[name] + _CEILINGS[name]) / 2)
        if factor == 1:
            variants.append(rule)
        elif moved[name] < _CEILINGS[name]:
            variants.append(rule.model_copy(update=moved))
    return variants
