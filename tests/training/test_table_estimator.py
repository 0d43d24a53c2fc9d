"""The Python API keeps scikit-learn's conventions, on pandas, Polars and NumPy tables."""

import datetime
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from retainer.training.table import MltDaeClassifier
from retainer.training.table.containers import to_polars
from retainer.training.table.fitting import plan_fit
from retainer.training.table.layout import TableError, infer_layout, with_fills

ROWS = 2000


def customers():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=ROWS)
    complete = pd.DataFrame(
        {
            "spend": 50.123456789 + 10 * risk,
            "calls": pd.array(np.round(100 + 20 * risk), "Int64"),
            "plan": np.where(risk > 0, "Prepaid", "Contract"),
            "region": pd.Categorical(rng.choice([10, 20, 30], ROWS)),
            "online": pd.array(risk > 0.5, "boolean"),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(100 * risk), "D"),
        }
    ).set_axis(np.arange(ROWS)[::-1])
    classes = np.array(["stays", "fades", "leaves"])
    labels = classes[np.digitize(risk + rng.normal(0, 1, ROWS), [0.3, 1.6])]
    return complete.mask(rng.random(complete.shape) < 0.2), complete, labels


X, COMPLETE, Y = customers()


@pytest.fixture(scope="module")
def model():
    return MltDaeClassifier(max_epochs=4).fit(X, Y)


def test_probabilities_are_calibrated_and_follow_classes(model):
    probabilities = model.predict_proba(X)
    assert model.classes_.tolist() == ["fades", "leaves", "stays"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    for at, name in enumerate(model.classes_):
        upper = probabilities[:, at] > np.median(probabilities[:, at])
        assert probabilities[upper, at].mean() == pytest.approx(np.mean(Y[upper] == name), abs=0.06)
    assert model.score(X, Y) > np.mean(Y == "stays") + 0.03
    assert model.metrics_["base_rate"] == pytest.approx(np.mean(Y == "leaves"), abs=0.01)


def test_transform_fills_every_gap_and_changes_nothing_else(model):
    before = X.copy()
    filled = model.transform(X)
    pd.testing.assert_frame_equal(X, before)
    pd.testing.assert_frame_equal(filled.mask(X.isna()), X)
    assert filled.notna().all().all()
    rows = X["plan"].isna() & X["spend"].notna()
    assert (filled["plan"] == COMPLETE["plan"])[rows].mean() > 0.85
    rows = X["joined"].isna() & X["spend"].notna()
    assert (filled["joined"] - COMPLETE["joined"])[rows].abs().mean().days < 30


def test_polars_and_arrays_give_the_same_answers(model):
    frame, expected = to_polars(X), model.predict_proba(X)
    assert np.array_equal(model.predict_proba(frame), expected)
    filled = model.transform(frame)
    assert filled.schema == frame.schema
    assert_frame_equal(filled, to_polars(model.transform(X)), check_dtypes=False)
    cells = np.array(frame.with_columns(pl.col("joined").dt.date()).rows(), object)
    assert np.array_equal(model.predict_proba(cells), expected)
    assert model.transform(cells)[:, 2].tolist() == filled["plan"].to_list()


def test_columns_are_found_by_name_and_text_ignores_case(model):
    other = X.iloc[:, ::-1].assign(extra=1, plan=" " + X["plan"].str.upper())
    assert np.array_equal(model.predict_proba(other), model.predict_proba(X))


def test_a_row_with_nothing_known_or_with_new_words_is_scored_and_filled(model):
    blank = pd.DataFrame(np.nan, [0, 1], X.columns).assign(plan=[None, "Family"])
    assert np.isfinite(model.predict_proba(blank)).all()
    filled = model.transform(blank)
    assert filled.notna().all().all()
    assert filled["plan"][1] == "Family"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X.drop(columns="calls"), "lacks columns that the model needs: calls"),
        (X.assign(spend="a lot"), "spend must hold numbers .* row 1 has 'a lot'"),
        (X.assign(spend=np.inf), "spend must hold numbers"),
        (X.assign(joined=3), "joined held dates"),
        (X[:0], "no rows"),
        (np.zeros((3, 2)), "2 columns, and training had 6"),
        (np.zeros(6), "not 1-D"),
    ],
)
def test_a_table_that_does_not_match_is_refused(model, table, message):
    with pytest.raises(ValueError, match=message):
        model.predict(table)


