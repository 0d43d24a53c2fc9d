"""What the rules ask of the ledger of contact caps and daily budgets."""

from typing import NamedTuple

from retainer.schemas.outputs import WithheldReason


class Quota(NamedTuple):
    name: str
    limit: int
    days: int  # how many days a place stays taken
    refusal: WithheldReason


class Claim(NamedTuple):
    """Asks for a place in each quota, and gets all or none. Asking twice takes no second place."""

    holder: str
    day: int
    quotas: list[Quota]
