"""A stored profile opens, whole, in every later release. Never regenerate a fixture."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.profiles.batch import DamagedError, Profiles
from retainer.profiles.consent import Consent
from retainer.profiles.rule_state import RuleState
from retainer.scoring.subscriber import view_subscriber
from retainer.settings.rules import AlertPolicy
from tests.builders import TODAY, closed_through

FORMAT_2, FORMAT_3 = (
    (Path(__file__).parent / f"profile-format-{number}.bin").read_bytes() for number in (2, 3)
)


@pytest.mark.parametrize("stored", [FORMAT_2, FORMAT_3], ids=["2", "3"])
def test_a_profile_opens_whole(stored):
    profiles = Profiles.from_bytes(["007"], [stored])
    view = view_subscriber(profiles, closed_through(TODAY), AlertPolicy())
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
    assert profiles.scores["trail"][0, 0, 0] == 0.125
    assert profiles.details[0].alerts == {
        "retention": RuleState(TODAY - 5, False, TODAY - 9, "daily_budget")
    }
    assert profiles.details[0].corrections == [(0, TODAY, 0, 2000)]


def test_format_3_holds_consent_and_a_change_of_owner():
    details = Profiles.from_bytes(["007"], [FORMAT_3]).details[0]
    assert details.consent == Consent(1_700_000_000_000, 1_600_000_000_000)
    assert (details.reissue, details.drawn_as) == ((19_000, 19_000, 0), "07")


def damaged_rows(value):
    with pytest.raises(DamagedError) as raised:
        Profiles.from_bytes(["007", "008", "009"], [FORMAT_2, value, FORMAT_3])
    return raised.value.rows


@pytest.mark.parametrize("whole", [FORMAT_2, FORMAT_3], ids=["2", "3"])
def test_a_damaged_profile_is_told_from_its_neighbours(whole):
    mistyped = whole.replace(b"\xa4Bolt", b"\xce1234")
    other_formats = (b"\x63" + whole[1:], whole[:1] + b"\x01" + whole[2:])
    for value in (b"", b"text", whole[:100], whole[:-9], whole + b"\0", mistyped, *other_formats):
        assert damaged_rows(value) == [1]


@given(st.integers(0, len(FORMAT_3) - 1), st.integers(1, 255))
def test_any_changed_byte_shows(at, flipped):
    assert damaged_rows(FORMAT_3[:at] + bytes([FORMAT_3[at] ^ flipped]) + FORMAT_3[at + 1 :]) == [1]