@pytest.mark.parametrize(
    ("options", "table", "labels", "message"),
    [
        ({}, X, np.zeros(ROWS), "one class"),
        ({}, X[:20], Y[:20], "needs 50 rows"),
        ({}, X, np.arange(ROWS), "2,000 different values"),
        ({}, X, np.arange(ROWS) < 3, "True has 3"),
        ({}, X, pd.Series(Y).mask(Y == "fades"), "y has gaps"),
        ({}, X, Y[1:], "as many"),
        ({}, np.full((ROWS, 1), np.nan), Y, "x0 is left out: it is empty"),
        ({}, np.zeros((60, 2001)), Y[:60], "limits are 2,000 columns"),
        ({"positive": "gone"}, X, Y, "no class 'gone'"),
        ({"categories": ["zip"]}, X, Y, "no such column"),
        ({"preset": "best"}, X, Y, "no preset 'best'"),
    ],
)
def test_what_cannot_be_learnt_is_refused(options, table, labels, message):
    with pytest.raises(TableError, match=message):
        MltDaeClassifier(**options).fit(table, labels)


def test_a_clone_is_unfitted_and_learns_from_a_float_array_with_a_warning_of_a_leak(model):
    fresh = clone(model).set_params(max_epochs=1)
    assert is_classifier(fresh)
    assert fresh.get_params() == model.get_params() | {"max_epochs": 1}
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    cells = np.column_stack([X["spend"], np.where(Y == "leaves", np.nan, 1)])
    with pytest.warns(UserWarning, match="x1 alone nearly gives the label away"):
        filled = fresh.fit_transform(cells, (Y == "leaves").astype(int))
    assert filled.dtype == float
    assert np.array_equal(np.where(np.isnan(cells), np.nan, filled), cells, equal_nan=True)
    assert not np.isnan(filled).any()
    assert fresh.predict(cells).dtype == int
    assert not hasattr(fresh, "feature_names_in_")


def test_rows_of_one_group_stay_on_one_side_and_every_class_is_on_both():
    groups = np.arange(ROWS) // 4
    labels = np.where(groups < 5, "rare", Y)
    held_out = plan_fit(to_polars(X), labels, groups=groups).held_out
    assert not set(groups[held_out]) & set(groups[~held_out])
    assert set(labels[held_out]) == set(labels[~held_out]) == set(labels)
    assert held_out.mean() == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize(
    ("cells", "fill", "expected"),
    [
        (pl.Series([None, 2]), 1.5, [1.5, 2.0]),
        (pl.Series([None, 2**60 + 1]), 2.0**60, [2**60, 2**60 + 1]),
        (pl.Series([None, 7], dtype=pl.UInt8), 300, [300, 7]),
        (pl.Series([np.nan, 0.5], dtype=pl.Float32), 0.25, [0.25, 0.5]),
        (pl.Series([None, "a"], dtype=pl.Enum(["a"])), "b", ["b", "a"]),
        (pl.Series([" ", "a"]), "b", ["b", "a"]),
        (pl.Series([None, True]), "false", [False, True]),
    ],
)
def test_a_fill_never_changes_the_cells_beside_it(cells, fill, expected):
    filled = with_fills(cells.to_frame("*"), pl.DataFrame({"*": [fill, None]}))
    assert filled.to_series().to_list() == expected


def test_columns_of_other_types_are_left_out_with_a_note():
    frame = pl.DataFrame({"n": [1], "list": [[1]], "span": [datetime.timedelta(1)]})
    layout, notes = infer_layout(frame, ())
    assert [column.name for column in layout.columns] == ["n"]
    assert [note.split()[0] for note in notes] == ["list", "span"]


def test_saving_and_pickling_keep_every_answer(model, tmp_path):
    model.save(tmp_path / "model.npz")
    for copy in MltDaeClassifier.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
        pd.testing.assert_frame_equal(copy.transform(X), model.transform(X))


FORMAT_1 = Path(__file__).with_name("table-format-1.npz")
FORMAT_1_ROWS = pl.DataFrame(
    {
        "spend": [70.0, None],
        "calls": [None, 80],
        "plan": [None, "contract"],
        "region": [10, None],
        "online": [None, False],
        "joined": [datetime.date(2020, 6, 1), None],
    }
)


def test_a_model_saved_in_format_1_still_gives_its_answers():
    model = MltDaeClassifier.load(FORMAT_1)
    expected = [[0.51657, 0.36831, 0.11512], [0.18317, 0.02403, 0.7928]]
    np.testing.assert_allclose(model.predict_proba(FORMAT_1_ROWS), expected, atol=1e-4)
    assert model.transform(FORMAT_1_ROWS).row(0)[1:3] == (140, "Prepaid")


def saved(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(header=np.frombuffer(b'{"format": 2}', np.uint8)), "has format 2"),
        (saved(header=np.array([{}], object)), "not a table model"),
        (saved(other=np.zeros(1)), "not a table model"),
        (pickle.dumps({}), "not a table model"),
        (b"", "not a table model"),
    ],
    ids=["newer", "pickled header", "no header", "pickle", "empty"],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "model.npz").write_bytes(content)
    with pytest.raises(TableError, match=message):
        MltDaeClassifier.load(tmp_path / "model.npz")
