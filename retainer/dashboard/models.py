"""The served versions, how far their inputs have drifted, and how a candidate compares."""

import asyncio
import datetime

import numpy as np
from msgspec import Struct

from retainer.dashboard.monitor import Monitor
from retainer.insights.drift import SAMPLE, Drift, measure_drift
from retainer.insights.scoreboard import Scoreboard
from retainer.insights.shadow import ShadowComparison, compare_probabilities
from retainer.profiles.features import build_features
from retainer.schemas.contract import LIVE_LABEL, SHADOW_LABEL, ModelName, ServedVersion
from retainer.schemas.errors import RetainerError
from retainer.scoring.versions import resolve_versions
from retainer.serving.repository import PREVIOUS_LABEL
from retainer.store.profiles import read_profiles
from retainer.store.state import read_state

_MOST_COMPARED = 100_000
_SEED = 0  # the same sample each time, so that a figure moves only when the data does


class Version(Struct):
    version: int
    role: str  # live, shadow, previous, or newest for one that is loaded and has no other
    preset: str
    trained_through: datetime.date | None
    simulated: bool
    metrics: dict[str, float]


class ModelReport(Struct):
    model: ModelName
    versions: list[Version]
    shadow: ShadowComparison | None
    drift: list[Drift] = []  # of the live version; empty with too few subscribers


class Models(Struct):
    models: list[ModelReport] = []
    sampled: int = 0  # active subscribers behind the drift figures
    problem: str | None = None


async def read_models(monitor: Monitor) -> Models:
    """As much as the servers that answer can tell."""
    report, attributes = Models(), monitor.settings.attributes
    try:
        versions = await resolve_versions(monitor.serving, attributes)
        for model, live in versions.live.items():
            shadow = versions.shadow.get(model)
            listed = await _versions(monitor, live, shadow)
            compared = shadow and compare(monitor.board, model, live.version, shadow.version)
            report.models.append(ModelReport(model, listed, compared))

        ids = monitor.board.sample_active(SAMPLE, np.random.default_rng(_SEED))
        calendar = (await read_state(monitor.redis)).calendar
        profiles = await read_profiles(monitor.redis, ids)
        profiles = profiles.where(profiles.holds_data())
    except RetainerError as error:
        report.problem = str(error)
        return report
    if len(profiles):
        features = await asyncio.to_thread(build_features, profiles, calendar, attributes)
        report.sampled = int(features.active.sum())
        for entry in report.models:
            entry.drift = measure_drift(versions.live[entry.model], profiles, features)
    return report


def compare(board: Scoreboard, model: ModelName, live: int, shadow: int) -> ShadowComparison | None:
    """On the active lines that both versions have scored."""
    names = model, f"shadow_{model}"
    by_live, by_shadow = (board.column(f"{name}.version") for name in names)
    rows = np.flatnonzero(board.column("active") & (by_live == live) & (by_shadow == shadow))
    if not len(rows):
        return None
    if len(rows) > _MOST_COMPARED:
        rows = np.random.default_rng(_SEED).choice(rows, _MOST_COMPARED, replace=False)
    one, other = (board.column(f"{name}.probability")[rows].astype(float) for name in names)
    return compare_probabilities(model, live, shadow, one, other)


async def _versions(
    monitor: Monitor, live: ServedVersion, shadow: ServedVersion | None
) -> list[Version]:
    model = live.description.model
    by_role = {
        LIVE_LABEL: live,
        SHADOW_LABEL: shadow,
        PREVIOUS_LABEL: await monitor.serving.resolve(model, PREVIOUS_LABEL),
        "newest": await monitor.serving.describe(model),
    }
    listed: dict[int, Version] = {}
    for role, served in by_role.items():
        if served and served.version not in listed:
            about = served.description
            facts = about.preset, about.trained_through, about.simulated, about.metrics
            listed[served.version] = Version(served.version, role, *facts)
    return [listed[version] for version in sorted(listed, reverse=True)]
