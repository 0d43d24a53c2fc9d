"""Reasons are ranked by the served model, and are true to the subscriber's own numbers."""

import re

import numpy as np
import pytest

from retainer.alerts.explain import explain
from retainer.alerts.facts import Explained
from retainer.alerts.reasons import NOTHING_STANDS_OUT, missing_inputs, reasons
from retainer.features.builder import TENSOR_GROUPS, build_features, derived_inputs
from retainer.features.drift import reference_of
from retainer.features.inputs import model_inputs
from retainer.schemas.contract import LIVE_LABEL, MODELS, Description, ModelInput
from retainer.schemas.feeds import CALLS, SHIPPED_FEEDS
from retainer.serving.in_process import InProcessPredictor
from retainer.settings.root import Settings
from tests.builders import TODAY, changes, closed_through, profile
from tests.scoring.planted import planted_repository, population

ATTRIBUTES = Settings(attributes={"vip": "flag", "last_complaint": "date"}).attributes
DERIVED_GROUPS = sorted(
    {i.group for i in derived_inputs(SHIPPED_FEEDS)} | set(TENSOR_GROUPS.values())
)
USUAL = (10, 600, 10, 600)
USUAL_DATA = (5, 600, 1e7, 9e7)


def days(usual, recent=None, span=30):
    """180 days, of which the last `span` have other totals, or no record."""
    totals = [recent] * span + [usual] * (180 - span)
    return [(TODAY - ago, cells) for ago, cells in enumerate(totals) if cells]


def told(effects, unhealthy=(), model="churn", references=None, **events):
    subscriber = profile(changes(**{"calls": days(USUAL, USUAL)} | events))
    features = build_features(subscriber, closed_through(TODAY, unhealthy), ATTRIBUTES)
    if not isinstance(effects, dict):
        effects = {group: 1 - place / 100 for place, group in enumerate(effects.split())}
    description = Description(model, 1, [], [], list(effects), references=references or {})
    weights = np.array(list(effects.values()), np.float32)
    return reasons(description, weights, features, 0, Explained(subscriber, features.calendar, [0]))


@pytest.mark.parametrize("model", MODELS)
async def test_a_planted_cause_comes_first(model, tmp_path_factory):
    predictor = InProcessPredictor(planted_repository(model, tmp_path_factory.getbasetemp()))
    profiles, features, causes = population(300, seed=7)
    served, rows = await predictor.resolve(model, LIVE_LABEL), np.flatnonzero(causes[model])
    explained = await explain(predictor, served, profiles, features, rows.tolist())
    cause = {"churn": r"outgoing calls down [6-9]\d% in 30 days", "upgrade": r"handset .* old"}
    firsts = [bool(re.fullmatch(cause[model], one.reasons[0])) for one in explained]
    assert len(firsts) > 50
    assert np.mean(firsts) >= 0.95


@pytest.mark.parametrize(
    ("group", "calls", "expected"),
    [
        (
            "outgoing_calls",
            days((25, 600, 9, 9), (7, 600, 9, 9)),
            "outgoing calls down 72% in 30 days",
        ),
        ("incoming_calls", days(USUAL, (1, 1, 15, 900)), "incoming calls up 50% in 30 days"),
        ("outgoing_calls", days(USUAL, (2, 60, 9, 9), 7), "outgoing calls down 80% in 7 days"),
        ("outgoing_calls", days(USUAL, (0, 0, 9, 9)), "no outgoing calls in 30 days"),
        ("outgoing_calls", days(USUAL, (10, 60, 9, 9)), "outgoing call time down 90% in 30 days"),
        (
            "outgoing_calls",
            days((2000, 9, 9, 9), (1, 9, 9, 9)),
            "outgoing calls down 99% in 30 days",
        ),
        (
            "outgoing_calls",
            days((1, 9, 9, 9), (40, 9, 9, 9)),
            "outgoing calls up from 1 to 40 a day in 30 days",
        ),
        (
            "outgoing_calls",
            days((0, 0, 9, 9), (3, 9, 9, 9)),
            "outgoing calls up from none to 3 a day",
        ),
        ("outgoing_calls", days(USUAL, USUAL), "outgoing calls at 10 a day"),
        ("call_pattern", days(USUAL, (2, 9, 8, 9)), "calls down 50% in 30 days"),
        ("silence", days(USUAL, None, 9), "no activity for 9 days"),
        ("active_days", days(USUAL, None, 5), "active on 2 of the last 7 days, usually 7"),
        (
            "active_days",
            days(USUAL, USUAL)[:15] + days(USUAL),
            "active on 15 of the last 30 days, usually 30",
        ),
    ],
)
def test_usage_phrases(group, calls, expected):
    model = "upgrade" if " up " in expected else "churn"
    assert told(group, model=model, calls=calls) == [expected]


