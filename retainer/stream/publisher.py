"""Drains outbox entries to Kafka."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

import msgspec

from retainer.kafka.formats.output_writer import OutputWriter
from retainer.kafka.producer import Message, Producer
from retainer.profiles.batch import Profiles
from retainer.schemas.contract import ModelName
from retainer.schemas.events import Erasure
from retainer.schemas.outputs import Alert, Score
from retainer.scoring.scores import Prediction, score_messages
from retainer.settings.root import Settings
from retainer.store.connection import Connection
from retainer.store.outbox import Entry, abandoned_entries, acknowledge
from retainer.store.profiles import read_profiles

_encode = msgspec.json.Encoder().encode
_ENVELOPE_BYTES = 900  # a dead letter's fields besides the original bytes


class Publisher:
    def __init__(self, redis: Connection, producer: Producer, settings: Settings) -> None:
        self._redis = redis
        self._producer = producer
        self._settings = settings
        self._outputs = OutputWriter(settings.kafka)

    async def drain(
        self,
        entries: list[Entry],
        profiles: Profiles,
        shadow: Mapping[ModelName, Prediction] | None = None,
    ) -> None:
        """Delivers what the entries owe, then clears them. `profiles` holds all that they name."""
        rows = {subscriber_id: row for row, subscriber_id in enumerate(profiles.ids)}
        scores = score_messages(profiles, shadow)
        by_topic: defaultdict[str, list[Message]] = defaultdict(list)
        for entry in entries:
            its_scores = [scores[rows[i]] for i in entry.payload.scored_ids]
            await self._add_messages(by_topic, entry, its_scores)
        await asyncio.gather(*(self._producer.deliver(*item) for item in by_topic.items()))

        async def clear(entry: Entry) -> None:
            ids = entry.payload.scored_ids
            revisions = profiles.fixed["revision"][[rows[i] for i in ids]]
            # Another worker may have sent a newer score before ours arrived. Sending the newest
            # again keeps it last in the topic.
            while ids := await acknowledge(self._redis, entry, ids, revisions):
                newest = await read_profiles(self._redis, ids)
                messages = await self._keyed(ids, score_messages(newest))
                await self._producer.deliver(self._settings.kafka.topic("scores"), messages)
                revisions = newest.fixed["revision"]

        await asyncio.gather(*map(clear, entries))

    async def record(self, erasures: list[Erasure]) -> None:
        # A key of its own, or compaction could leave an old deletion in place of a later erasure.
        messages = [
            (f"{e.subscriber_id}|{e.date}".encode(), msgspec.json.encode(e)) for e in erasures
        ]
        await self._producer.deliver(self._settings.kafka.topic("erasures"), messages)

    async def drain_abandoned(self, older_than_s: float) -> None:
        for entry in await abandoned_entries(self._redis, older_than_s):
            profiles = await read_profiles(self._redis, entry.payload.scored_ids)
            rows = {subscriber_id: row for row, subscriber_id in enumerate(profiles.ids)}
            flag = self._settings.alerts.opt_out_attribute
            for alert in entry.payload.alerts:  # an opt-out may have come while it waited
                if profiles.details[rows[alert.subscriber_id]].opted_out(flag) is True:
                    alert.withheld = "opted_out"
            await self.drain([entry], profiles)

    async def _add_messages(
        self, by_topic: defaultdict[str, list[Message]], entry: Entry, scores: list[Score | None]
    ) -> None:
        kafka = self._settings.kafka
        for alert in entry.payload.alerts:
            topic = self._topic_of(alert)
            encode = await self._outputs.encoder(topic, Alert)
            by_topic[topic].append((alert.subscriber_id.encode(), encode(alert)))
        by_topic[kafka.topic("scores")] += await self._keyed(entry.payload.scored_ids, scores)
        for opt_out in entry.payload.opt_outs:
            # A key of its own: two workers may publish out of order, and compaction keeps the last.
            key = "|".join(map(str, msgspec.structs.astuple(opt_out)))
            by_topic[kafka.topic("opt-outs")].append((key.encode(), _encode(opt_out)))
        topic = kafka.topic("dead-letters")
        room = max(self._producer.limit_bytes(topic) - _ENVELOPE_BYTES, 0) * 3 // 4  # for base64
        for letter in entry.payload.dead_letters:
            origin = f"{letter.topic}:{letter.partition}:{letter.offset}"
            by_topic[topic].append((origin.encode(), _encode(letter.cut_to(room))))

    def _topic_of(self, alert: Alert) -> str:
        if alert.withheld:
            return self._settings.kafka.topic("withheld")
        rule = self._settings.rules.get(alert.rule)  # it may be gone since the alert was raised
        return (rule and rule.topic) or self._settings.kafka.topic("alerts")

    async def _keyed(self, ids: list[str], scores: list[Score | None]) -> list[Message]:
        if not any(scores):  # so an erasure's tombstones need no schema registry
            return [(name.encode(), None) for name in ids]
        encode = await self._outputs.encoder(self._settings.kafka.topic("scores"), Score)
        return [
            (name.encode(), encode(score) if score else None)
            for name, score in zip(ids, scores, strict=True)
        ]
