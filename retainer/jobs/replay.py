"""Sends dead letters again, once whatever made them unreadable has been put right."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from retainer.files.record_keys import KEY, READING_MS
from retainer.jobs.send import to_messages
from retainer.kafka.cluster import Cluster
from retainer.kafka.decoder import Decoder, by_partition
from retainer.kafka.producer import Producer
from retainer.kafka.topics import input_topics, mappings_of
from retainer.profiles.changes import Records
from retainer.profiles.consent import IN_THE_FUTURE
from retainer.profiles.details import UNKNOWN_AMOUNT
from retainer.schemas.days import clock_ms
from retainer.schemas.feeds import Feed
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
        for letter in _letters(records):
            origin = (letter.topic, letter.partition, letter.offset, letter.timestamp_ms)
            if origin not in seen:
                seen.add(origin)
                if _may_be_mended(letter, settings):
                    fields = msgspec.structs.asdict(letter)
                    mended.append(SimpleNamespace(**fields, timestamp=letter.timestamp_ms))
                else:
                    replayed.still_bad[letter.reason] += 1
        await _send_again(mended, decoder, producer, settings, replayed)
    return replayed


def _letters(records: list[Any]) -> Iterator[DeadLetter]:
    for record in records:
        with suppress(ValueError, TypeError):  # not one of ours
            yield msgspec.json.decode(record.value, type=DeadLetter)


def _may_be_mended(letter: DeadLetter, settings: Settings) -> bool:
    return not (
        letter.truncated
        or letter.topic not in input_topics(settings)
        or letter.kind in ("too_late", "too_many")
        or IN_THE_FUTURE in letter.reason  # once its time has passed, it could lift a later opt-out
    )


async def _send_again(
    records: list[Any], decoder: Decoder, producer: Producer, settings: Settings, tally: Replayed
) -> None:
    fetched = by_partition(records)
    await decoder.prepare(fetched)
    decoded = decoder.decode(fetched, clock_ms())
    tally.still_bad.update(letter.reason for letter in decoded.dead_letters)
    tally.sent += len(records) - len(decoded.dead_letters)
    done = {(letter.topic, letter.partition, letter.offset) for letter in decoded.dead_letters}
    # A record keeps its key this way. At a new offset, one without an id would count again.
    for feed, single in decoded.changes.records.items():
        messages = to_messages(
            _as_rows(feed, single, decoded.changes.ids), feed.records_name, settings
        )
        await producer.deliver(settings.kafka.topic(feed.records_name), messages)
        done |= {
            (record.topic, record.partition, record.offset)
            for record in single.origin
            if all(mapping.has_records for _, mapping in mappings_of(record.topic, settings))
        }
    others = [r for r in records if (r.topic, r.partition, r.offset) not in done]
    # With its first timestamp, which dates an attribute and orders a correction.
    for (topic, at_ms), some in groupby(others, lambda r: (r.topic, r.timestamp)):
        await producer.deliver(topic, [(r.key or b"", r.value) for r in some], at_ms)


def _as_rows(feed: Feed, records: Records, ids: list[str]) -> pl.DataFrame:
    amounts = np.where(records.amounts == UNKNOWN_AMOUNT, np.nan, records.amounts / 1000)
    return pl.DataFrame(
        amounts, list(feed.field_names), orient="row", nan_to_null=True
    ).with_columns(
        pl.Series("subscriber_id", [ids[row] for row in records.row]),
        pl.Series("date", records.day).cast(pl.Date),
        pl.Series(KEY, records.key),
        pl.Series(READING_MS, records.reading_ms),
    )
