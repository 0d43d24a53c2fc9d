"""Turns profiles back into events, to merge those that one subscriber has under several ids."""

import numpy as np

from retainer.profiles.batch import Profiles
from retainer.profiles.changes import (
    AttributeUpdate,
    Changes,
    ConsentUpdate,
    Erased,
    Sighting,
    Usage,
)
from retainer.profiles.codes import TOTALS
from retainer.profiles.details import Details, RecordMemory
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import WINDOW_FIELDS, Feed, Feeds, Field


def as_events(profiles: Profiles, new_ids: list[str], feeds: Feeds) -> Changes:
    """All but the alerts, under each profile's new id. Several may have the same one."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(new_ids))}
    rows = np.array([numbers[name] for name in new_ids], np.int32)
    levels = {key for feed in feeds if feed.is_level for key in feed.windows}
    usage = {
        _window_as_feed(key, key in levels): _usage(profiles, key, rows)
        for key, _ in profiles.windows.items()
    }
    changes = Changes(list(numbers), usage)
    erased_through = profiles.fixed["erased_through"].tolist()
    for row, details, erased in zip(rows.tolist(), profiles.details, erased_through, strict=True):
        for name, (day, at_ms, value, sent_ms) in details.attributes.items():
            times = (sent_ms, at_ms) if sent_ms else (at_ms, None)
            changes.attributes.append(AttributeUpdate(row, day, times[0], {name: value}, times[1]))
        changes.sightings += [Sighting(row, handset) for handset in details.handsets]
        changes.erasures += [Erased(row, erased)] * (erased > NO_DAY)
        changes.consents += ConsentUpdate.restoring(row, details.consent) if details.consent else []
    return changes


def inherit_alerts(heir: Details, former: Details, former_id: str, is_new: bool) -> None:
    """Keeps the cooldowns, and with `drawn_as` the line's place in the holdout and its contacts."""
    if not heir.alerts and (former.alerts or (is_new and heir.drawn_as is None)):
        heir.drawn_as = former.drawn_as or former_id
    for name, state in former.alerts.items():
        if name not in heir.alerts or state.fired_on > heir.alerts[name].fired_on:
            heir.alerts[name] = state


def inherit_records(heir: Details, former: Details) -> None:
    """Of a day that both have, the fuller memory is kept, as its totals are."""
    for key, theirs in former.records.items():
        own = heir.records.setdefault(key, RecordMemory())
        own.forgotten_through = max(own.forgotten_through, theirs.forgotten_through)
        own.sessions = theirs.sessions | own.sessions
        for day, counted in theirs.days.items():
            own.days[day] = max(own.days.get(day, counted), counted, key=lambda it: len(it.keys))


def _window_as_feed(key: int, is_level: bool) -> Feed:
    """So that those of feeds which are no longer declared move too."""
    fields = (Field("", ""),) * WINDOW_FIELDS
    return Feed(f"window {key}", "", fields, (), "level" if is_level else "totals", fixed_key=key)


def _usage(profiles: Profiles, key: int, new_rows: np.ndarray) -> Usage:
    window = profiles.windows[key]
    first_days = window.newest - WINDOW_DAYS + 1
    rows, days, codes = window.records()
    parts = [Usage.of(new_rows[rows], days, TOTALS[codes])]
    for row in np.flatnonzero(profiles.details.has("corrections")):
        for of_window, day, field, sent_ms in profiles.details[row].corrections:
            if of_window == key and first_days[row] <= day <= window.newest[row]:
                totals = np.full((1, WINDOW_FIELDS), np.nan, np.float32)
                totals[0, field] = TOTALS[window.codes[row, day - first_days[row], field]]
                event = Usage.of(new_rows[[row]], np.array([day], np.int32), totals)
                event.correction[0], event.timestamp_ms[0] = True, sent_ms
                parts.append(event)
    return Usage.joined(parts)
