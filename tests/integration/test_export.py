"""`retainer export`."""

import csv

import polars as pl
import pytest

from retainer.insights import export
from retainer.insights.export import export_scores
from retainer.profiles.batch import Profiles
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.schemas.feeds import CALLS
from retainer.settings.rules import AlertPolicy
from tests.builders import TODAY, closed_through
from tests.deployment import YESTERDAY, call_event
from tests.scoring.fakes import INPUTS, RiskPredictor
from tests.scoring.world import HIGH, World


def test_everyone_once_with_their_scores_and_whether_they_may_be_contacted(deployment):
    limits = {"value_attribute": "monthly_revenue", "account_attribute": "account_id"}
    deployment.configure(
        alerts=limits | {"holdout_percent": 20, "min_history_days": 0},
        rules={"all": {"model": "churn", "top_percent": 100}},
    )
    odd = ["=1+1", 'a,"b"\nc', "订户"]
    ids = [f"{n:04}" for n in range(2500)] + odd  # more than a page
    deployment.produce("calls", map(call_event, ids))
    people = {
        "0001": {"opted_out": True},
        "0002": {"left": str(to_date(YESTERDAY - 1))},
        "0003": {"monthly_revenue": 5000, "account_id": "@home"},
    }
    deployment.produce("subscribers", [{"subscriber_id": n} | at for n, at in people.items()])
    deployment.start_worker()
    deployment.drain(closed_through=YESTERDAY)
    deployment.run("erase", "0000")

    assert "Wrote 2,502 subscribers" in deployment.run("export", "out.parquet").stdout
    table = pl.read_parquet(deployment.folder / "out.parquet")
    assert sorted(table["subscriber_id"]) == sorted(ids[1:])
    rows, scores = (
        table.rows_by_key("subscriber_id", named=True, unique=True),
        deployment.last_scores(),
    )
    for name, row in rows.items():
        for model in ("churn", "upgrade"):
            assert {key: row[f"{model}_{key}"] for key in scores[name][model]} == scores[name][
                model
            ]
        assert row["contactable"] == (row["active"] and not (row["opted_out"] or row["holdout"]))
    assert (rows["0001"]["opted_out"], rows["0002"]["active"]) == (True, False)
    assert rows["0003"]["expected_loss"] == round(5000 * rows["0003"]["churn_probability"], 2)
    assert rows["0004"]["expected_loss"] is None
    alerted = {a["subscriber_id"] for a in deployment.messages("alerts")} - {"0000", *people}
    assert alerted == {name for name, row in rows.items() if row["contactable"]} - people.keys()
    assert table["holdout"].mean() == pytest.approx(0.2, abs=0.03)

    deployment.run("export", "out.CSV")
    with (deployment.folder / "out.CSV").open(newline="", encoding="utf-8") as file:
        lines = {line["subscriber_id"]: line for line in csv.DictReader(file)}
    assert lines.keys() == rows.keys() - {"=1+1"} | {"'=1+1"}
    assert (lines["0003"]["account"], lines["0003"]["as_of"]) == ("'@home", str(to_date(YESTERDAY)))


CONTEXT = (AlertPolicy(), closed_through(TODAY), TODAY)


async def pages(*id_lists, then=None):
    for ids in id_lists:
        page = Profiles.blank(ids)
        page.windows.make_room([CALLS.key])
        page.windows.newest[:] = TODAY
        yield page
    if then:
        raise then


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
async def test_repeats_of_a_scan_are_dropped_and_the_unscored_are_blank(
    tmp_path, monkeypatch, name
):
    monkeypatch.setattr(export, "_FILED_TOGETHER", 2)
    monkeypatch.setattr("retainer.files.spill.MEMORY_BYTES", 0)
    path = tmp_path / "[odd] folder" / name
    path.parent.mkdir()
    read = pl.read_csv if name == "out.csv" else pl.read_parquet
    assert await export_scores(pages(["a", "b"], ["c"], ["b"], ["a"]), *CONTEXT, path) == 3
    table = read(path.read_bytes()).sort("subscriber_id")
    assert table.select("subscriber_id", "contactable", "as_of", "churn_probability").rows() == [
        (name, False, None, None) for name in "abc"
    ]
    assert await export_scores(pages(), *CONTEXT, path) == 0
    assert read(path.read_bytes()).columns == table.columns


async def test_the_old_file_stays_until_the_new_one_is_whole_and_passes_on_its_mode(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("yesterday's")
    path.chmod(0o600)
    with pytest.raises(UnavailableError):
        await export_scores(pages(["a"], then=UnavailableError("gone")), *CONTEXT, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "yesterday's")
    await export_scores(pages(["a"]), *CONTEXT, path)
    assert (list(tmp_path.iterdir()), path.stat().st_mode & 0o777) == ([path], 0o600)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.xlsx", "end it in .csv"), ("no/a.csv", "no folder"), ("d.csv", "a folder")],
)
async def test_a_bad_name_is_refused_before_anything_is_read(tmp_path, name, cause):
    (tmp_path / "d.csv").mkdir()
    with pytest.raises(RetainerError, match=cause):
        await export_scores(pages(then=AssertionError()), *CONTEXT, tmp_path / name)


@pytest.mark.parametrize(
    ("history_days", "days_later", "table_only", "why_not"),
    [
        (30, 3, False, None),
        (29, 0, False, "too_little_history"),
        (30, 4, False, "stale"),
        (1, 3, True, None),
        (1, 4, True, "stale"),
    ],
)
def test_contactable_is_what_the_rules_would_let_through(
    history_days, days_later, table_only, why_not
):
    predictor = RiskPredictor(inputs=INPUTS[:1]) if table_only else None
    world = World({"r": HIGH}, history_days=history_days, predictor=predictor)
    sent = [alert for alert in world.step(0.9, late_days=days_later) if not alert.withheld]
    context = (world.settings.alerts, closed_through(world.day), world.day + days_later)
    row = export.score_table(world.profiles, *context).row(0, named=True)
    assert row["contactable"] == bool(sent) == (why_not is None)
    assert [name for name in ("stale", "too_little_history") if row[name]] == [why_not] * bool(
        why_not
    )