def test_more_use_is_no_reason_to_leave_and_less_none_to_buy():
    assert told("data_use", data=days(USUAL_DATA, (5, 600, 1e7, 7e8))) == [
        "data use at 710 MB a day"
    ]
    assert told("active_days", calls=days(USUAL, USUAL)[:40]) == [NOTHING_STANDS_OUT]
    assert told("silence", model="upgrade", calls=days(USUAL, None, 9)) == [NOTHING_STANDS_OUT]


def test_what_has_changed_is_told_before_what_stands():
    about = {"monthly_revenue": 13.03, "age": 30.0, "plan": "a", "contract_end": TODAY + 20}
    effects = {"monthly_revenue": 5, "age": 4, "plan": 3, "outgoing_calls": 1, "contract_end": 0.6}
    assert told(effects, attributes=about, calls=days(USUAL, (5, 300, 9, 9))) == [
        "outgoing calls down 50% in 30 days",
        "contract ends in 20 days",
        "monthly revenue: 13.03",
    ]


@pytest.mark.parametrize("attributes", [None, {"joined": TODAY - 2}])
def test_a_new_line_has_no_month_to_speak_of(attributes):
    said = told("data_use outgoing_calls", calls=days(USUAL, USUAL)[:3], attributes=attributes)
    assert said == ["first use on record 2 days ago"]


def test_data_use_is_both_directions_and_silence_names_its_feed():
    assert told("data_use", data=days(USUAL_DATA, (5, 600, 1e7, 3e7))) == [
        "data use down 60% in 30 days"
    ]
    assert told("silence", data=days(USUAL_DATA, None, 12)) == ["no data use for 12 days"]


@pytest.mark.parametrize(
    ("model", "before", "now", "expected"),
    [
        ("churn", 180, 90, "outgoing calls down 50% in 30 days"),
        ("upgrade", 180, 90, "outgoing calls high at 90 a day"),
        ("upgrade", 45, 90, "outgoing calls up 100% in 30 days"),
        ("churn", 1, 2, "outgoing calls low at 2 a day"),
        ("churn", 5, 5, "outgoing calls low at 5 a day"),
        ("churn", 90, 90, "outgoing calls at 90 a day"),
        ("upgrade", 50, 50, "outgoing calls at 50 a day"),
    ],
)
def test_a_heavy_user_is_not_offered_a_handset_because_usage_fell(model, before, now, expected):
    references = {"out_calls.mean_30d": reference_of(np.arange(100, dtype=np.float32))}
    calls = days((before, 9, 9, 9), (now, 9, 9, 9))
    assert told("outgoing_calls", model=model, references=references, calls=calls) == [expected]


def test_an_outage_is_not_told_as_a_fall():
    outage = {"calls": days(USUAL, None, 10), "unhealthy": range(TODAY - 9, TODAY + 1)}
    assert told("outgoing_calls", **outage) == ["outgoing calls at 10 a day"]
    assert told("silence", **outage) == ["active on 20 of 20 recent days"]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("age", 29.0, "aged 29"),
        ("monthly_revenue", 1234567.5, "monthly revenue: 1,234,567.50"),
        ("plan_discount", 0.125, "plan discount: 0.125"),
        ("plan", "Prepaid", "plan: Prepaid"),
        ("vip", False, "vip: no"),
        ("joined", TODAY - 305, "subscriber for 10 months"),
        ("joined", TODAY - 4000, "subscriber for 10 years"),
        ("contract_end", TODAY + 1, "contract ends in 1 day"),
        ("contract_end", TODAY, "contract ends today"),
        ("contract_end", TODAY - 11, "contract ended 11 days ago"),
        ("last_complaint", TODAY - 3, "last complaint 3 days ago"),
        ("contract_end", None, "no contract end on record"),
    ],
)
def test_attribute_phrases(name, value, expected):
    assert told(name, attributes={name: value}) == [expected]


