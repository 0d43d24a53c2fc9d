"""Outcomes on simulated subscribers, where the true effect of an offer is known.

With -s it prints its figures. RETAINER_TEST_SEEDS says over how many populations.
"""

import asyncio
import os

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

from retainer.alerts.decide import subject_of
from retainer.alerts.policy import in_holdout
from retainer.features.snapshot import calendar_on, profiles_on
from retainer.files.history import open_history
from retainer.history.simulator import simulate, true_risk
from retainer.insights.alert_log import record_alerts
from retainer.insights.database import open_database
from retainer.insights.outcomes import summarise_judged
from retainer.insights.verdicts import judge_due
from retainer.settings.load import parse_settings
from tests.builders import TODAY
from tests.insights.messages import alert

SEEDS = int(os.environ.get("RETAINER_TEST_SEEDS", 3))
SUBSCRIBERS, ALERTED, RAISED = 10_000, 500, TODAY - 60
SETTINGS = parse_settings({"alerts": {"holdout_percent": 40, "account_attribute": "account_id"}})


def profiles_of(folder, ids, day):
    with open_history([folder], SETTINGS) as files:
        [changes] = files.chunks()
        chosen = changes.only(np.isin(changes.ids, ids))
        return profiles_on(chosen, day), calendar_on(files.counts, day)


def risks(folder, ids):
    return true_risk(folder, RAISED).filter(pl.col("subscriber_id").is_in(ids))["churn"]


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    """By seed: a population to which nothing is offered, and its riskiest, each with their arm."""
    runs = []
    for seed in range(SEEDS):
        folder = tmp_path_factory.mktemp("untouched")
        simulate(folder, SUBSCRIBERS, seed, last_day=TODAY, days=100)
        staying = true_risk(folder, RAISED).filter(pl.col("churn") < 1)
        riskiest = staying.sort("churn", "subscriber_id").tail(ALERTED)["subscriber_id"].to_list()
        then, _ = profiles_of(folder, riskiest, RAISED)
        subjects = (subject_of(then, row, SETTINGS.alerts, RAISED) for row in range(len(then)))
        runs.append((folder, {s.subscriber_id: in_holdout(SETTINGS.alerts, s) for s in subjects}))
    return runs


def measure(store, folder, held_out):
    later, calendar = profiles_of(folder, list(held_out), TODAY)
    stored = dict(zip(later.ids, later.to_bytes(), strict=True))

    async def read(ids):
        return later.from_bytes(ids, [stored[name] for name in ids])

    with open_database(store) as database:
        arms = {name: "holdout" if is_held else None for name, is_held in held_out.items()}
        record_alerts(database, [alert(name, RAISED, withheld=arm) for name, arm in arms.items()])
        asyncio.run(judge_due(database, read, calendar, SETTINGS, TODAY))
        return summarise_judged(database)["retention", "churn"]


@pytest.mark.parametrize("effect", [0.0, 0.7])
def test_the_interval_holds_the_true_uplift(untouched, tmp_path, effect):
    truths, found = [], []
    for seed, (before, held_out) in enumerate(untouched):
        sent = [name for name, is_held in held_out.items() if not is_held]
        after = tmp_path / "offered" if effect else before
        if effect:
            offers = dict.fromkeys(sent, (RAISED + 1, effect))
            simulate(after, SUBSCRIBERS, seed, last_day=TODAY, days=100, offers=offers)
        truths.append(effect * risks(before, list(held_out)).mean())
        outcome = measure(tmp_path / f"store{seed}", after, held_out)
        assert outcome.sent.judged + outcome.holdout.judged == ALERTED
        found.append(outcome.uplift.effect)

    covered = sum(one.low <= truth <= one.high for one, truth in zip(found, truths, strict=True))
    clear = sum(not one.low <= 0 <= one.high for one in found)
    print(
        f"\nEffect {effect}: true uplift {np.mean(truths):.2%}, "
        f"measured {np.mean([one.value for one in found]):.2%}; "
        f"of {SEEDS} intervals, {covered} hold the truth and {clear} exclude 0"
    )
    assert covered >= binom.ppf(0.001, SEEDS, 0.95)
    standard_error = np.mean([(one.high - one.low) / 3.92 for one in found]) / np.sqrt(SEEDS)
    assert abs(np.mean([one.value for one in found]) - np.mean(truths)) < 3 * standard_error
    assert clear > SEEDS / 2 if effect else clear < SEEDS / 2
