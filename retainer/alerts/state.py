"""What a profile remembers about one rule. Fields are stored by position: only ever append."""

from msgspec import Struct

from retainer.schemas.days import NO_DAY
from retainer.schemas.outputs import WithheldReason


class RuleState(Struct, array_like=True, gc=False):
    fired_on: int = NO_DAY
    armed: bool = True
    withheld_on: int = NO_DAY
    withheld_for: WithheldReason | None = None