def test_handset_phrases():
    first, second = (TODAY - 1500, "Elm", "One"), (TODAY - 883, "Elm", "Elm Two")
    assert told("handset_age handset", handsets=[first, second]) == [
        "handset 29 months old, usually replaced after 20 months",
        "has had 2 handsets, now Elm Two",
    ]
    assert told("handset_age", handsets=[second]) == ["handset at least 29 months old"]
    assert told("handset_age", handsets=[(TODAY, "Elm", "One")]) == ["handset first seen today"]
    assert told("handset_age handset") == ["no handset on record"]


def test_the_three_strongest_are_told_and_nothing_that_lowers_or_hardly_raises_the_score():
    known = {"attributes": {"age": 30.0, "plan": "a", "vip": True, "lines": 2.0}}
    effects = {"age": 1, "plan": 3, "vip": 2, "lines": 0.9}
    assert told(effects, **known) == ["plan: a", "vip: yes", "aged 30"]
    assert told({"age": 3, "plan": 0.05, "vip": -9}, **known) == ["aged 30"]
    assert told({"age": 0, "plan": -1, "vip": np.nan}, **known) == [NOTHING_STANDS_OUT]


def test_a_gap_or_steady_usage_is_told_only_where_it_weighs_much():
    effects = {"age": 3, "contract_end": 1, "outgoing_calls": 1}
    assert told(effects, attributes={"age": 30.0}) == ["aged 30"]
    assert told(effects | {"contract_end": 4}, attributes={"age": 30.0}) == [
        "aged 30",
        "no contract end on record",
    ]


def test_nothing_is_said_twice():
    silent = {"calls": days(USUAL, None, 20), "data": days(USUAL_DATA, None, 20)}
    assert told("data_use outgoing_calls silence active_days", **silent) == [
        "no activity for 20 days"
    ]
    assert told("active_days silence", calls=days(USUAL, None, 8)) == ["no activity for 8 days"]
    fewer = days(USUAL, (5, 300, 5, 300))
    assert len(told("outgoing_calls call_pattern", calls=fewer)) == 1
    assert len(told("data_use silence data_pattern", data=days(USUAL_DATA, None, 8))) == 1


def test_missing_inputs_are_named():
    subscriber = profile(changes(days(USUAL, USUAL), attributes={"age": 30.0, "gender": "f"}))
    calendar = closed_through(TODAY, range(TODAY - 179, TODAY + 1)) | {
        CALLS: closed_through(TODAY)[CALLS]
    }
    numbers = [ModelInput(name, "number", name) for name in ("age", "lines")]
    categories = [ModelInput(name, "category", name) for name in ("plan", "gender")]
    description = Description("upgrade", 1, numbers, categories, [], ["calls", "data"])
    inputs = model_inputs(build_features(subscriber, calendar, ATTRIBUTES), description)
    assert missing_inputs(description, inputs) == [["lines", "plan", "data"]]


def test_gender_is_never_a_reason():
    about = {"attributes": {"gender": "f", "plan": "gold"}}
    assert told("gender plan", **about) == ["plan: gold"]
    assert told("gender", **about) == [NOTHING_STANDS_OUT]


def test_a_version_that_learnt_decimal_zeros_still_knows_its_category():
    subscriber = profile(changes(attributes={"star_level": "4"}))
    features = build_features(subscriber, closed_through(TODAY), ATTRIBUTES)
    column = ModelInput("star_level", "category", "star_level")
    for words, fed in ((["3.0", "4.0"], "4.0"), (["4.0", "4"], "4"), (["40"], "4")):
        version = Description("churn", 1, [], [column], [], vocabularies={"categories": [words]})
        assert model_inputs(features, version)["categories"].tolist() == [[fed]]


@pytest.mark.parametrize("span", [7, 30])
def test_a_column_that_has_stopped_is_no_fall_in_use(span):
    data = days([10, 600, 1e6, 2e7], [10, 600, 1.1e6, np.nan], span)
    assert not any("down" in reason for reason in told("data_use", data=data))
