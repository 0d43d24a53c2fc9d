"""What a profile remembers about one rule. Fields are stored by position: only ever append."""

from msgspec import Struct

from retainer.schemas.contract import ModelName
from retainer.schemas.days import NO_DAY
from retainer.schemas.outputs import WithheldReason
from retainer.settings.rules import Rule


class RuleState(Struct, array_like=True, gc=False):
    fired_on: int = NO_DAY
    armed: bool = True
    withheld_on: int = NO_DAY
    withheld_for: WithheldReason | None = None
    # As they were when it fired; the defaults stand for an alert of an earlier release.
    model: ModelName | None = None
    cooldown_days: int = 0
    rules_fingerprint: int = 0

    def is_cooling_down(self, rule: Rule, day: int) -> bool:
        """A cooldown that has begun can be made longer, and never shorter."""
        return day - self.fired_on < max(rule.cooldown_days, self.cooldown_days)

    def is_due(self, rule: Rule, day: int) -> bool:
        return not self.is_cooling_down(rule, day) and (self.armed or not rule.must_rearm)

    def record(
        self, rule: Rule, day: int, withheld: WithheldReason | None, rules_fingerprint: int = 0
    ) -> bool:
        """Notes the outcome of a due rule, and says whether it is news worth a message.

        What is withheld stays due, and goes out once the obstacle has gone. The holdout group is
        the exception: it must live through the same cooldowns as those who were contacted.
        """
        if withheld in (None, "holdout"):
            self.fired_on, self.armed, self.withheld_for = day, False, None
            self.model, self.cooldown_days = rule.model, rule.cooldown_days
            self.rules_fingerprint = rules_fingerprint
            return True
        if withheld == self.withheld_for and day - self.withheld_on < rule.cooldown_days:
            return False
        self.withheld_on, self.withheld_for = day, withheld
        return True
