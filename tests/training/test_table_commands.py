"""`retainer table`, from a file to probabilities, fills and a served model."""

import io
import runpy
import sys
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import retainer.cli.table  # noqa: F401
from retainer.cli.app import app
from retainer.features.inputs import why_unfeedable
from retainer.schemas.contract import PREDICT
from retainer.schemas.errors import RetainerError
from retainer.serving.saved_model import SavedModel
from retainer.settings.load import parse_settings
from retainer.training.table import publishing
from retainer.training.table.layout import Column, Layout
from retainer.training.table.model import TableModel

ROWS = 600
EXAMPLES = Path(__file__).parents[2] / "examples"


def people():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=ROWS)
    features = {
        "spend": np.round(50 + 10 * risk, 2),
        "calls": np.round(100 + 20 * risk).astype(int),
        "plan": np.where(risk > 0, "Prepaid", "=Contract"),
        "zip": rng.choice([1000, 2000], ROWS),
        "since": [f"{day}/03/2020" for day in rng.integers(1, 29, ROWS)],
    }
    gappy = pl.DataFrame(features).select(
        pl.when(pl.Series(rng.random(ROWS) > 0.2)).then(name) for name in features
    )
    left = np.where(risk + rng.normal(0, 1, ROWS) > 0.5, rng.choice(["Yes", "yes"], ROWS), "No")
    left[:2] = "Yes", "NA"
    return gappy.with_columns(
        id=pl.Series([f"{n:05}" for n in range(ROWS)]),
        remark=pl.Series([f"call {n}" for n in range(ROWS)]),
        left=pl.Series(left),
    )


PEOPLE = people()


def table(folder, command):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return CliRunner().invoke(app, ["table", *command.split()], catch_exceptions=False)


def read(text):
    return pl.read_csv(io.StringIO(text), schema_overrides={"id": pl.String})


@pytest.fixture
def folder(tmp_path):
    PEOPLE.write_csv(tmp_path / "people.csv")
    return tmp_path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    PEOPLE.rename({"spend": "Spend (€)"}).write_csv(folder / "people.csv")
    roles = "--label Left --id id --category zip --ignore since --publish YES"
    return folder, table(folder, f"train people.csv {roles} --max-epochs 2")


def test_train_says_what_it_made_and_what_it_left_out(trained):
    result = trained[1]
    assert "of 4 columns" in result.stdout
    assert "churn version 1 (live)" in result.stdout
    assert "1 rows have no left and are left out, the first on line 3" in result.stderr
    assert "remark is left out" in result.stderr


def test_predict_prints_probabilities_and_fills_only_the_gaps(trained):
    scores = read(table(trained[0], "predict people.csv --filled filled.csv").stdout)
    assert scores.columns == ["id", "p_No", "p_Yes"]
    assert scores["id"].equals(PEOPLE["id"])
    assert pl.select(pl.corr(scores["p_Yes"], PEOPLE["spend"])).item() > 0.7
    filled = read((trained[0] / "filled.csv").read_text())
    filled = filled.rename({"Spend (€)": "spend"})
    assert filled.columns == PEOPLE.columns
    for name in ["spend", "calls", "zip", "id"]:
        assert filled[name].dtype == PEOPLE[name].dtype
        assert not filled[name].has_nulls()
        assert (filled[name] == PEOPLE[name]).all()
    assert set(filled["zip"]) == {1000, 2000}
    assert set(filled["plan"]) == {"Prepaid", "'=Contract"}


def test_a_file_saved_another_way_gets_the_same_probabilities(trained):
    other = PEOPLE.drop("id", "left").rename(str.upper)
    other[:, ::-1].write_csv(trained[0] / "other.csv", separator=";", decimal_comma=True)
    theirs, ours = (read(table(trained[0], f"predict {n}.csv").stdout) for n in ("other", "people"))
    assert theirs["line"].to_list() == list(range(2, ROWS + 2))
    assert theirs["p_Yes"].equals(ours["p_Yes"])


def test_predict_says_when_most_words_are_new(trained):
    assert "new to the model" not in table(trained[0], "predict people.csv").stderr
    PEOPLE.with_columns(pl.col("plan").str.head(3)).write_csv(trained[0] / "short.csv")
    notes = table(trained[0], "predict short.csv").stderr
    count = PEOPLE["plan"].count()
    assert f"plan: {count} of {count} values are new to the model" in notes
    assert "'Pre'" in notes
    assert "'Prepaid'" in notes
    assert "zip:" not in notes


