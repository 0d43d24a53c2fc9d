"""Draws the subscribers that a backtest replays, reading the history a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from retainer.alerts.policy import Subject, customer, lot
from retainer.features.snapshot import profiles_on
from retainer.files.history import History
from retainer.profiles.batch import Profiles
from retainer.profiles.changes import Changes, Usage
from retainer.schemas.days import NO_DAY
from retainer.settings.rules import AlertPolicy

_CHUNK_SUBSCRIBERS = 10_000
_LEAST_PART = 2048  # each part costs calls every day, and a large history leaves few of a chunk


@dataclass
class Part:
    """Some of the replayed subscribers, and their events that are still to come."""

    rows: slice
    profiles: Profiles
    to_come: Changes


def draw_parts(
    history: History, first_day: int, days: range, share: float, limits: AlertPolicy
) -> list[Part]:
    """That share of the subscribers as they stood before `days`. Accounts are drawn whole."""
    parts, count = [], 0
    for changes in _drawn(history, first_day, share, limits):
        rows = slice(count, count := count + len(changes.ids))
        to_come = changes.between(days.start, -NO_DAY)
        parts.append(Part(rows, profiles_on(changes, days.start - 1), to_come))
    return parts


def _drawn(
    history: History, first_day: int, share: float, limits: AlertPolicy
) -> Iterator[Changes]:
    held = Changes([])
    for changes in history.chunks(_CHUNK_SUBSCRIBERS, unchanging_from=first_day):
        if share < 1:
            lots = np.array([lot(f"backtest|{who}") for who in _customers(changes, limits)])
            changes = changes.only(lots < share)
        held = _joined(held, changes) if held.ids else changes
        if len(held.ids) >= _LEAST_PART:
            yield held
            held = Changes([])
    if held.ids:
        yield held


def _customers(changes: Changes, limits: AlertPolicy) -> Iterator[str]:
    name = limits.account_attribute
    updates = sorted((u for u in changes.attributes if name in u.values), key=lambda u: u.day)
    newest = {update.row: update.values for update in updates}
    for row, subscriber_id in enumerate(changes.ids):
        yield customer(limits, Subject(subscriber_id, NO_DAY, newest.get(row, {}).get, None, None))


def _joined(first: Changes, second: Changes) -> Changes:
    shift = len(first.ids)
    usage = dict(first.usage)
    for feed, later in second.usage.items():
        moved = later._replace(row=later.row + shift)
        usage[feed] = Usage.joined([usage[feed], moved]) if feed in usage else moved
    return Changes(
        first.ids + second.ids,
        usage,
        first.attributes + [u._replace(row=u.row + shift) for u in second.attributes],
        first.sightings + [seen._replace(row=seen.row + shift) for seen in second.sightings],
        consents=first.consents + [c._replace(row=c.row + shift) for c in second.consents],
    )
