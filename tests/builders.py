"""Small ways to make events, records and profiles."""

import json
from types import SimpleNamespace

import numpy as np

from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import EMPTY_CALENDAR, NOT_BEGUN, FeedCalendar
from retainer.profiles.changes import AttributeUpdate, Changes, Sighting, Usage
from retainer.profiles.details import Handset
from retainer.profiles.merge import merge
from retainer.schemas.feeds import CALLS, DATA

TODAY = 20_000  # 2024-10-04
NOW_MS = TODAY * 86_400_000 + 43_200_000  # noon, in UTC


def usage(*events):
    """Each event is (day, totals) or (day, totals, timestamp_ms, is_correction), for row 0."""
    full = [(*event, 0, False)[:4] for event in events]
    return Usage(
        np.zeros(len(full), np.int32),
        np.array([event[0] for event in full], np.int32),
        np.array([event[1] for event in full], np.float32).reshape(len(full), -1 if full else 4),
        np.array([event[3] for event in full], bool),
        np.array([event[2] for event in full], np.int64),
    )


def changes(calls=(), data=(), attributes=None, handsets=(), subscriber="a"):
    """One subscriber's events. A handset is (day, brand, model)."""
    return Changes(
        [subscriber],
        {CALLS: usage(*calls), DATA: usage(*data)},
        [AttributeUpdate(0, TODAY - 1, 0, attributes)] if attributes else [],
        [Sighting(0, Handset(brand, model, day, day)) for day, brand, model in handsets],
    )


def profile(*batches):
    """Stored and read back between batches, as a worker does."""
    profiles = Profiles.blank(batches[0].ids)
    for batch in batches:
        merge(profiles, batch)
        profiles = Profiles.from_bytes(profiles.ids, profiles.to_bytes())
    return profiles


def closed_through(day, unhealthy=()):
    feed = FeedCalendar(day, day - 179, tuple(unhealthy))
    return calendar_of(feed, feed)


def calendar_of(calls, data=NOT_BEGUN):
    return EMPTY_CALENDAR | {CALLS: calls, DATA: data}


def record(topic, value, offset=0, timestamp=TODAY * 86_400_000):
    encoded = json.dumps(value).encode() if isinstance(value, dict) else value
    return SimpleNamespace(
        topic=topic, partition=0, offset=offset, timestamp=timestamp, key=None, value=encoded
    )
