"""The fixed stream of the fault test: simulated history, and three live days cut into slices."""

import json
import random
from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from retainer.files.history import open_history
from retainer.schemas.days import to_date
from retainer.settings.root import Settings
from tests.deployment import YESTERDAY, call_event

FEEDS = ("calls", "data")
LIVE_DAYS = range(YESTERDAY - 2, YESTERDAY + 1)
OLD_UNTIL = YESTERDAY - 120  # these days are left for the backfill that runs beside live traffic
PLANTED_PER_SLICE = 2
TEXTS_PER_DAY = 3  # single records of each regular


@dataclass
class Slice:
    events: list = field(default_factory=list)  # of (topic name, bytes)
    closes: int | None = None  # the day that is complete once it has been sent

    def add(self, name, event):
        self.events.append((name, json.dumps(event).encode()))


@dataclass
class Stream:
    slices: list
    planted: list  # silent for weeks, so their risk stays high
    bad: set
    regulars: list  # they have a record on each live day of both feeds


def build_stream(history, folder, slice_count):
    """Writes the folders `recent`, `old` and `whole` (both), and returns the live part."""
    planted = [f"planted-{n}" for n in range(slice_count * PLANTED_PER_SLICE)]
    with open_history([history], Settings()) as files:
        rows = {
            source: pl.concat(files.messages(source))
            for source in (*FEEDS, "subscribers", "handsets")
        }
    faded = [  # on every fifth day each, or their going would look like an outage
        call_event(name, YESTERDAY - ago, out_calls=5)
        for number, name in enumerate(planted)
        for ago in range(20 + number % 5, 170, 5)
    ]
    faded = pl.DataFrame(faded).with_columns(pl.col("date").str.to_date())
    rows["calls"] = pl.concat([rows["calls"], faded], how="diagonal_relaxed")

    day = pl.col("date").to_physical()
    for name, sources, span in (
        ("old", FEEDS, day <= OLD_UNTIL),
        ("recent", FEEDS, (day > OLD_UNTIL) & (day < LIVE_DAYS[0])),
        ("recent", ("subscribers", "handsets"), pl.lit(True)),
        ("whole", FEEDS, day < LIVE_DAYS[0]),
        ("whole", ("subscribers", "handsets"), pl.lit(True)),
    ):
        (folder / name).mkdir(exist_ok=True)
        for source in sources:
            rows[source].filter(span).write_parquet(folder / name / f"{source}.parquet")

    events = [event for live in LIVE_DAYS for event in _events_of_day(rows, live)]
    used = Counter(event["subscriber_id"] for _, _, event in events)
    regulars = sorted(name for name, count in used.items() if count == max(used.values()))
    stream = Stream([Slice() for _ in range(slice_count)], planted, set(), regulars)
    for position, (live, name, event) in enumerate(events):
        number = position * slice_count // len(events)
        stream.slices[number].add(name, event)
        if live > LIVE_DAYS[0]:
            stream.slices[number].closes = live - 1
    texts = [
        {"subscriber_id": name, "date": f"{to_date(live)} {hour}:00"}
        for live in LIVE_DAYS
        for name in regulars
        for hour in range(10, 10 + TEXTS_PER_DAY)
    ]
    for position, text in enumerate(texts):
        # With the first of that day's totals, so that no repair finds a closed day without any.
        number = position // (len(regulars) * TEXTS_PER_DAY) * slice_count // 4
        for again in (0, 1 + position % 4):  # each comes twice, some after their day has closed
            stream.slices[number + again].add("records.sms", text)
    for number, part in enumerate(stream.slices):
        for name in planted[number::slice_count]:
            part.add(
                "subscribers",
                {"subscriber_id": name, "date": str(to_date(YESTERDAY)), "watched": True},
            )
        bad = f"not JSON, number {number}".encode()
        part.events.append((FEEDS[number % 2], bad))
        stream.bad.add(bad)
        random.Random(number).shuffle(part.events)
    return stream


def _events_of_day(rows, day):
    """A subscriber's running totals on both feeds lie close together, so that workers race."""
    events = []
    for feed in FEEDS:
        for row in rows[feed].filter(pl.col("date") == to_date(day)).iter_rows(named=True):
            for field_name in rows[feed].columns[2:]:  # a field each: losing any one of them shows
                event = {"subscriber_id": row["subscriber_id"], "date": str(row["date"])}
                events.append((day, feed, event | {field_name: row[field_name] or 0}))
    return sorted(events, key=lambda event: event[2]["subscriber_id"])
