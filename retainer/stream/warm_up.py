"""Compiles a worker's kernels before it takes any partition."""

import asyncio
import sys

import numpy as np

from retainer.features.builder import build_features
from retainer.features.usage import daily_totals
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes, Usage
from retainer.profiles.kernels import all_cached
from retainer.profiles.merge import merge
from retainer.schemas.feeds import CALLS, TOPUPS


async def load_kernels() -> None:
    """Compiling takes seconds on a new machine, which the first events should not wait for."""
    if not all_cached():  # in a child, as the compiler never gives its 120 MB back
        child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", __name__)
        await child.wait()
    await asyncio.to_thread(_run_kernels)


def _run_kernels() -> None:
    event = Usage.of(np.zeros(1, np.int32), np.zeros(1, np.int32), np.ones((1, 4), np.float32))
    profiles = Profiles.from_bytes(["nobody"], [None])
    merge(
        profiles,
        Changes(profiles.ids, {CALLS: event, TOPUPS: event._replace(totals=event.totals[:, :2])}),
    ).volumes(np.ones(len(profiles), bool))
    build_features(profiles, EMPTY_CALENDAR, {})
    profiles.to_edits()
    profiles.close_details()
    daily_totals(profiles, EMPTY_CALENDAR)


if __name__ == "__main__":
    _run_kernels()
