"""Rules that go by how long a line has been idle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.features.idle_ranks import count_by_idle_days, percentile_among
from retainer.schemas.errors import RetainerError
from retainer.settings.load import parse_settings
from tests.scoring.fakes import RiskPredictor
from tests.scoring.world import HIGH, World


@pytest.mark.parametrize(
    ("bounds", "fired"), [({"max": 1}, [0, 1]), ({"min": 3}, [3, 4]), ({"min": 2, "max": 2}, [2])]
)
def test_the_bounds_are_inclusive(bounds, fired):
    world = World({"r": HIGH | {"idle_days": bounds, "cooldown_days": 1}}, max_contacts=9)
    assert [idle for idle in range(5) if world.step(0.9, calls=idle == 0)] == fired


@pytest.mark.parametrize(("counted", "fired"), [(True, ["1", "2"]), (False, ["2"])])
def test_top_percent_is_of_such_lines_where_the_version_counted_them(counted, fired):
    percentile = np.linspace(0, 100, 1001)
    ranks = count_by_idle_days(percentile, np.where(percentile > 80, 20, 0))
    rule = {"model": "churn", "top_percent": 10, "idle_days": {"max": 3}}
    world = World({"r": rule}, count=3, predictor=RiskPredictor(idle_ranks=ranks * counted))
    alerts = {alert.subscriber_id: alert for alert in world.step([0.7, 0.75, 0.95])}
    assert sorted(alerts) == fired
    assert alerts["2"].percentile == 95


@given(st.integers(0, 99), st.integers(0, 20), st.integers(3, 20), st.sampled_from([0.5, 2, 10]))
def test_a_rule_fires_on_its_share_of_those_lines(seed, fewest, span, top_percent):
    random = np.random.default_rng(seed)
    idle = random.integers(0, 30, 50_000)
    ranks = (idle / 10 + random.normal(size=len(idle))).argsort().argsort()
    percentile = (100 * (ranks + 0.5) / len(idle)).astype(np.float32)
    own = percentile[(idle >= fewest) & (idle <= fewest + span)]
    among = percentile_among(own, count_by_idle_days(percentile, idle), fewest, fewest + span)
    assert 100 * (among >= 100 - top_percent).mean() == pytest.approx(top_percent, rel=0.2)


@pytest.mark.parametrize("bounds", [{"min": 5, "max": 4}, {"min": 30}, {"max": -1}])
def test_bounds_that_nobody_can_meet_are_refused(bounds):
    with pytest.raises(RetainerError, match="idle_days"):
        parse_settings({"rules": {"r": HIGH | {"idle_days": bounds}}})
