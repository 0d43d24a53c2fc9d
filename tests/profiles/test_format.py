"""A stored profile opens, whole, in every later release. Never regenerate a fixture."""

from pathlib import Path

import pytest

from retainer.alerts.state import RuleState
from retainer.profiles.batch import Profiles, UnreadableError
from retainer.scoring.subscriber import view_subscriber
from tests.builders import TODAY, closed_through

FORMAT_1, FORMAT_2 = (
    (Path(__file__).parent / f"profile-format-{number}.bin").read_bytes() for number in (1, 2)
)


@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_a_profile_opens_whole(stored):
    profiles = Profiles.from_bytes(["007"], [stored])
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
    with pytest.raises(UnreadableError, match="format 3, and this release reads formats 1 to 2"):
        Profiles.from_bytes(["007"], [b"\x03" + FORMAT_1[1:]])


@pytest.mark.parametrize("damaged", [FORMAT_2[:100], FORMAT_2[:-9], FORMAT_2 + b"\0"], ids=len)
def test_a_damaged_profile_is_named(damaged):
    with pytest.raises(UnreadableError, match="'008' is damaged"):
        Profiles.from_bytes(["007", "008", "009"], [FORMAT_2, damaged, FORMAT_2])


def test_both_bytes_of_the_format_count():
    with pytest.raises(UnreadableError, match="format 258,"):
        Profiles.from_bytes(["007"], [b"\x02\x01" + FORMAT_2[2:]])
