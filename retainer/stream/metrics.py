"""A worker's Prometheus metrics."""

import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from retainer.profiles.calendar import Calendar
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import NO_DAY
from retainer.schemas.feeds import Feeds
from retainer.schemas.outputs import DeadLetterKind
from retainer.scoring.versions import Versions
from retainer.store.commit import Committed, Update
from retainer.store.state import Partition
from retainer.stream.delays import Delays

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"retainer_{name}", about, labels, registry=self.registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(f"retainer_{name}", about, labels, registry=self.registry)

        def histogram(name: str, about: str, *labels: str) -> Histogram:
            return Histogram(
                f"retainer_{name}", about, labels, registry=self.registry, buckets=_SECONDS
            )

        self.events = counter("events", "Records read from the input topics", "topic")
        self.waits = counter("waits", "Retries while a server was unavailable")
        self.rewinds = counter("rewinds", "Times that Redis was behind, and Kafka was read again")
        self.swept = counter("swept", "Profiles that the sweep looked at")
        self._usage = counter("usage_events", "What became of usage events", "feed", "outcome")
        self._dead_letters = counter("dead_letters", "Messages refused", "topic", "reason")
        self._alerts = counter("alerts", "Alerts delivered", "rule")
        self._withheld = counter("withheld", "Alerts withheld", "rule", "reason")
        self._scores = counter("scores", "Scores delivered")
        self._unscored = counter("unscored", "Profiles for which a model gave no probability")
        self._races = counter("races", "Profiles redone because another writer came first")
        self._steps = histogram("step_seconds", "Time per step of a batch", "step")
        self._latency = histogram("alert_latency_seconds", "From a batch's oldest event to alert")
        self._lag = gauge("lag_events", "Records not yet applied", "topic", "partition")
        self._closed = gauge("closed_day_timestamp_seconds", "The last closed day, UTC", "feed")
        self._late = gauge("feed_late_days", "Days that should have closed and have not", "feed")
        self._unhealthy = gauge("feed_unhealthy_days", "Of the last 7 closed days", "feed")
        self._waited = gauge("event_wait_seconds", "How long the oldest unapplied event has waited")
        self._unclosed = gauge("day_close_wait_seconds", "How long a day has been due", "feed")
        self.damaged = gauge("damaged_profiles", "Profiles that are set aside until a repair")
        self._held = gauge("rule_held", "1 while its alerts are withheld after a storm", "rule")
        self._shadows = counter("shadow_dropped", "Shadow scores that got no answer", "model")
        self._versions = gauge("model_version", "The live version; 0 if there is none", "model")

    def expect_topics(self, topics: Iterable[str]) -> None:
        """Prometheus sees no rise in a counter that first appears above zero."""
        for topic in topics:
            self.events.labels(topic)
            for kind in get_args(DeadLetterKind):
                self._dead_letters.labels(topic, kind)

    def timed(self, step: str) -> AbstractContextManager[object]:
        return self._steps.labels(step).time()

    def count(self, update: Update, committed: Committed, oldest_event_ms: int | None) -> None:
        for key, number in update.merged.tally(~committed.lost).items():
            self._usage.labels(*key.split(".")).inc(number)
        self._unscored.inc(int((update.unscored & ~committed.lost).sum()))
        self._races.inc(int(committed.lost.sum()))
        for entry in committed.entries:
            self._scores.inc(len(entry.payload.scored_ids))
            for letter in entry.payload.dead_letters:
                self._dead_letters.labels(letter.topic, letter.kind).inc()
            for alert in entry.payload.alerts:
                if alert.withheld:
                    self._withheld.labels(alert.rule, alert.withheld).inc()
                    continue
                self._alerts.labels(alert.rule).inc()
                if oldest_event_ms is not None:
                    self._latency.observe(max(time.time() - oldest_event_ms / 1000, 0))

    def count_dropped_shadows(self, models: list[ModelName], scores: int) -> None:
        for model in models:
            self._shadows.labels(model).inc(scores)

    def show_delays(self, delays: Delays, feeds: Feeds, now_s: float) -> None:
        self._waited.set(now_s - (delays.unapplied_since_s or now_s))
        for name in (feed.name for feed in feeds):
            self._unclosed.labels(name).set(now_s - delays.unclosed_since_s.get(name, now_s))

    def show_lag(self, lag: Mapping[Partition, int]) -> None:
        self._lag.clear()  # partitions move between workers
        for partition, events in lag.items():
            self._lag.labels(*partition).set(events)

    def show_calendar(self, calendar: Calendar, due_day: int) -> None:
        for feed, days in calendar.items():
            if days.closed > NO_DAY:
                self._closed.labels(feed.name).set(days.closed * 86_400)
                self._late.labels(feed.name).set(days.days_late(due_day))
                self._unhealthy.labels(feed.name).set(len(days.recently_unhealthy()))

    def show_held(self, rules: Iterable[str], held: Collection[str]) -> None:
        for rule in rules:
            self._held.labels(rule).set(rule in held)

    def show_versions(self, versions: Versions) -> None:
        for model in MODELS:
            served = versions.live.get(model)
            self._versions.labels(model).set(served.version if served else 0)