def test_any_column_gets_an_attribute_that_files_and_messages_find():
    def layout(*names):
        return Layout([Column(name, "number") for name in names], [])

    odd = layout("Monthly Charges", "TotalDue", "class", "_x", "Größe/cm", "4G share")
    declared = parse_settings(tomllib.loads(publishing.attributes_toml(odd))).attributes
    assert {"monthly_charges", "TotalDue", "class_", "x", "größe_cm"} < set(declared)
    (note,) = publishing.mapping_notes(odd)
    assert note.startswith("4G share is the attribute column_4g_share")
    with pytest.raises(RetainerError, match="another is also a_b"):
        publishing.attributes_toml(layout("a_b", "A B"))


def test_the_served_model_gives_the_offline_probabilities(trained):
    models = trained[0] / "models"
    declared = tomllib.loads((models / "tables" / "1.attributes.toml").read_text())
    served = SavedModel(models / "churn" / "1")
    description = served.describe()
    assert why_unfeedable(description, parse_settings(declared)) is None
    assert set(description.references) == {"spend", "calls", "plan", "zip", "probability"}
    layout = TableModel.load(models / "tables" / "1.npz").header.layout
    streamed = served.run(PREDICT, layout.tensors(PEOPLE[:500].rename({"spend": "Spend (€)"})))[
        "probability"
    ]
    offline = read(table(trained[0], "predict people.csv").stdout)["p_Yes"][:500]
    np.testing.assert_allclose(streamed, offline, atol=1e-5)


def test_dates_are_learnt_and_filled_and_an_earlier_model_is_kept(folder):
    first = folder / "models" / "tables" / "1.npz"
    first.parent.mkdir(parents=True)
    first.write_bytes(b"earlier")
    odd = PEOPLE.with_columns(PEOPLE["since"].clone().scatter(0, "30/02/2020"))
    odd.write_csv(folder / "people.csv")
    result = table(folder, "train people.csv --label left --max-epochs 1")
    assert "since: 1 cells are no date" in result.stderr
    assert first.read_bytes() == b"earlier"
    table(folder, "predict people.csv --filled filled.parquet")
    since = pl.read_parquet(folder / "filled.parquet")["since"]
    assert (since == odd["since"]).all()
    assert since.filter(odd["since"].is_null()).fill_null("").str.starts_with("2020-03-").all()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train people.csv --label lefft", "no column lefft. Is it left?"),
        ("train people.csv --label left --id left", "both the label and the id"),
        ("train people.csv --label spend", "It must be a class"),
        ("train people.csv --label left --publish gone", "no class 'gone'. It has: 'No', 'Yes'"),
        ("train people.csv --label left --publish yes", "column since: it holds dates"),
        ("train people.csv --label plan --ignore since --publish prepaid", "'left' must stay"),
        ("train people.csv --label left --model people.csv", "ends in .npz"),
        ("predict people.csv", "has no model"),
        ("predict people.csv --filled people.csv", "is the table itself"),
        ("predict people.csv --model people.csv", "not a table model"),
    ],
)
def test_mistakes_are_named_before_any_work(folder, command, message):
    with pytest.raises(RetainerError, match=message):
        table(folder, command)
    assert not list(folder.rglob("*.npz"))


def test_predict_names_the_columns_that_it_lacks(trained):
    PEOPLE.drop("calls", "plan").write_csv(trained[0] / "narrow.csv")
    with pytest.raises(RetainerError, match=r"narrow\.csv has no column calls, plan"):
        table(trained[0], "predict narrow.csv")


@pytest.mark.parametrize(
    ("example", "source", "made", "rows", "gappy"),
    [
        ("airline", "lrfmc_with_year_counts.csv", "lrfmc.csv", 62_044, "flights"),
        ("cell2cell", "cell2celltrain.csv.zip", "subscribers.csv", 5_104, "HandsetPrice"),
    ],
)
def test_the_examples_prepare(real_data, tmp_path, monkeypatch, example, source, made, rows, gappy):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["prepare.py", str(real_data / example / source)])
    runpy.run_path(str(EXAMPLES / example / "prepare.py"))
    prepared = pl.read_csv(made, infer_schema=False)
    assert len(prepared) == rows
    assert 0.25 < prepared[gappy].is_null().mean() < 0.6
