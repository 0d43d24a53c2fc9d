"""Turns freshly scored profiles into alerts with their reasons."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from retainer.alerts.decide import Raised, decide
from retainer.alerts.explain import explain
from retainer.alerts.quotas import Ledger
from retainer.alerts.storms import StormLog
from retainer.profiles.batch import Profiles
from retainer.schemas.contract import Predictor, ServedVersion
from retainer.scoring.scorer import Assessment
from retainer.settings.root import Settings


@dataclass
class Alerter:
    predictor: Predictor
    ledger: Ledger
    settings: Settings
    storms: StormLog

    async def raise_alerts(
        self, profiles: Profiles, assessment: Assessment, now: datetime
    ) -> list[Raised]:
        """Also writes the rules' state into `profiles`. `now` is in the operator's zone."""
        if assessment.before_first_close:
            return []
        features, versions = assessment.features, assessment.versions
        raised = await decide(
            profiles,
            features,
            assessment.scored,
            versions,
            self.settings,
            self.ledger,
            now,
            self.storms,
        )

        async def add_reasons(served: ServedVersion) -> None:
            own = [entry for entry in raised if entry.alert.model == served.description.model]
            rows = [row for row, _ in own]
            explanations = await explain(self.predictor, served, profiles, features, rows)
            for (_, alert), found in zip(own, explanations, strict=True):
                alert.reasons, alert.missing_inputs = found.reasons, found.missing_inputs

        await asyncio.gather(*map(add_reasons, versions.live.values()))
        return raised
