"""Backtests of histories whose right answers are known."""

import json
from datetime import timedelta

import polars as pl
import pytest

from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.settings.load import parse_settings
from retainer.settings.rules import Rule
from retainer.training.backtest import sample
from retainer.training.backtest.run import backtest
from retainer.training.backtest.scenarios import plan_scenarios
from tests.builders import TODAY
from tests.deployment import run_retainer
from tests.scoring.fakes import RiskPredictor

DAYS, COUNT = 150, 200
START = TODAY - 60 - 19  # the first of 20 counted days, for churn
HIGH = {"model": "churn", "probability": 0.5}


def write(folder, subscribers, stops=None, handsets=(), days=DAYS):
    """Everyone calls daily, until the day in `stops`."""
    calls = [
        {"subscriber_id": str(n), "date": day, "out_calls": 1}
        for n in range(COUNT)
        for day in range(TODAY - days + 1, (stops or {}).get(n, TODAY + 1))
    ]
    for name, rows in (("calls", calls), ("subscribers", subscribers), ("handsets", handsets)):
        if rows:
            frame = pl.DataFrame(rows, infer_schema_length=None)
            dates = {column: pl.Date for column in ("date", "left") if column in frame}
            frame.cast(dates).write_parquet(folder / f"{name}.parquet")


def risk(subscriber, day, value):
    return {"subscriber_id": str(subscriber), "date": day, "risk": value}


async def run(folder, rules, predictor=None, days=20, subscribers=COUNT, erased=(), **sections):
    settings = parse_settings({"rules": rules, "attributes": {"risk": "number"}} | sections)
    predictor = predictor or RiskPredictor()
    return await backtest(
        folder, settings, predictor, days=days, subscribers=subscribers, erased=erased
    )


def as_set(found, rule=0):
    [row] = [row for row in found.rules[rule].thresholds if row.configured]
    return row


async def test_precision_recall_and_days_of_warning(tmp_path):
    stops = {0: START + 12, 1: START + 15, 2: START + 5, 3: START + 9, 4: START + 4}
    risks = [
        risk(0, START + 2, 0.9),  # 10 days ahead
        risk(1, START - 5, 0.9),  # 20 days ahead, in the warm-up
        risk(2, START + 8, 0.9),  # after its last use
        risk(3, START + 6, 0.3),  # 3 days ahead, but under the threshold
        risk(9, START + 1, 0.9),  # stays
        risk(10, START + 3, 0.6),  # calls on, but its line is closed 6 days later
        {"subscriber_id": "10", "date": START + 9, "left": START + 9},
    ]
    write(tmp_path, risks, stops)
    found = await run(tmp_path, {"save": HIGH})
    assert (found.first_day, found.last_day) == (to_date(START), to_date(START + 19))
    [rule] = found.rules
    assert (rule.varied, rule.events, found.simulated) == ("probability", 6, False)
    assert [
        (r.threshold, r.alerts, r.precision, r.too_late, r.recall, r.median_warning_days)
        for r in rule.thresholds
    ] == [
        (0.75, 3, 2 / 3, 1 / 3, 2 / 6, 15),
        (0.5, 4, 3 / 4, 1 / 4, 3 / 6, 10),
        (0.25, 5, 4 / 5, 1 / 5, 4 / 6, 8),
        (0.125, 5, 4 / 5, 1 / 5, 4 / 6, 8),
    ]
    assert as_set(found).alerts_per_day == pytest.approx(4 / 20)

    by_ratio = await run(tmp_path, {"save": HIGH}, training={"churn": {"rule": "ratio"}})
    assert (as_set(by_ratio).precision, as_set(by_ratio).median_warning_days) == (2 / 4, None)


@pytest.mark.parametrize("last_sighting", [TODAY, TODAY - 20])
async def test_an_upgrade_rule_is_judged_by_new_handsets(tmp_path, last_sighting):
    start = last_sighting - 30 - 19  # later days' replacements would not be on record

    def seen(n, day, model):
        return {"subscriber_id": str(n), "date": day, "brand": "Elm", "model": model}

    handsets = [seen(n, TODAY - 900, "old") for n in range(4)]
    handsets += [seen(0, start + 9, "new"), seen(1, start + 9, "new"), seen(2, start + 9, "old")]
    handsets.append(seen(3, last_sighting, "old"))
    write(tmp_path, [risk(n, start + 2, 0.9) for n in (0, 2, 99)], handsets=handsets)
    found = await run(
        tmp_path, {"sell": HIGH | {"model": "upgrade"}, "save": HIGH}, RiskPredictor(["upgrade"])
    )
    assert found.first_day == to_date(start)
    row = as_set(found)  # 99 has no known handset, so nothing can be said of its alert
    assert (row.alerts, row.precision, row.recall, row.median_warning_days) == (3, 0.5, 0.5, 7)
    assert "Rule save was left out: there is no usable churn model." in found.notes


