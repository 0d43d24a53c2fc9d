"""Sends the rows of files into the input topics."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator

import msgspec
import polars as pl

from retainer.files.history import History
from retainer.files.record_keys import KEY, READING_MS
from retainer.files.subscriber_rows import USAGE_ENDS, as_messages
from retainer.kafka.producer import Message, Producer
from retainer.profiles.calendar import newest_days
from retainer.schemas.days import WINDOW_DAYS
from retainer.schemas.events import CUMULATIVE, DESCRIPTIONS, FROM_FILE, RECORD_ID, RECORD_KEY
from retainer.settings.root import Settings


def window_starts(history: History) -> dict[str, int]:
    """Usage before these days has left every window by the time the files end."""
    newest = newest_days(history.filled, history.feeds)
    return {feed.name: day - WINDOW_DAYS + 1 for feed, day in newest.items()}


async def send(
    history: History,
    producer: Producer,
    settings: Settings,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Counter[str]:
    """Returns how many messages went to each topic."""
    sent: Counter[str] = Counter()
    for source, frame in in_order(history):
        await producer.deliver(settings.kafka.topic(source), to_messages(frame, source, settings))
        sent[source] += len(frame)
        on_progress(len(frame))
    return sent


def to_messages(frame: pl.DataFrame, source: str, settings: Settings) -> list[Message]:
    keys = frame["subscriber_id"].cast(pl.Binary).to_list()
    renamed = settings.kafka.fields.get(source, {})
    if source == "subscribers":
        rows = ({renamed.get(n, n): cell for n, cell in row.items()} for row in as_messages(frame))
        return list(zip(keys, map(msgspec.json.encode, rows), strict=True))
    if source in settings.record_feeds:
        is_reading = pl.col(READING_MS) > 0
        read_at = pl.col(READING_MS).cast(pl.Datetime("ms")).dt.to_string("%FT%T%.3fZ")
        frame = frame.with_columns(
            pl.when(is_reading).then(read_at).otherwise(pl.col("date").cast(str)).alias("date"),
            pl.when(is_reading).then(pl.col(KEY).cast(str)).alias(RECORD_ID),
            is_reading.alias(CUMULATIVE),
        )
        frame = frame.rename({KEY: RECORD_KEY}).drop(READING_MS)
    elif source not in DESCRIPTIONS:
        frame = frame.with_columns(pl.lit(True).alias(FROM_FILE))
    lines = frame.rename(renamed, strict=False).write_ndjson().encode().splitlines()
    return list(zip(keys, lines, strict=True))


def in_order(
    history: History, first_day: int | None = None, last_day: int | None = None
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Who they are first, then the feeds side by side, oldest day first, as life sends them."""

    def frames(source: str, start: int | None) -> Iterator[tuple[str, pl.DataFrame]]:
        found = history.messages(source, start, last_day, stamped=True, as_given=True)
        return ((source, rows) for rows in found if len(rows))

    for source, rows in frames("subscribers", first_day):
        yield source, rows.with_columns(pl.lit(history.last_day, pl.Int32).alias(USAGE_ENDS))
    yield from frames("handsets", first_day)
    starts = window_starts(history)
    # From a day sooner, for the reading that a session's first share has grown from.
    starts |= {feed.records_name: starts[feed.name] - 1 for feed in history.record_feeds}
    feeds = (frames(source, first_day or start) for source, start in starts.items())
    yield from heapq.merge(*feeds, key=lambda batch: batch[1]["date"][0])
