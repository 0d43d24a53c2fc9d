"""Whether someone has opted out. A `true` always counts, and only a later opt-in lifts it."""

from datetime import tzinfo
from typing import Literal, TypeAlias

from msgspec import Struct

from retainer.schemas.days import day_at, start_ms
from retainer.schemas.values import Moment

# An undated opt-out has only a producer's clock to go by. A denial is a `false`.
Statement: TypeAlias = Literal["opt_out", "undated_opt_out", "opt_in", "denial"]

NEVER = 0
CLOCK_SKEW_MS = 60_000  # an opt-in may be this far ahead of our clock
IN_THE_FUTURE = "is in the future"


class Consent(Struct, array_like=True, frozen=True, gc=False):
    """The latest of each, in Unix milliseconds. Fields are stored by position."""

    opted_out_ms: int = NEVER
    opted_in_ms: int = NEVER

    @property
    def has_ever_opted_out(self) -> bool:
        return self.opted_out_ms != NEVER

    @property
    def is_opted_out(self) -> bool:
        return self.has_ever_opted_out and self.opted_out_ms >= self.opted_in_ms

    def after(self, statement: Statement, at_ms: int) -> "Consent":
        out_ms, in_ms = self.opted_out_ms, self.opted_in_ms
        if statement == "opt_in":
            in_ms = max(in_ms, at_ms)
        elif statement == "opt_out":
            out_ms = max(out_ms, at_ms)
        elif statement == "undated_opt_out" and at_ms > out_ms:
            out_ms = max(at_ms, in_ms)  # it came after that opt-in, whatever a slow clock says
        return Consent(out_ms, in_ms)


def opt_out_ms(dated: Moment, now_ms: int, zone: tzinfo) -> int:
    """The last moment that it can have been made, so that no doubtful opt-in lifts it."""
    end_ms = start_ms(min(dated.day, day_at(now_ms / 1000, zone)) + 1, zone) - 1
    return max(min(dated.time_ms or end_ms, end_ms), NEVER + 1)


def opt_in_ms(dated: Moment, now_ms: int, zone: tzinfo) -> int | None:
    """The first moment that it can have been made. None if that is still to come."""
    at_ms = dated.time_ms or start_ms(dated.day, zone)
    return min(at_ms, now_ms) if at_ms <= now_ms + CLOCK_SKEW_MS else None
