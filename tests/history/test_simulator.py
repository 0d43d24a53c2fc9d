import polars as pl
import pytest
from polars.testing import assert_frame_equal

from retainer.history.simulator import simulate, true_risk
from retainer.history.simulator.facts import population_facts
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.settings.root import Settings

LAST = 20_000
ID = "subscriber_id"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(folder, 30_000, last_day=LAST, days=150)
    return folder


def read(folder, source):
    return pl.read_parquet(folder / source)


def ids_after(folder, sources, day):
    rows = pl.concat(read(folder, source).select(ID, "date") for source in sources)
    return rows.filter(pl.col("date") > to_date(day))[ID].unique().implode()


def test_population_is_like_the_papers(folder):
    facts = population_facts(folder)
    assert facts["months, mean of handsets"] < 21 < facts["months, mean of subscribers"] < 26
    assert facts["replacements each"] == pytest.approx(3.1, abs=0.35)
    assert facts["% replacing in 30 days"] == pytest.approx(3.9, abs=0.4)
    assert facts["years younger"] == pytest.approx(3.8, abs=1)
    assert facts["% games, replacers"] == pytest.approx(25, abs=4)
    assert facts["% reading, replacers"] == pytest.approx(12.8, abs=3)
    assert facts["% of pairs below 0.44, calls"] > 58
    assert facts["% of pairs below 0.25, data"] > 58


def test_true_risks_come_true(folder):
    churn = true_risk(folder, LAST - 70).filter(pl.col("churn") < 1)
    churn = churn.select(
        risk="churn", came=~pl.col(ID).is_in(ids_after(folder, ["calls", "data"], LAST - 40))
    )
    upgrade = true_risk(folder, LAST - 30).select(
        risk="upgrade", came=pl.col(ID).is_in(ids_after(folder, ["handsets"], LAST - 30))
    )
    for outcomes in (churn, upgrade):
        for group in outcomes.with_columns(high=pl.col("risk") > 0.1).partition_by("high"):
            expected = group["risk"].sum()
            assert group["came"].sum() == pytest.approx(expected, abs=4 * expected**0.5)


def test_left_is_told_on_its_day_and_only_for_some(folder):
    closed = read(folder, "subscribers").drop_nulls("left")
    assert (closed["left"] == closed["date"]).all()
    assert 0.3 < len(closed) / (true_risk(folder, LAST)["churn"] == 1).sum() < 0.8
    used = read(folder, "calls").join(closed.select(ID, "left"), ID)
    assert (used["date"] < used["left"]).all()


def test_every_replacement_is_another_handset(folder):
    assert read(folder, "handsets").select(ID, "brand", "model").is_unique().all()


def test_an_offer_changes_only_its_subscribers_future(tmp_path):
    day, plain, treated = LAST - 60, tmp_path / "plain", tmp_path / "treated"
    simulate(plain, 6000, last_day=LAST, days=90)
    offered = read(plain, "subscribers")[ID].unique().sort().to_list()[::2]
    simulate(treated, 6000, last_day=LAST, days=90, offers=dict.fromkeys(offered, (day, 0.5)))
    untouched = (pl.col("date") < to_date(day)) | ~pl.col(ID).is_in(offered)
    for source in Settings().sources:
        assert_frame_equal(*(read(run, source).filter(untouched) for run in (plain, treated)))
    before, after = (
        len(read(run, "subscribers").drop_nulls("left").filter(~untouched))
        for run in (plain, treated)
    )
    assert 0.25 < after / before < 0.75


def test_replaces_a_simulation_but_not_a_users_files(tmp_path):
    simulate(tmp_path, 10_001, last_day=LAST, days=2)
    simulate(tmp_path, 1, last_day=LAST, days=2)
    assert read(tmp_path, "subscribers")[ID].n_unique() == 1
    (tmp_path / "calls" / "mine.csv").write_text("mine")
    with pytest.raises(RetainerError, match=r"mine\.csv"):
        simulate(tmp_path, 1, last_day=LAST)
    assert (tmp_path / "simulated.json").exists()
