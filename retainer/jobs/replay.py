"""Sends dead letters again, once whatever made them unreadable has been put right."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from types import SimpleNamespace
from typing import Any

import msgspec

from retainer.kafka.cluster import Cluster
from retainer.kafka.decoder import Decoder
from retainer.kafka.producer import Producer
from retainer.kafka.topics import input_topics
from retainer.profiles.consent import IN_THE_FUTURE
from retainer.schemas.days import clock_ms
from retainer.schemas.outputs import DeadLetter
from retainer.settings.root import Settings


@dataclass
class Replayed:
    sent: int = 0
    still_bad: Counter[str] = field(default_factory=Counter)  # by reason


async def replay_dead_letters(cluster: Cluster, producer: Producer, settings: Settings) -> Replayed:
    """Sends those that today's settings accept. Repeats do no harm, so it may run again."""
    replayed, decoder = Replayed(), Decoder(settings)
    seen: set[tuple[str, int, int, int]] = set()  # a dead letter may have been delivered twice
    async for records in cluster.read_all([settings.kafka.topic("dead-letters")]):
        mended = []
        for record in records:
            with suppress(ValueError, TypeError):  # not one of ours
                letter = msgspec.json.decode(record.value, type=DeadLetter)
                origin = (letter.topic, letter.partition, letter.offset, letter.timestamp_ms)
                if origin in seen:
                    continue
                seen.add(origin)
                if reason := _why_still_bad(letter, decoder, settings):
                    replayed.still_bad[reason] += 1
                else:
                    mended.append(letter)
        # With its first timestamp, which dates an attribute and orders a correction.
        for (topic, at_ms), letters in groupby(mended, lambda m: (m.topic, m.timestamp_ms)):
            await producer.deliver(topic, [(m.key or b"", m.value) for m in letters], at_ms)
        replayed.sent += len(mended)
    return replayed


def _why_still_bad(letter: DeadLetter, decoder: Decoder, settings: Settings) -> str | None:
    if letter.truncated or letter.topic not in input_topics(settings):
        return letter.reason
    if IN_THE_FUTURE in letter.reason:  # once its time has passed, it could lift a later opt-out
        return letter.reason
    record: Any = SimpleNamespace(**msgspec.structs.asdict(letter), timestamp=letter.timestamp_ms)
    again = decoder.decode([[record]], clock_ms()).dead_letters
    return again[0].reason if again else None
