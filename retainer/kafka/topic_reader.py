"""Reads one topic's messages, in any format, by all of its mappings."""

import datetime
from collections.abc import Iterable, Iterator

from retainer.kafka.fetched import Decoded, Record
from retainer.kafka.formats import MessageFormats
from retainer.kafka.mapped import MappedReader, Message, Understood
from retainer.kafka.mapped_changes import add_changes
from retainer.kafka.picker import KEY, TIMESTAMP
from retainer.kafka.rejections import RejectedError, check_size
from retainer.kafka.topics import mappings_of
from retainer.settings.root import Settings


class TopicReader:
    def __init__(self, topic: str, formats: MessageFormats, settings: Settings) -> None:
        self._formats, self._settings = formats, settings
        self._is_theirs = topic in settings.mapped_topics
        self.readers = [MappedReader(*pair, settings) for pair in mappings_of(topic, settings)]
        self._reads_key = any(reader.picker.reads_key for reader in self.readers)
        self._reads_timestamp = any(reader.picker.reads_timestamp for reader in self.readers)

    def add_to(self, decoded: Decoded, sent: Iterable[tuple[Record, int]], now_ms: int) -> None:
        for reader, found in self.understand(decoded, sent, now_ms):
            add_changes(decoded, reader, found, self._settings, now_ms)

    def understand(
        self, decoded: Decoded, sent: Iterable[tuple[Record, int]], now_ms: int
    ) -> list[tuple[MappedReader, Understood]]:
        """Adds only the dead letters, and the count of what is ignored, to `decoded`."""
        messages = list(self._messages(decoded, sent))
        found = [(reader, reader.understand(messages, now_ms)) for reader in self.readers]
        for message in messages:
            if rejected := message.too_big or next(iter(message.rejections), None):
                decoded.reject(message.record, rejected)
            elif not message.was_read:
                decoded.ignored["deletes" if message.payload.is_delete else "filtered"] += 1
        return [(reader, understood) for reader, understood in found if understood]

    def _messages(self, decoded: Decoded, sent: Iterable[tuple[Record, int]]) -> Iterator[Message]:
        for record, sent_ms in sent:
            if record.value is None and self._is_theirs:  # one follows each delete
                decoded.ignored["tombstones"] += 1
                continue
            try:
                yield self._message(record, sent_ms)
            except RejectedError as rejected:
                decoded.reject(record, rejected)

    def _message(self, record: Record, sent_ms: int) -> Message:
        too_big = None
        try:
            check_size(len(record.value or b""))
        except RejectedError as rejected:
            if not any(reader.kind == "subscribers" for reader in self.readers):
                raise
            too_big = rejected
        payload = self._formats.read(record.value)
        if payload.is_delete and not self._is_theirs:
            raise RejectedError("tombstone", "It is a delete. To forget a subscriber, use `erase`.")
        if self._reads_key and KEY not in payload.fields:
            payload.fields[KEY] = self._formats.read_key(record.key)
        if self._reads_timestamp and TIMESTAMP not in payload.fields:
            payload.fields[TIMESTAMP] = datetime.datetime.fromtimestamp(
                sent_ms / 1000, datetime.UTC
            )
        return Message(record, sent_ms, payload, too_big)
