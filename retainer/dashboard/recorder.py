"""Feeds the insights store from the topics."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import aclosing
from typing import Any

from retainer.insights import alert_log
from retainer.insights.database import Database, read_offsets, skip_missed, write_offsets
from retainer.insights.opt_outs import opted_out_among, opted_out_ids, record_consents
from retainer.insights.respell import respell_ids
from retainer.insights.scoreboard import Scoreboard
from retainer.kafka.cluster import Cluster
from retainer.kafka.formats.output_reader import OutputReader
from retainer.schemas.outputs import Alert, Score
from retainer.settings.root import Settings
from retainer.store.state import Partition
from retainer.stream.erasures import erasures_in
from retainer.stream.opt_outs import consents_in

_RELIST_EVERY_S = 15  # also how soon it notices that Kafka is away: a reader just falls silent


class Recorder:
    """Without a board, it leaves the scores topic alone."""

    def __init__(self, database: Database, settings: Settings, board: Scoreboard | None = None):
        self._database, self._settings, self._board = database, settings, board
        topic = settings.kafka.topic
        self._erasures, self._scores = topic("erasures"), topic("scores")
        self._opt_outs = topic("opt-outs")
        self._alerts = [*settings.alert_topics, topic("withheld")]
        self._alert_reader = OutputReader(Alert, settings)
        self._score_reader = OutputReader(Score, settings)
        self._unread: dict[Partition, int] | None = None  # of what was there on connecting
        self.erased: dict[str, int] = {}
        self.erasures_seen = 0
        respell_ids(database, settings.country)
        self._recall()

    @property
    def behind(self) -> int | None:
        """How many records it has to catch up on. None until it has reached Kafka."""
        return None if self._unread is None else sum(self._unread.values())

    async def catch_up(self, cluster: Cluster) -> None:
        # These come first, so that a replay never lists such people, even for a moment.
        await self._read_to_end(cluster, [self._erasures, self._opt_outs])
        self._recall()  # another process may have read some
        await self._read_to_end(cluster, self._topics()[2:], tracked=True)

    async def follow(self, cluster: Cluster) -> None:
        """Returns when the topics have got more partitions."""
        starts, _ = await self._spans(cluster, self._topics())
        listed_at = time.monotonic()
        async with aclosing(cluster.read(starts, until_end=False)) as batches:  # type: ignore[type-var]
            async for records in batches:
                await self.record(records)
                if time.monotonic() - listed_at > _RELIST_EVERY_S:
                    if set(await cluster.partitions(self._topics())) != starts.keys():
                        return
                    listed_at = time.monotonic()

    async def record(self, records: list[Any]) -> None:
        by_topic: defaultdict[str, list[Any]] = defaultdict(list)
        for record in records:
            by_topic[record.topic].append(record)
        scores, erasures = by_topic.pop(self._scores, []), by_topic.pop(self._erasures, [])
        opt_outs = by_topic.pop(self._opt_outs, [])
        alerts = [record for of_topic in by_topic.values() for record in of_topic]
        await self._alert_reader.prepare(record.value for record in alerts)
        await self._score_reader.prepare(record.value for record in scores)
        if erasures or opt_outs or alerts:
            ours = filter(None, (self._alert_reader.read(record.value) for record in alerts))
            country, database = self._settings.country, self._database
            days, consents = erasures_in(erasures, self._settings), consents_in(opt_outs, country)
            with database:  # with their offsets, so that a crash loses neither
                alert_log.record_erasures(database, days)
                record_consents(database, consents)
                alert_log.record_alerts(database, ours, country)
                write_offsets(database, _next_offsets(erasures + opt_outs + alerts))
            self._forget(days)
            if consents and self._board is not None:
                self._board.set_opted_out(consents, opted_out_among(database, consents))
        if scores and self._board is not None:
            self._board.apply(_scores(scores, self._score_reader), self.erased)
            self._board.offsets |= _next_offsets(scores)

    def _topics(self) -> list[str]:
        scores = [] if self._board is None else [self._scores]
        return [self._erasures, self._opt_outs, *self._alerts, *scores]

    async def _read_to_end(
        self, cluster: Cluster, topics: list[str], tracked: bool = False
    ) -> None:
        starts, ends = await self._spans(cluster, topics)
        unread = {partition: end - starts[partition] for partition, end in ends.items()}
        if tracked:
            self._unread = unread
        async for records in cluster.read(starts, until_end=True):
            await self.record(records)
            unread |= {p: max(ends[p] - offset, 0) for p, offset in _next_offsets(records).items()}
        unread.clear()

    async def _spans(
        self, cluster: Cluster, topics: list[str]
    ) -> tuple[dict[Partition, int], dict[Partition, int]]:
        """Where to read each partition from, and where it ends now."""
        stored = read_offsets(self._database) | ({} if self._board is None else self._board.offsets)
        extents = await cluster.extents(await cluster.partitions(topics))
        starts = {}
        for partition, (first, end, _) in extents.items():
            offset = stored.get(partition, 0)
            if offset < first and partition[0] in self._alerts:
                with self._database:
                    skip_missed(self._database, partition, first)
            starts[partition] = offset if first <= offset <= end else first  # beyond: a new topic
        return starts, {partition: extent.end for partition, extent in extents.items()}

    def _recall(self) -> None:
        self._forget(alert_log.erased_days(self._database))
        if self._board is not None:
            self._board.set_opted_out(None, opted_out_ids(self._database))

    def _forget(self, days: dict[str, int]) -> None:
        self.erased |= {name: max(day, self.erased.get(name, day)) for name, day in days.items()}
        self.erasures_seen += len(days)
        if self._board is not None:
            self._board.erase(days)


def _scores(records: list[Any], reader: OutputReader[Score]) -> Iterator[Score | str]:
    for record in records:
        if record.value is None:
            yield (record.key or b"").decode(errors="replace")
        elif score := reader.read(record.value):
            yield score


def _next_offsets(records: list[Any]) -> dict[Partition, int]:
    return {(record.topic, record.partition): record.offset + 1 for record in records}
