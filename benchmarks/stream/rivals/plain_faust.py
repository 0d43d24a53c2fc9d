"""Faust as its tutorials have it: records, `take()`, a Redis hash of days, and batched gRPC."""

import asyncio
import datetime
import json
import tempfile

import faust
import msgspec
import numpy as np
from redis.asyncio import Redis

from retainer.profiles.codes import ABSENT, TOTALS
from retainer.profiles.details import Details
from retainer.schemas.days import WINDOW_DAYS, to_date, to_day
from retainer.settings.load import load_settings

from .packed import FEEDS, Packed
from .stock import StockScorer
from .windows import merge_events

BATCH = 256


class Calls(faust.Record):
    subscriber_id: str
    date: str
    out_calls: float = None
    out_seconds: float = None
    in_calls: float = None
    in_seconds: float = None


class Data(faust.Record):
    subscriber_id: str
    date: str
    sessions: float = None
    seconds: float = None
    up_bytes: float = None
    down_bytes: float = None


def as_hashes(profiles):
    """By key: a field per feed and day, and one for all the rest."""
    hashes, profiles = {}, Packed.of(profiles)
    for name, fixed, details in zip(profiles.ids, profiles.fixed, profiles.details, strict=True):
        fields = hashes[f"days:{name}"] = {"details": msgspec.json.encode(details)}
        for feed, codes, newest in zip(FEEDS, fixed["codes"], fixed["newest"], strict=True):
            for at in np.flatnonzero(codes[:, 0] != ABSENT):
                totals = dict(zip(FEEDS[feed].field_names, TOTALS[codes[at]].tolist(), strict=True))
                fields[f"{feed}:{to_date(newest - WINDOW_DAYS + 1 + at)}"] = json.dumps(totals)
    return hashes


def from_hashes(ids, hashes):
    profiles, events = Packed.from_bytes(ids, [None] * len(ids)), {feed: [] for feed in FEEDS}
    for row, fields in enumerate(hashes):
        profiles.details[row] = msgspec.json.decode(fields.pop("details"), type=Details)
        for field, totals in fields.items():
            feed, _, date = field.partition(":")
            day = to_day(datetime.date.fromisoformat(date))
            events[feed].append((row, day, *json.loads(totals).values()))
    for feed, listed in enumerate(events.values()):
        table = np.array(listed, float).reshape(-1, 6)
        rows, days = table[:, :2].T.astype(np.int32)
        newest = np.zeros(len(ids), np.int32)
        np.maximum.at(newest, rows, days)
        recent = days > newest[rows] - WINDOW_DAYS
        merge_events(profiles, feed, rows[recent], days[recent], table[recent, 2:])
    return profiles


def main():
    settings = load_settings()
    kafka, scorer = settings.kafka, StockScorer(settings)
    asyncio.set_event_loop(asyncio.new_event_loop())
    app = faust.App(
        kafka.group,
        broker=f"kafka://{kafka.servers}",
        web_enabled=False,
        datadir=tempfile.mkdtemp(),
        topic_disable_leader=True,
    )
    redis = Redis.from_url(settings.redis.url.get_secret_value(), decode_responses=True)
    outputs = [
        app.topic(kafka.topic(name), key_serializer="raw", value_serializer="raw")
        for name in ("scores", "alerts")
    ]
    one_at_a_time = asyncio.Lock()  # or the two agents would score each other's stale reads

    async def handle(feed, events):
        ids = list(dict.fromkeys(event.subscriber_id for event in events))
        pipeline = redis.pipeline(transaction=False)
        for event in events:
            totals = {name: getattr(event, name) for name in FEEDS[feed].field_names}
            pipeline.hset(f"days:{event.subscriber_id}", f"{feed}:{event.date}", json.dumps(totals))
        for name in ids:
            pipeline.hgetall(f"days:{name}")
        profiles = from_hashes(ids, (await pipeline.execute())[len(events) :])
        scores, alerts = await asyncio.to_thread(scorer.collect, scorer.submit(profiles))
        for name, _ in alerts:
            await redis.hset(
                f"days:{name}", "details", msgspec.json.encode(profiles.details[ids.index(name)])
            )
        for topic, messages in zip(outputs, (scores, alerts), strict=True):
            for key, value in messages:
                await topic.send(key=key.encode(), value=value)

    for feed, record in zip(FEEDS, (Calls, Data), strict=True):

        async def agent(stream, feed=feed):
            async for events in stream.take(BATCH, within=0.1):
                async with one_at_a_time:
                    await handle(feed, events)

        app.agent(app.topic(kafka.topic(feed), value_type=record), name=feed)(agent)
    app.finalize()
    faust.Worker(app, loglevel="warning").execute_from_commandline()


if __name__ == "__main__":
    main()