async def test_models_see_no_undated_value_and_rules_do(tmp_path):
    undated = [{"subscriber_id": "0", "risk": 0.9}, {"subscriber_id": "1", "opted_out": True}]
    write(tmp_path, [*undated, risk(1, START, 0.9), risk(2, START + 20, 0.9)])
    found = await run(tmp_path, {"save": HIGH})
    assert (as_set(found).alerts, as_set(found).withheld_per_day) == (0, {"opted_out": 1 / 20})
    notes = " ".join(found.notes)
    assert "Undated values of risk were unknown" in notes
    assert "undated values of opted_out to hold" in notes


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(sample, "_CHUNK_SUBSCRIBERS", 40)
    monkeypatch.setattr(sample, "_LEAST_PART", 70)


@pytest.mark.parametrize("subscribers", [COUNT, COUNT // 2])
async def test_budgets_and_account_caps_hold_across_everyone(tmp_path, small_chunks, subscribers):
    write(tmp_path, [risk(n, START, 0.9) | {"account_id": f"a{n % 50}"} for n in range(COUNT)])
    budgeted = await run(tmp_path, {"save": HIGH | {"daily_budget": 3}}, subscribers=subscribers)
    assert as_set(budgeted).alerts_per_day == pytest.approx(3, abs=0.12)
    assert (budgeted.replayed < COUNT) == (subscribers < COUNT)
    assert any("A sample of" in note for note in budgeted.notes) == (subscribers < COUNT)

    write(tmp_path, [risk(n, START, 0.9) for n in range(COUNT)] + [
        {"subscriber_id": str(n), "account_id": f"a{n % 50}"} for n in range(COUNT)
    ])  # fmt: skip
    limits = {"account_attribute": "account_id", "max_contacts": 1}
    capped = await run(tmp_path, {"save": HIGH}, subscribers=subscribers, alerts=limits)
    assert as_set(capped).alerts == capped.replayed / 4
    assert as_set(capped).alerts_per_day == pytest.approx(50 / 20)


async def test_it_says_when_the_days_were_trained_on_or_are_too_few(tmp_path):
    write(tmp_path, [])
    for through, overlaps in ((to_date(START), True), (to_date(START) - timedelta(1), False)):
        found = await run(tmp_path, {"save": HIGH}, RiskPredictor(trained_through=through))
        assert any("overlap" in note for note in found.notes) == overlaps
        assert any("shorter than the cooldown of save" in note for note in found.notes)
    found = await run(tmp_path, {"save": HIGH}, days=99)
    assert "The history leaves only 30 of the 99 days to count." in found.notes
    assert as_set(found).precision is as_set(found).recall is None

    write(tmp_path, [], days=120)
    with pytest.raises(RetainerError, match=r"needs over 120 days .* has 120"):
        await run(tmp_path, {"save": HIGH})
    with pytest.raises(RetainerError, match="no rule to try"):
        await run(tmp_path, {"save": HIGH}, RiskPredictor([]))


@pytest.mark.parametrize(
    "thresholds",
    [
        {"top_percent": 19, "rearm_top_percent": 60},
        {"probability": 0.6, "rearm_probability": 0.55},
        {"top_percent": 100},
        {"rise": 0.2},
        {"expected_loss": 10},
    ],
)
def test_every_varied_rule_is_one_that_a_user_could_write(thresholds):
    rules = {"r": Rule(model="churn", **thresholds), "other": Rule(model="upgrade", rise=0.5)}
    scenarios, ranges = plan_scenarios(rules)
    assert len(ranges["r"]) >= 3
    assert scenarios[0] in ranges["r"]
    for scenario in ranges["r"]:
        assert Rule(**scenario.rules["r"].model_dump()) == scenario.rules["r"]
        assert scenario.rules["other"] is rules["other"]


def test_the_command_on_trained_models(tmp_path, history, models):
    assert "holds no models" in run_retainer(tmp_path, "backtest", history, status=1).stderr
    (tmp_path / "models").symlink_to(models)
    missing = run_retainer(tmp_path, "backtest", history, "--churn-version", 9, status=1)
    assert "no version 9" in missing.stderr

    done = run_retainer(tmp_path, "backtest", history, "--days", 20, "--subscribers", 500, "--json")
    found = json.loads(done.stdout)
    assert (found["simulated"], found["subscribers"]) == (True, 1500)
    assert [rule["rule"] for rule in found["rules"]] == ["retention", "upgrade"]
    for rule in found["rules"]:
        assert [row["threshold"] for row in rule["thresholds"]] == [0.5, 1, 2, 5, 10]
        assert rule["thresholds"][0]["alerts"] < rule["thresholds"][-1]["alerts"]
    assert any("overlap" in note for note in found["notes"])


async def test_the_erased_are_not_replayed(tmp_path):
    write(tmp_path, [risk(n, START, 0.9) for n in range(3)])
    found = await run(tmp_path, {"save": HIGH}, erased={"0", "1", "a stranger"})
    assert (found.replayed, as_set(found).alerts) == (COUNT - 2, 1)
