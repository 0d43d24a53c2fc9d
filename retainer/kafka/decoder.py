"""Turns fetched records into changes and dead letters. The time is an argument."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from retainer.kafka.fetched import Decoded, Record
from retainer.kafka.formats import MessageFormats
from retainer.kafka.own_form import Events, OwnForm
from retainer.kafka.picker import KEY
from retainer.kafka.rejections import RejectedError
from retainer.kafka.timestamps import believable_timestamps
from retainer.kafka.topics import input_topics, mappings_of
from retainer.profiles.changes import Changes, Counting
from retainer.schemas.days import day_at, to_date
from retainer.settings.root import Settings

if TYPE_CHECKING:
    from retainer.kafka.topic_reader import TopicReader


class Decoder:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._formats, kafka = (
            settings,
            MessageFormats(settings.kafka),
            settings.kafka,
        )
        self._own_forms = {
            kafka.topic(name): OwnForm(source, kafka.fields.get(name, {}), settings)
            for name, source in (settings.sources | {"erasures": "erasures"}).items()
            if name != "subscribers"
        }
        self._with_keys = {
            topic
            for topic in input_topics(settings)
            for _, mapping in mappings_of(topic, settings)
            if KEY in repr((mapping.columns, mapping.keep, mapping.drop))
        }
        self._readers: dict[str, TopicReader] = {}
        for topic in settings.mapped_topics:  # so that a bad mapping shows at the start
            self.reader(topic)

    def reader(self, topic: str) -> "TopicReader":
        """Messages in our own form never need one, nor the time and memory that Polars takes."""
        if topic not in self._readers:
            from retainer.kafka.topic_reader import TopicReader

            self._readers[topic] = TopicReader(topic, self._formats, self._settings)
        return self._readers[topic]

    async def prepare(self, fetched: Iterable[Sequence[Record]]) -> None:
        """Before `decode`. Raises `UnavailableError` while a schema cannot be had."""
        for records in filter(None, fetched):
            keys = (r.key for r in records) if records[0].topic in self._with_keys else ()
            await self._formats.prepare(chain([record.value for record in records], keys))

    def decode(self, fetched: Iterable[Sequence[Record]], now_ms: int) -> Decoded:
        """`fetched` holds lists of records, each in order and from one partition."""
        zone = self._settings.time_zone
        decoded = Decoded(Changes([], counting=Counting(zone, self._settings.records.late_days)))
        tomorrow = to_date(day_at(now_ms / 1000, zone) + 1)
        valid: defaultdict[str, Events] = defaultdict(lambda: Events([], [], []))
        others: defaultdict[str, list[tuple[Record, int]]] = defaultdict(list)
        for records in filter(None, fetched):
            topic = records[0].topic
            timestamps_ms = believable_timestamps([r.timestamp for r in records], now_ms)
            if topic == self._settings.kafka.topic("erasures"):
                for record, sent_ms in zip(records, timestamps_ms, strict=True):
                    if rejected := self._try_own_form(valid, [record], [sent_ms], tomorrow):
                        decoded.reject(record, rejected)
            # All of a partition's go the same way, as the order around a correction matters.
            elif (
                topic in others
                or topic not in self._own_forms
                or self._try_own_form(valid, records, timestamps_ms, tomorrow)
            ):
                others[topic] += zip(records, timestamps_ms, strict=True)
        for topic, events in valid.items():
            self._own_forms[topic].add_to(decoded, events)
        for topic, sent in others.items():
            self.reader(topic).add_to(decoded, sent, now_ms)
        decoded.changes.ids = list(decoded.rows)
        return decoded

    def _try_own_form(
        self,
        valid: defaultdict[str, Events],
        records: Sequence[Record],
        timestamps_ms: list[int],
        tomorrow: datetime.date,
    ) -> RejectedError | None:
        try:
            events, ids = self._own_forms[records[0].topic].parse(records, tomorrow)
        except RejectedError as rejected:
            return rejected
        held = valid[records[0].topic]
        held.events.extend(events)
        held.ids.extend(ids)
        held.timestamps_ms.extend(timestamps_ms)
        return None


def by_partition(records: Iterable[Record]) -> list[list[Record]]:
    lists = defaultdict(list)
    for record in records:
        lists[record.topic, record.partition].append(record)
    return list(lists.values())
