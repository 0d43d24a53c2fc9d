"""Subscribers, rules and a clock, for tests that go through the scorer."""

import asyncio
from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np

from retainer.alerts.alerter import Alerter
from retainer.alerts.quotas import MemoryLedger
from retainer.profiles.batch import Profiles
from retainer.profiles.changes import Changes, ConsentUpdate, Sighting, Usage
from retainer.profiles.details import Dated, Handset
from retainer.profiles.merge import merge
from retainer.schemas.days import start_of
from retainer.schemas.feeds import CALLS, DATA
from retainer.scoring.scorer import Scorer
from retainer.settings.load import parse_settings
from tests.builders import TODAY, closed_through
from tests.scoring.fakes import RiskPredictor

HIGH = {"model": "churn", "probability": 0.5}


class StormLog:
    def __init__(self):
        self.firings, self.held = defaultdict(Counter), set()

    async def count(self, rule, epoch, today, new):
        self.firings[rule, epoch][today] += new
        return None if rule in self.held else self.firings[rule, epoch]

    async def hold(self, rule, today):
        self.held.add(rule)


class World:
    """Subscribers "0", "1", ... who call every day."""

    def __init__(self, rules, count=1, history_days=60, predictor=None, zone="UTC", **alerts):
        attributes = {"risk": "number", "worth": {"type": "number", "model_input": False}}
        self.settings = parse_settings(
            {"rules": rules, "alerts": alerts, "attributes": attributes, "time_zone": zone}
        )
        self.predictor = predictor or RiskPredictor()
        self.storms = StormLog()
        self.alerter = Alerter(self.predictor, MemoryLedger(), self.settings, self.storms)
        self.scorer = Scorer(self.predictor, self.settings)
        self.profiles, self.day = Profiles.blank([str(n) for n in range(count)]), TODAY
        for ago in range(history_days - 1):
            self._call(TODAY - ago)

    def change_rules(self, rules):
        changed = parse_settings({"rules": rules}).rules
        self.settings = self.settings.model_copy(update={"rules": changed})
        self.alerter = Alerter(self.predictor, MemoryLedger(), self.settings, self.storms)

    def state(self, statement, row=0):
        stated = ConsentUpdate(row, self.day, statement, self.day * 86_400_000)
        merge(self.profiles, Changes(self.profiles.ids, consents=[stated]))
        return self

    def _call(self, day):
        count = len(self.profiles)
        rows, totals = np.arange(count, dtype=np.int32), np.ones((count, 4), np.float32)
        calls = Usage.of(rows, np.full(count, day, np.int32), totals)
        merge(self.profiles, Changes(self.profiles.ids, {CALLS: calls, DATA: calls}))

    def set(self, **attributes):
        """A list gives each subscriber a value of their own."""
        for row, details in enumerate(self.profiles.details):
            values = {k: v[row] if isinstance(v, list) else v for k, v in attributes.items()}
            details.attributes |= {
                name: Dated(self.day, 0, value) for name, value in values.items()
            }
        return self

    def sees(self, model, ago):
        seen = Handset("Elm", model, self.day - ago, self.day - ago)
        merge(self.profiles, Changes(self.profiles.ids, sightings=[Sighting(0, seen)]))

    def step(self, risk, days=1, hour=12, late_days=0, calls=True):
        """Moves the clock, scores everyone, and stores them as a worker would."""
        self.day += days
        if calls:
            self._call(self.day)
        self.set(risk=risk)
        self.now = start_of(self.day + late_days, self.settings.time_zone) + timedelta(hours=hour)
        asyncio.run(self.scorer.refresh_versions())
        self.last = asyncio.run(
            self.scorer.assess(self.profiles, closed_through(self.day), self.now)
        )
        raised = asyncio.run(self.alerter.raise_alerts(self.profiles, self.last, self.now))
        self.profiles = Profiles.from_bytes(self.profiles.ids, self.profiles.to_bytes())
        return [alert for _, alert in raised]

    def firing(self, risks):
        """Which of those days raise an alert."""
        return [day for day, risk in enumerate(risks) if self.step(float(risk))]
