"""Why a message becomes a dead letter, and the checks that all topics share."""

import datetime

from retainer.schemas.events import EARLIEST_DATE, MAX_MESSAGE_BYTES
from retainer.schemas.outputs import DeadLetterKind

_MAX_REASON_CHARS = 300


class RejectedError(Exception):
    def __init__(self, kind: DeadLetterKind, reason: str) -> None:
        self.kind, self.reason = kind, reason[:_MAX_REASON_CHARS]

    @classmethod
    def tombstone(cls) -> "RejectedError":
        return cls("tombstone", "It has no value. To forget a subscriber, use `erase`.")


def check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        reason = f"It is {size:,} bytes long, and the limit is {MAX_MESSAGE_BYTES:,}"
        raise RejectedError("oversized", reason)


def check_date(date: datetime.date, tomorrow: datetime.date) -> None:
    if not EARLIEST_DATE <= date <= tomorrow:
        when = "after tomorrow" if date > tomorrow else f"before {EARLIEST_DATE}"
        raise RejectedError("bad_date", f"The date {date} is {when}")
