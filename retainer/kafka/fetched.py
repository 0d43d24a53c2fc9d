"""A fetched record, and all that a fetch is decoded to."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from retainer.kafka.rejections import RejectedError
from retainer.profiles.changes import Changes, Records, Usage
from retainer.schemas.events import Erasure
from retainer.schemas.feeds import Feed
from retainer.schemas.outputs import DeadLetter

_MAX_KEPT_BYTES = 700_000  # as base64, this fits a topic of default size


class Record(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int  # ms
    key: bytes | None
    value: bytes | None


class Rows(dict[str, int]):
    """Numbers subscribers in the order in which they are asked for."""

    def __missing__(self, subscriber_id: str) -> int:
        return self.setdefault(subscriber_id, len(self))


@dataclass
class Decoded:
    changes: Changes
    dead_letters: list[DeadLetter] = field(default_factory=list)
    deletions: list[Erasure] = field(default_factory=list)  # for the erasures topic to record
    ignored: Counter[str] = field(default_factory=Counter)  # messages, by why
    rows: Rows = field(default_factory=Rows)

    def add_usage(self, feed: Feed, usage: Usage) -> None:
        earlier = self.changes.usage.get(feed)
        self.changes.usage[feed] = Usage.joined([earlier, usage]) if earlier else usage

    def add_records(self, feed: Feed, records: Records) -> None:
        earlier = self.changes.records.get(feed)
        self.changes.records[feed] = Records.joined([earlier, records]) if earlier else records

    def reject(self, record: Record, rejected: RejectedError) -> None:
        self.dead_letters.append(dead_letter(record, rejected))


def dead_letter(record: Record, rejected: RejectedError) -> DeadLetter:
    letter = DeadLetter(
        record.topic, record.partition, record.offset, record.timestamp,
        rejected.kind, rejected.reason, record.key, record.value, truncated=False,
    )  # fmt: skip
    return letter.cut_to(_MAX_KEPT_BYTES)
