"""Every kind of rule and limit, through the scorer, with the clock as an argument."""

import asyncio

import numpy as np
import pytest

from retainer.alerts.decide import decide
from retainer.alerts.quotas import MemoryLedger
from retainer.profiles.batch import Profiles
from retainer.profiles.details import Details
from retainer.profiles.rule_state import RuleState
from retainer.schemas.contract import LIVE_LABEL, ServedVersion
from retainer.schemas.days import to_date
from retainer.schemas.errors import UnavailableError
from tests.builders import TODAY
from tests.scoring.fakes import INPUTS, RiskPredictor
from tests.scoring.world import HIGH, World


def outcomes(alerts):
    return {alert.subscriber_id: alert.withheld for alert in alerts}


def test_an_alert_carries_the_score_the_reasons_and_copied_attributes():
    rule = HIGH | {"priority": 3, "copy_attributes": ["plan", "contract_end", "age"]}
    world = World({"save": rule}).set(plan="Gold", contract_end=TODAY + 9)
    [alert] = world.step(0.75)
    assert (alert.rule, alert.model, alert.priority, alert.version) == ("save", "churn", 3, 1)
    assert (alert.probability, alert.percentile, alert.as_of) == (0.75, 75, to_date(TODAY + 1))
    assert alert.attributes == {"plan": "Gold", "contract_end": "2024-10-13", "age": None}
    assert alert.reasons == ["risk: 0.75"]
    assert alert.withheld is alert.expected_loss is alert.deliver_after is None


@pytest.mark.parametrize(
    ("thresholds", "fired"),
    [
        ({"probability": 0.3}, "123"),
        ({"top_percent": 25}, "23"),
        ({"probability": 0.9, "top_percent": 25}, "3"),
    ],
)
def test_thresholds_are_inclusive_and_must_all_be_met(thresholds, fired):
    world = World({"r": {"model": "churn"} | thresholds}, count=4)
    assert sorted(outcomes(world.step([0.29, 0.3, 0.75, 0.95]))) == list(fired)


def test_a_rule_waits_for_its_own_model():
    rules = {"save": HIGH, "sell": HIGH | {"model": "upgrade"}}
    [alert] = World(rules, predictor=RiskPredictor(["upgrade"])).step(0.9)
    assert (alert.rule, alert.model) == ("sell", "upgrade")


def test_a_lasting_condition_alerts_once_per_cooldown():
    world = World({"r": HIGH | {"cooldown_days": 4}}, max_contacts=9)
    assert world.firing([0.9] * 10) == [0, 4, 8]
    assert world.step(0.9, days=3) != world.step(0.99, days=0) == []


@pytest.mark.parametrize("rearm", [{"rearm_probability": 0.2}, {"rearm_top_percent": 80}])
def test_with_a_rearm_threshold_the_score_must_fall_below_it_first(rearm):
    rule = HIGH | {"top_percent": 50, "cooldown_days": 3} | rearm
    risks = [0.9, 0.9, 0.3, 0.9, 0.9, 0.1, 0.9, 0.1, 0.9, 0.9]
    assert World({"r": rule}, max_contacts=9).firing(risks) == [0, 6, 9]


def test_a_sharp_rise_fires_and_a_slow_one_or_a_high_level_does_not():
    rules = {"r": {"model": "churn", "rise": 0.3}}
    assert World(rules).firing([0.1, 0.2, 0.3, 0.45]) == [3]
    assert World(rules).firing(np.arange(0.1, 0.9, 0.04)) == []
    assert World(rules).firing([0.9] * 3) == []


def test_a_new_version_is_no_rise():
    world = World({"r": {"model": "churn", "rise": 0.3}})
    world.firing([0.1, 0.1])
    world.predictor.version = 2
    assert world.firing([0.6, 0.6, 0.95]) == [2]


def test_conditions_choose_among_those_who_fire():
    where = {"plan": "postpaid", "contract_end": {"max": 60}}
    world = World({"r": HIGH | {"where": where}}, count=4)
    world.set(plan=["Postpaid", "prepaid", "postpaid", None])
    world.set(contract_end=[TODAY + 61, TODAY, TODAY + 62, TODAY])
    assert outcomes(world.step(0.9)) == {"0": None}
    assert outcomes(world.step(0.9)) == {"2": None}


