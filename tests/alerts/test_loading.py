"""Rules are checked when the settings load."""

import pytest

from retainer.schemas.errors import RetainerError
from retainer.settings.load import parse_settings


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"model": "fraud"}, "rules.r.model"),
        ({"probability": None}, "needs one of"),
        ({"probability": 50}, "rules.r.probability"),
        ({"rearm_probability": 0.5}, "needs a higher probability"),
        ({"rearm_top_percent": 5}, "needs a smaller top_percent"),
        ({"top_percent": 5, "rearm_top_percent": 2}, "needs a smaller top_percent"),
        ({"cooldown_days": 0}, "cooldown_days"),
        ({"daily_budget": -1}, "daily_budget"),
        ({"topic": "has space"}, "rules.r.topic"),
        ({"expected_loss": 5}, "set alerts.value_attribute"),
        ({"expected_loss": 5, "model": "upgrade"}, "churn model only"),
        ({"copy_attributes": ["tariff"]}, "'tariff' is not declared"),
        ({"where": {"tariff": "a"}}, "'tariff' is not declared"),
        ({"where": {"plan": {"min": 1}}}, "'plan' is a category"),
        ({"where": {"plan": 1.0}}, "'plan' is a category"),
        ({"where": {"age": "old"}}, "'age' is a number"),
        ({"where": {"opted_out": 1}}, "'opted_out' is a flag"),
        ({"where": {"contract_end": 60}}, "'contract_end' is a date"),
        ({"where": {"age": {"min": 60, "max": 18}}}, "where.age needs"),
        ({"where": {"age": {}}}, "where.age needs"),
        ({"where": {"plan": []}}, "where.plan needs"),
        ({"where": {"age": {"mim": 3}}}, "Unknown setting"),
        ({"cooldown": 3}, "cooldown_days"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(rule, cause):
    with pytest.raises(RetainerError, match=cause):
        parse_settings({"rules": {"r": {"model": "churn", "probability": 0.5} | rule}})


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"quiet_hours": ["21:00Z", "09:00"]}, "they are in time_zone"),
        ({"quiet_hours": [21, 9]}, "write them as in"),
        ({"quiet_hours": ["09:00", "09:00"]}, "another time"),
        ({"opt_out_attribute": "plan"}, "needs a flag"),
        ({"account_attribute": "household"}, "not declared"),
        ({"value_attribute": "plan"}, "needs a number"),
        ({"holdout_percent": 101}, "holdout_percent"),
    ],
)
def test_a_bad_limit_is_refused_with_its_cause(limits, cause):
    with pytest.raises(RetainerError, match=cause):
        parse_settings({"alerts": limits})
