"""A stored profile opens, whole, in every later release. Never regenerate the fixture."""

from pathlib import Path

import pytest

from retainer.alerts.state import RuleState
from retainer.profiles.batch import NewerFormatError, Profiles
from retainer.scoring.subscriber import view_subscriber
from tests.builders import TODAY, closed_through

FORMAT_1 = (Path(__file__).parent / "profile-format-1.bin").read_bytes()


def test_a_profile_in_format_1_opens_whole():
    profiles = Profiles.from_bytes(["007"], [FORMAT_1])
    view = view_subscriber(profiles, closed_through(TODAY))
    assert view.usage["calls"].totals["out_seconds"][-3:] == [600, 0, 61]
    assert view.usage["calls"].totals["in_calls"][-1] is None
    assert view.usage["data"].totals["down_bytes"][0] == pytest.approx(3e9, rel=0.0005)
    assert view.attributes == {
        "age": 41,
        "gender": "f",
        "joined": "2022-01-08",
        "left": None,
        "opted_out": True,
    }
    assert [(h.brand, h.model, str(h.first_seen), h.price) for h in view.handsets] == [
        ("Bolt", "Two", "2024-06-26", 499.5),
        ("Acme", "One", "2022-01-08", None),
    ]
    assert (str(view.score.as_of), view.score.active) == ("2024-10-04", True)
    assert (view.score.churn.probability, view.score.upgrade.percentile) == (0.25, 12.5)
    assert (view.score.churn.version, view.score.upgrade.version) == (3, 4)
    assert profiles.fixed["trail"][0, 0, 0] == 0.125
    assert profiles.details[0].alerts == {
        "retention": RuleState(TODAY - 5, False, TODAY - 9, "daily_budget")
    }
    assert profiles.details[0].corrections == [(0, TODAY, 0, 2000)]


def test_a_newer_format_is_refused():
    with pytest.raises(NewerFormatError, match="format 2, and this release reads format 1"):
        Profiles.from_bytes(["007"], [b"\x02" + FORMAT_1[1:]])