def test_the_higher_priority_gets_the_last_contact():
    world = World({"low": HIGH, "high": HIGH | {"priority": 1}}, max_contacts=1, contact_days=5)
    assert [(a.rule, a.withheld) for a in world.step(0.9)] == [
        ("high", None),
        ("low", "contact_cap"),
    ]
    assert world.firing([0.9] * 4) == []
    assert [(a.rule, a.withheld) for a in world.step(0.9)] == [("low", None)]


def test_a_budget_goes_to_the_highest_scores_and_the_others_get_their_turn():
    world = World({"r": HIGH | {"daily_budget": 1}}, count=3)
    risks = [0.6, 0.9, 0.7]
    assert outcomes(world.step(risks)) == {"1": None, "0": "daily_budget", "2": "daily_budget"}
    assert world.step(risks, days=0) == []
    assert [outcomes(world.step(risks)) for _ in range(3)] == [{"2": None}, {"0": None}, {}]


def test_an_opt_out_is_withheld_once_spends_no_budget_and_can_be_lifted():
    world = World({"r": HIGH | {"daily_budget": 1}}, count=2).state("opt_out")
    assert outcomes(world.step([0.9, 0.6])) == {"0": "opted_out", "1": None}
    assert world.step(0.9) == []
    assert world.set(opted_out=False).step(0.9) == []
    assert outcomes(world.state("opt_in").step(0.9)) == {"0": None}


def test_conditions_and_copies_see_consent_as_it_stands():
    rule = HIGH | {"where": {"opted_out": False}, "copy_attributes": ["opted_out"]}
    world = World({"r": rule}).set(opted_out=True).state("opt_out")
    assert world.step(0.9) == []
    assert [alert.attributes for alert in world.state("opt_in").step(0.9)] == [{"opted_out": False}]


WEEKLY = HIGH | {"cooldown_days": 7}
SELL = {"model": "upgrade", "probability": 0.95}


@pytest.mark.parametrize(
    "changed",
    [
        {"renamed": WEEKLY},
        {"save": WEEKLY, "copy": WEEKLY},
        {"save": WEEKLY, "strict": WEEKLY | {"probability": 0.6}},
        {"one": WEEKLY, "other": WEEKLY | {"probability": 0.8}},
        {"save": HIGH | {"cooldown_days": 1}},
        {"renamed": HIGH | {"cooldown_days": 1}},
        {"save": SELL, "sell": WEEKLY},
    ],
    ids=["renamed", "copied", "loosened", "split", "shortened", "renamed and shortened", "swapped"],
)
def test_no_change_of_rules_contacts_someone_again_within_the_cooldown(changed):
    rules = {"save": WEEKLY, "strict": WEEKLY | {"probability": 0.99}, "sell": SELL}
    world = World(rules, max_contacts=9)
    assert world.firing([0.9]) == [0]
    world.change_rules(changed)
    assert world.step(0.9, days=0) == []
    assert world.firing([0.9] * 7) == [6]


def test_rules_that_stand_together_and_other_models_keep_their_own_cooldowns():
    rules = {"save": WEEKLY, "strict": WEEKLY | {"probability": 0.8}}
    world = World(rules, max_contacts=9)
    assert [alert.rule for alert in world.step(0.6)] == ["save"]
    world.change_rules(rules | {"save": WEEKLY | {"daily_budget": 5}, "sell": SELL})
    assert {alert.rule for alert in world.step(0.99)} == {"strict", "sell"}


def test_an_alert_of_an_earlier_release_holds_back_a_renamed_rule():
    world = World({"renamed": WEEKLY})
    world.profiles.details[0].alerts["save"] = RuleState(TODAY)
    assert world.firing([0.9] * 7) == [6]


def test_too_little_history_holds_back_only_models_that_read_usage():
    world = World({"r": HIGH}, history_days=29)
    assert [outcomes(world.step(0.9)) for _ in "ab"] == [{"0": "too_little_history"}, {"0": None}]
    on_a_table = World({"r": HIGH}, history_days=1, predictor=RiskPredictor(inputs=INPUTS[:1]))
    assert outcomes(on_a_table.step(0.9)) == {"0": None}


def test_no_upgrade_offer_just_after_a_replacement():
    rules = {"save": HIGH, "sell": HIGH | {"model": "upgrade"}}
    world = World(rules)
    world.sees("old", ago=500)
    world.sees("new", ago=88)
    assert {a.rule: a.withheld for a in world.step(0.9)} == {"save": None, "sell": "just_replaced"}
    assert {a.rule: a.withheld for a in world.step(0.9)} == {"sell": None}

    first_sighting = World(rules)
    first_sighting.sees("only", ago=1)
    assert [alert.withheld for alert in first_sighting.step(0.9)] == [None, None]


