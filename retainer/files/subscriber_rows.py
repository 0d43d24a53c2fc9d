"""Clean rows of `subscribers` and `handsets`, as changes to merge or as messages to send."""

import datetime
from collections.abc import Iterator
from typing import Any

import polars as pl

from retainer.files.fields import DIGEST, OPTED_IN_MS, STAMPS, TIME_MS
from retainer.files.record_sums import WHO
from retainer.profiles.changes import AttributeUpdate, ConsentUpdate, Sighting, consent_updates
from retainer.profiles.consent import opt_in_ms
from retainer.profiles.details import Handset
from retainer.schemas.attributes import OPTED_IN
from retainer.schemas.days import clock_ms
from retainer.schemas.events import FILE_ORIGIN, FileOrigin
from retainer.schemas.values import Moment
from retainer.settings.root import Settings

USAGE_ENDS = "_usage_ends"  # the column that `as_messages` needs besides: `FileOrigin.usage_ends`


def attribute_updates(
    rows: pl.DataFrame, usage_ends: int | None, undated_day: int
) -> list[AttributeUpdate]:
    """Dates must be days already."""
    names = [column.name for column in rows.drop(WHO, "date", *STAMPS) if column.count()]
    files = {digest: _origin(digest, usage_ends) for digest in rows[DIGEST].unique()}
    updates = []
    for row, day, time_ms, digest, *cells in rows.select(
        WHO, "date", TIME_MS, DIGEST, *names
    ).iter_rows():
        if values := {n: cell for n, cell in zip(names, cells, strict=True) if cell is not None}:
            dated = undated_day if day is None else day
            updates.append(
                AttributeUpdate(row, dated, 0, values, time_ms, files[digest], day is None)
            )
    return updates


def consents(rows: pl.DataFrame, settings: Settings) -> list[ConsentUpdate]:
    flag, zone, now_ms = settings.alerts.opt_out_attribute, settings.time_zone, clock_ms()
    stated = rows.filter(pl.col(flag).is_not_null() | pl.col(OPTED_IN).is_not_null())
    columns = stated.select(WHO, "date", TIME_MS, flag, OPTED_IN, OPTED_IN_MS)
    updates: list[ConsentUpdate] = []
    for row, day, time_ms, opted_out, in_day, in_ms in columns.cast({pl.Date: pl.Int32}).rows():
        dated = None if day is None else Moment(day, time_ms)
        opted_in = None if in_day is None else opt_in_ms(Moment(in_day, in_ms), now_ms, zone)
        updates += consent_updates(row, dated, opted_out, opted_in, now_ms, zone)
    return updates


def sightings(rows: pl.DataFrame, who: list[int]) -> list[Sighting]:
    day = pl.col("date").to_physical()
    described = rows.select(
        "brand", "model", day, day.alias("last"), "network", "price", "screen_inches"
    )
    return list(map(Sighting, who, map(Handset, *(column.to_list() for column in described))))


def as_messages(rows: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """An empty cell is left out, since null would make its attribute unknown."""
    for row in rows.iter_rows(named=True):
        for name, stamp in (("date", TIME_MS), (OPTED_IN, OPTED_IN_MS)):
            if (time_ms := row.pop(stamp)) is not None:
                row[name] = datetime.datetime.fromtimestamp(time_ms / 1000, datetime.UTC)
        digest, usage_ends = row.pop(DIGEST), row.pop(USAGE_ENDS)
        if digest is not None:
            row[FILE_ORIGIN] = _origin(digest, usage_ends)
        yield {name: cell for name, cell in row.items() if cell is not None}


def _origin(digest: int, usage_ends: int | None) -> FileOrigin:
    return FileOrigin(f"{digest:016x}", usage_ends)
