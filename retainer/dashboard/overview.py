"""The state of the whole deployment, as the first page and the API give it."""

import time

from msgspec import Struct

from retainer.dashboard.monitor import Monitor
from retainer.insights.alert_log import AlertStatus, count_alerts
from retainer.insights.band_history import BandCounts, Span, read_bands
from retainer.jobs.status import Status
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import to_date, today

ALERT_DAYS = 30


class RuleCounts(Struct):
    rule: str
    model: ModelName
    counts: dict[AlertStatus, int]  # raised in the last 30 days


class Health(Struct):
    status: Status | None  # None until the servers have answered, or failed to
    simulated: bool  # a live model was trained on simulated subscribers
    problems: list[str]
    records_behind: int | None  # while the dashboard itself catches up on the topics


class Overview(Struct):
    health: Health
    events_per_s: float | None
    latency_ms: float | None  # from event to score and alert, on the slowest worker
    subscribers: int  # with a score
    active: int  # of those, neither closed nor long silent; the bands count these
    bands: dict[ModelName, list[BandCounts]]  # the last entry is now
    rules: list[RuleCounts]


async def read_health(monitor: Monitor) -> Health:
    status = await monitor.status.get()
    # The status names a server that is away already, and in its own words.
    own = [] if status and not status.reachable else list(monitor.waiting_for.values())
    problems = dict.fromkeys([*(status.problems if status else []), *own])
    if status and status.models:  # the mark stays while the model server is away
        monitor.simulated = status.simulated
    return Health(status, monitor.simulated, list(problems), monitor.recorder.behind)


async def read_overview(monitor: Monitor, span: Span) -> Overview:
    health = await read_health(monitor)
    workers = health.status.workers if health.status else []
    now_s, current = time.time(), monitor.standings().bands
    return Overview(
        health,
        sum(worker.events_per_s for worker in workers) if workers else None,
        max((w.latency_ms for w in workers if w.latency_ms is not None), default=None),
        len(monitor.board),
        max(sum(counts.values()) for counts in current.values()),
        {
            model: [*read_bands(monitor.database, model, span, now_s), BandCounts(now_s, counts)]
            for model in MODELS
            if any((counts := current[model]).values())
        },
        _rule_counts(monitor),
    )


def _rule_counts(monitor: Monitor) -> list[RuleCounts]:
    since = to_date(today(monitor.settings.time_zone) - ALERT_DAYS + 1)
    rules = {name: RuleCounts(name, r.model, {}) for name, r in monitor.settings.rules.items()}
    for (rule, model, status), count in count_alerts(monitor.database, since).items():
        counts = rules.setdefault(rule, RuleCounts(rule, model, {})).counts
        counts[status] = counts.get(status, 0) + count
    return list(rules.values())