def test_quiet_hours_are_the_operators():
    world = World({"r": HIGH}, zone="Asia/Shanghai", quiet_hours=["21:00", "09:00"])
    [alert] = world.step(0.9, hour=22)
    assert (alert.deliver_after.isoformat(), alert.withheld) == ("2024-10-06T09:00:00+08:00", None)


def test_the_holdout_lives_through_the_same_caps_budgets_and_cooldowns():
    rules = {"a": HIGH | {"cooldown_days": 3, "daily_budget": 25}, "b": HIGH | {"cooldown_days": 2}}

    def history(percent):
        world, rng = World(rules, count=60, holdout_percent=percent), np.random.default_rng(0)
        return [alert for _ in range(8) for alert in world.step(rng.random(60).tolist())]

    plain, split = history(0), history(40)
    held = {alert.subscriber_id for alert in split if alert.withheld == "holdout"}
    assert 10 < len(held) < 40
    assert {"contact_cap", "daily_budget", None} == {alert.withheld for alert in plain}
    assert [(a.alert_id, a.withheld) for a in split] == [
        (a.alert_id, a.withheld or ("holdout" if a.subscriber_id in held else None)) for a in plain
    ]


def test_caps_can_go_by_account():
    world = World({"r": HIGH}, count=5, max_contacts=1, account_attribute="account_id")
    world.set(account_id=["x", "x", "3", None, None])
    held_back = outcomes(world.step([0.6, 0.9, 0.9, 0.9, 0.9]))
    assert held_back == dict.fromkeys("1234") | {"0": "contact_cap"}


@pytest.mark.parametrize("value", ["monthly_revenue", "worth"])
def test_expected_loss_is_carried_and_can_fire(value):
    rules = {"big": {"model": "churn", "expected_loss": 20}, "any": HIGH}
    world = World(rules, count=3, value_attribute=value).set(**{value: [100.0, 10.0, None]})
    found = {(a.rule, a.subscriber_id): a.expected_loss for a in world.step([0.25, 0.9, 0.9])}
    assert found == {("big", "0"): 25, ("any", "1"): 9, ("any", "2"): None}


def test_closed_long_silent_and_stale_lines_raise_nothing():
    assert World({"r": HIGH}).set(left=TODAY).step(0.9) == []
    assert World({"r": HIGH}).step(0.9, days=30, calls=False) == []
    assert World({"r": HIGH}).step(0.9, days=29, calls=False)
    assert World({"r": HIGH}).step(0.9, late_days=4) == []
    assert World({"r": HIGH}).step(0.9, late_days=3)


def test_a_batch_redone_after_a_crash_gives_the_same_alerts():
    world = World({"r": HIGH | {"daily_budget": 2}}, count=3, max_contacts=1)
    stored = world.profiles.to_bytes()
    first = world.step(0.9)
    world.profiles = Profiles.from_bytes(world.profiles.ids, stored)
    world.day -= 1
    assert world.step(0.9) == first
    assert [alert.withheld for alert in first] == [None, None, "daily_budget"]
    assert len({alert.alert_id for alert in first}) == 3


def test_rows_that_do_not_fire_are_not_looked_into(monkeypatch):
    rule = HIGH | {"rearm_probability": 0.2, "expected_loss": 5, "where": {"plan": "a"}}
    world = World({"r": rule}, count=50, value_attribute="monthly_revenue", holdout_percent=5)
    world.step(0.1)
    monkeypatch.setattr(Details, "attribute", lambda *_: pytest.fail("a quiet row was read"))
    found, versions = world.last, world.scorer.versions
    arguments = (found.features, found.scored, versions, world.settings, MemoryLedger(), world.now)
    assert asyncio.run(decide(world.profiles, *arguments)) == []


def test_a_candidate_that_gets_no_answer_is_counted_and_holds_up_nothing():
    class Overloaded(RiskPredictor):
        async def resolve(self, model, label):
            live = await super().resolve(model, LIVE_LABEL)
            return live if label == LIVE_LABEL else live and ServedVersion(2, live.description)

        async def call(self, model, version, *arguments):
            if version == 2:
                raise UnavailableError("RESOURCE_EXHAUSTED")
            return await super().call(model, version, *arguments)

    world = World({"r": HIGH}, predictor=Overloaded(["churn"]))
    assert len(world.step(0.9)) == 1
    assert world.last.shadow_dropped == ["churn"]
