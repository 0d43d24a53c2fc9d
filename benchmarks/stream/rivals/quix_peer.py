"""The tuned peer: Quix Streams, a batching sink, packed windows, NumPy, overlapping gRPC calls.

Usage: python -m benchmarks.stream.rivals.quix_peer COMMIT_INTERVAL_S BATCH
"""

import datetime
import gc
import sys
from collections import deque

import msgspec
import numpy as np
from confluent_kafka import Producer
from quixstreams import Application
from quixstreams.sinks import BaseSink
from redis import Redis

from retainer.schemas.days import to_day
from retainer.settings.load import load_settings

from .packed import FEEDS, Packed
from .stock import StockScorer
from .windows import merge_events

IN_FLIGHT = 3


def decoder(feed):
    fields = [("subscriber_id", str), ("date", datetime.date)]
    fields += [(name, float | None, None) for name in FEEDS[feed].field_names]
    return msgspec.json.Decoder(msgspec.defstruct(feed, fields, gc=False)).decode


class ScoringSink(BaseSink):
    """Holds raw values until the checkpoint, across partitions, and scores each subscriber once."""

    def __init__(self, settings, batch):
        super().__init__()
        self._batch = batch
        self._kafka, self._scorer = settings.kafka, StockScorer(settings)
        self._redis = Redis.from_url(
            settings.redis.url.get_secret_value(), socket_read_size=1 << 20
        )
        self._key = f"{settings.redis.key_prefix}:{{0}}:p:"
        self._producer = Producer(
            {
                "bootstrap.servers": settings.kafka.servers,
                "enable.idempotence": True,
                "linger.ms": 2,
            }
        )
        self._raw = {settings.kafka.topic(feed): [] for feed in FEEDS}
        self._decoders = [decoder(feed) for feed in FEEDS]

    def add(self, value, key, timestamp, headers, topic, partition, offset):
        self._raw[topic].append(value)

    def flush(self):
        rows, feeds = {}, []
        for raw, decode in zip(self._raw.values(), self._decoders, strict=True):
            events = [msgspec.structs.astuple(decode(value)) for value in raw]
            raw.clear()
            ids, dates, *totals = zip(*events, strict=True) if events else [()] * 6
            days = {date: to_day(date) for date in set(dates)}
            feeds.append((
                np.array([rows.setdefault(name, len(rows)) for name in ids], np.int32),
                np.array([days[date] for date in dates], np.int32),
                np.array(totals, np.float32).T,
            ))  # fmt: skip
        ids, pending = list(rows), deque()
        for start in range(0, len(ids), self._batch):
            pending.append(self._submit(ids[start : start + self._batch], start, feeds))
            if len(pending) == IN_FLIGHT:
                self._finish(pending.popleft())
        for submitted in pending:
            self._finish(submitted)
        self._producer.flush()

    def _submit(self, ids, start, feeds):
        profiles = Packed.from_bytes(ids, self._redis.mget([self._key + name for name in ids]))
        for feed, (rows, days, totals) in enumerate(feeds):
            ours = (rows >= start) & (rows < start + len(ids))
            merge_events(profiles, feed, rows[ours] - start, days[ours], totals[ours])
        return self._scorer.submit(profiles)

    def _finish(self, submitted):
        profiles = submitted[0]
        scores, alerts = self._scorer.collect(submitted)
        for name, messages in (("alerts", alerts), ("scores", scores)):
            topic = self._kafka.topic(name)
            for key, value in messages:
                self._producer.produce(topic, value, key)
        keys = (self._key + name for name in profiles.ids)
        self._redis.mset(dict(zip(keys, profiles.to_bytes(), strict=True)))


def main(commit_interval_s, batch):
    settings = load_settings()
    app = Application(
        settings.kafka.servers,
        consumer_group=settings.kafka.group,
        auto_offset_reset="earliest",
        commit_interval=commit_interval_s,
        commit_every=16_384,
        consumer_poll_timeout=commit_interval_s,
        consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100},
        auto_create_topics=False,
        loglevel="WARNING",
    )
    sink = ScoringSink(settings, batch)
    for feed in FEEDS:
        app.dataframe(app.topic(settings.kafka.topic(feed), value_deserializer="bytes")).sink(sink)
    gc.freeze()
    gc.set_threshold(100_000)
    bytes(32_000_000)  # as in Retainer, so that glibc keeps the batches' buffers
    app.run()


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
