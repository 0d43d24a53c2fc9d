"""Forgets which records were counted, once no more can come or the subscriber is erased."""

import numpy as np

from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.profiles.details import Details, RecordMemory


def expire_records(profiles: Profiles, calendar: Calendar, late_days: int) -> None:
    first_open = {feed.key: days.closed - late_days for feed, days in calendar.items()}
    for row in np.flatnonzero(profiles.details.has("records")).tolist():
        for key, memory in profiles.details[row].records.items():
            if key in first_open:
                days = memory.days.items()
                _forget(memory, [day for day, it in days if day + it.late_by < first_open[key]])


def erase_records(details: Details, through: int) -> None:
    for key, memory in list(details.records.items()):
        memory.days = {day: counted for day, counted in memory.days.items() if day > through}
        later = {k: [r for r in own if r.day > through] for k, own in memory.sessions.items()}
        memory.sessions = {session: readings for session, readings in later.items() if readings}
        if not memory.days:
            del details.records[key]


def _forget(memory: RecordMemory, days: list[int]) -> None:
    if not days:
        return
    memory.forgotten_through = max(memory.forgotten_through, *days)
    for day in days:
        del memory.days[day]
    for key, readings in list(memory.sessions.items()):
        if recent := [at for at, reading in enumerate(readings) if reading.day in memory.days]:
            del readings[: max(recent[0] - 1, 0)]  # the one before is what it has grown from
        else:
            del memory.sessions[key]
