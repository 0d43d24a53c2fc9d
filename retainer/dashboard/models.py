"""The served versions, how far their inputs have drifted, and how a candidate compares."""

import asyncio

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from retainer.dashboard.monitor import Monitor
from retainer.features.builder import build_features
from retainer.features.snapshot import drop_open_days
from retainer.insights.drift import SAMPLE, Drift, measure_drift
from retainer.insights.scoreboard import Scoreboard
from retainer.insights.shadow import ShadowComparison, compare_probabilities
from retainer.schemas.contract import LIVE_LABEL, SHADOW_LABEL, ModelName, ServedVersion
from retainer.schemas.errors import RetainerError
from retainer.scoring.versions import resolve_versions
from retainer.serving.catalogue import VersionEntry, catalogue
from retainer.store.profiles import read_profiles
from retainer.store.state import read_state

_MOST_COMPARED = 100_000
_SEED = 0  # the same sample each time, so that a figure moves only when the data does


class ModelReport(Struct):
    model: ModelName
    versions: list[VersionEntry]
    shadow: ShadowComparison | None = None
    drift: list[Drift] = []  # of the live version; empty with too few subscribers


class Models(Struct):
    models: list[ModelReport] = []
    sampled: int = 0  # active subscribers behind the drift figures
    problem: str | None = None


async def read_models(monitor: Monitor) -> Models:
    """As much as the servers that answer can tell."""
    report, attributes = Models(), monitor.settings.attributes
    try:
        versions = await resolve_versions(monitor.serving, monitor.settings)
        on_disk = await asyncio.to_thread(catalogue, monitor.settings)
        for model, live in versions.live.items():
            shadow = versions.shadow.get(model)
            entry = ModelReport(model, _versions(on_disk, live, shadow))
            if shadow:
                entry.shadow = compare(monitor.board, model, live.version, shadow.version)
            report.models.append(entry)

        ids = monitor.board.sample_active(SAMPLE, np.random.default_rng(_SEED))
        calendar = (await read_state(monitor.redis)).calendar(monitor.settings.all_feeds)
        profiles = await read_profiles(monitor.redis, ids)
        profiles = profiles.where(profiles.holds_data())
    except RetainerError as error:
        report.problem = str(error)
        return report
    if len(profiles):
        drop_open_days(profiles, calendar)  # training saw closed days only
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


def _versions(
    on_disk: list[VersionEntry], live: ServedVersion, shadow: ServedVersion | None
) -> list[VersionEntry]:
    """The server has the last word on what is live. The repository may be elsewhere."""
    model, served = live.description.model, {LIVE_LABEL: live, SHADOW_LABEL: shadow}
    listed = {
        entry.version: replace(entry, labels=[name for name in entry.labels if name not in served])
        for entry in on_disk
        if entry.model == model
    }
    for label, found in served.items():
        if found:
            about = found.description
            facts = about.preset, about.trained_through, about.simulated, about.metrics
            listed[found.version] = VersionEntry(model, found.version, [label], None, *facts)
    return [listed[version] for version in sorted(listed, reverse=True)]
