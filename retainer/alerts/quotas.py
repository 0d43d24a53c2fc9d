"""Contact caps and daily budgets, which reach across subscribers and workers."""

from collections import defaultdict
from typing import Protocol

from retainer.alerts.policy import Subject, customer
from retainer.profiles.rule_state import RuleState
from retainer.schemas.outputs import WithheldReason
from retainer.schemas.quotas import Claim, Quota
from retainer.settings.rules import AlertPolicy, Rule


class Ledger(Protocol):
    async def claim(self, claims: list[Claim]) -> list[WithheldReason | None]:
        """Decides the claims in order. None is a grant."""


def claim_for(
    name: str, rule: Rule, policy: AlertPolicy, subject: Subject, state: RuleState, today: int
) -> Claim:
    contacts = f"contacts:{customer(policy, subject)}"
    quotas = [Quota(contacts, policy.max_contacts, policy.contact_days, "contact_cap")]
    if rule.daily_budget is not None:
        # One per day, or a worker just past midnight would free the places of one just before it.
        quotas.append(Quota(f"budget:{name}:{today}", rule.daily_budget, 1, "daily_budget"))
    # Named for the alert before it, not for the day: a retry after a crash may see a later day.
    return Claim(f"{name}|{state.fired_on}|{subject.subscriber_id}", today, quotas)


class MemoryLedger:
    """For one process, whose days only go forward. Workers share `store.ledger.RedisLedger`."""

    def __init__(self) -> None:
        self._places: defaultdict[str, dict[str, int]] = defaultdict(dict)

    async def claim(self, claims: list[Claim]) -> list[WithheldReason | None]:
        return [self._decide(claim) for claim in claims]

    def _decide(self, claim: Claim) -> WithheldReason | None:
        for quota in claim.quotas:
            places = self._places[quota.name]
            while places and next(iter(places.values())) <= claim.day - quota.days:
                del places[next(iter(places))]  # the oldest comes first
            if claim.holder not in places and len(places) >= quota.limit:
                return quota.refusal
        for quota in claim.quotas:
            self._places[quota.name].pop(claim.holder, None)
            self._places[quota.name][claim.holder] = claim.day
        return None
