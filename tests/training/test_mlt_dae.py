"""MLT-DAE learns both tasks from rows with gaps, in both presets."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from retainer.schemas.vocabulary import FIRST_CODE
from retainer.training.mlt_dae import fit_mlt_dae
from retainer.training.mlt_dae.columns import measure_columns
from retainer.training.mlt_dae.core import MltDae
from retainer.training.mlt_dae.fitting import run_core
from retainer.training.mlt_dae.presets import PRESETS
from retainer.training.mlt_dae.smote import nearest, oversample
from retainer.training.network import Network, take_rows

FITTING, HELD_OUT = slice(0, 1200), slice(1200, None)


def planted(rows=1600):
    """The label follows a cause, which an echo and a word repeat. Other columns are awkward."""
    rng = np.random.default_rng(0)
    cause = rng.normal(size=rows)
    echo = 1000 + 50 * cause + rng.normal(0, 5, rows)
    awkward = [rng.lognormal(10, 4, rows), np.full(rows, 3.0), np.full(rows, np.nan)]
    words = [np.where(cause > 0, "high", "low"), np.full(rows, "")]
    complete = {
        "numbers": np.stack([cause, echo, *awkward], axis=1).astype(np.float32),
        "categories": np.stack(words, axis=1).astype(object),
    }
    gappy = {
        name: np.where(rng.random(cells.shape) < 0.2, gap, cells)
        for (name, cells), gap in zip(complete.items(), (np.nan, ""), strict=True)
    }
    return gappy, complete, np.digitize(cause + rng.normal(0, 0.2, rows), [-1, -0.3])


GAPPY, COMPLETE, LABELS = planted()


def fit(inputs=GAPPY, **options):
    sides = [(take_rows(inputs, rows), LABELS[rows]) for rows in (FITTING, HELD_OUT)]
    return fit_mlt_dae(*sides[0], *sides[1], classes=3, positive=0, **options)


def outputs(network, inputs=GAPPY):
    return run_core(network.core, network.encode(take_rows(inputs, HELD_OUT)))


def untrained(preset, inputs=GAPPY):
    shape = PRESETS[preset].shape
    columns = measure_columns(inputs, LABELS[: len(next(iter(inputs.values())))], shape.bins)
    return Network(MltDae(columns, shape, 3, 0), columns.vocabularies)


@pytest.fixture(scope="module")
def refined():
    return fit(max_epochs=4, refine_fills=True)


@pytest.fixture(scope="module")
def paper():
    quick = replace(PRESETS["paper"], pretraining_epochs=2, epochs=25, learning_rate=5e-3)
    return fit(preset=quick)


@pytest.mark.parametrize("name", ["refined", "paper"])
def test_it_ranks_clean_rows_and_leaves_observed_cells_alone(name, request):
    found, given_numbers = outputs(request.getfixturevalue(name)), GAPPY["numbers"][HELD_OUT]
    assert roc_auc_score(LABELS[HELD_OUT] == 0, found["logit"]) > 0.93
    probabilities = np.exp(found["class_logits"].astype(float))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    unsure = probabilities[:, 0] < 0.99
    np.testing.assert_allclose(found["logit"][unsure], logit(probabilities[unsure, 0]), atol=1e-3)
    seen = ~np.isnan(given_numbers)
    assert np.array_equal(found["filled"][seen], given_numbers[seen])
    assert np.isfinite(found["filled"]).all()
    assert (found["filled"][:, 3] == 3).all()


def test_gaps_are_filled_from_the_other_columns(refined):
    found, gappy, truth = outputs(refined), *(take_rows(x, HELD_OUT) for x in (GAPPY, COMPLETE))
    told = ~np.isnan(gappy["numbers"][:, 0])
    rows = told & np.isnan(gappy["numbers"][:, 1])
    assert np.sqrt(np.mean((found["filled"][rows, 1] - truth["numbers"][rows, 1]) ** 2)) < 12
    rows = told & (gappy["categories"][:, 0] == "")
    words = np.array(refined.vocabularies["categories"][0])
    filled = words[found["filled_categories"][rows, 0] - FIRST_CODE]
    assert np.mean(filled == truth["categories"][rows, 0]) > 0.9


def test_a_seed_repeats_exactly_and_refining_fills_changes_no_class(refined):
    plain, more = outputs(fit(max_epochs=4)), outputs(refined)
    assert np.array_equal(plain["class_logits"], more["class_logits"])
    assert not np.array_equal(plain["filled"], more["filled"])


def test_it_stops_early_on_noise_with_categories_alone():
    noise = np.random.default_rng(1).integers(0, 100, (len(LABELS), 3)).astype(str).astype(object)
    losses = []
    fit({"categories": noise}, on_epoch=lambda _, loss: losses.append(loss))
    assert len(losses) == np.argmin(losses) + 1 + PRESETS["default"].patience


def test_the_paper_preset_widens_by_seven_and_mirrors():
    core = untrained("paper").core
    assert [layer.kernel.shape[1] for layer in core.encoder] == [14, 21, 28, 35]
    assert [layer.kernel.shape[1] for layer in core.decoder] == [28, 21, 14, 7]


def test_the_default_preset_fits_the_serving_budget():
    rng = np.random.default_rng(0)
    inputs = {
        "numbers": rng.normal(size=(500, 50)).astype(np.float32),
        "categories": rng.choice(["a", "b"], (500, 4)).astype(object),
    }
    core = untrained("default", inputs).core
    per_member = sum(np.prod(layer.kernel.shape) for layer in [*core.encoder, *core.classifier])
    once = np.prod(core.codecs[0].curve.shape) + np.prod(core.additive.kernel.shape)
    assert 2 * (core.shape.members * per_member + once) < 0.6e6


@pytest.mark.parametrize("preset", PRESETS)
@settings(max_examples=10)
@given(numbers=arrays(np.float32, (12, 2), elements=st.floats(width=32)))
def test_any_floats_give_finite_outputs(preset, numbers):
    network = untrained(preset, {"numbers": numbers[:8]})
    assert all(np.isfinite(x).all() for x in run_core(network.core, {"numbers": numbers}).values())


def test_a_sharp_threshold_gets_a_knot_on_each_side():
    days = np.arange(1000, dtype=np.float32)
    columns = measure_columns({"numbers": days[:, None]}, (days >= 305).astype(int), bins=4)
    assert columns.numbers[0].knots == [0, 250, 304, 305, 500, 749, 999]


def test_partial_distance_scales_up_to_all_columns(monkeypatch):
    monkeypatch.setattr("retainer.training.mlt_dae.smote.NEIGHBOURS", 1)
    nan = np.nan
    # From the first row: 0.3² * 3 = 0.27 to the second, 0.25² * 3 = 0.19 to the third.
    points = [[0, 0, 0], [0.3, nan, nan], [0.25, 0.25, 0.25], [nan, nan, nan]]
    assert nearest(np.array(points, np.float32))[0].tolist() == [2]


def test_smote_grows_the_papers_classes_five_and_three_times_within_themselves():
    labels = np.repeat([0, 1, 2], [48, 83, 251])
    rng = np.random.default_rng(0)
    numbers = (10 * labels[:, None] + rng.random((len(labels), 3))).astype(np.float32)
    numbers[rng.random(numbers.shape) < 0.3] = np.nan
    codes = (labels[:, None] + FIRST_CODE).astype(np.int32)
    grown, more = oversample({"numbers": numbers, "categories": codes}, labels, rng)
    assert np.bincount(more).tolist() == [48 * 5, 83 * 3, 251]
    assert np.array_equal(grown["numbers"][: len(labels)], numbers, equal_nan=True)
    within = grown["numbers"] - 10 * more[:, None]
    assert 0 <= np.nanmin(within) < np.nanmax(within) <= 1
    assert np.array_equal(grown["categories"][:, 0], more + FIRST_CODE)


def test_the_package_imports_neither_tensorflow_nor_polars_itself():
    stubs = "import sys, unittest.mock as m; sys.modules.update(keras=m.MagicMock(), "
    blocked = "tensorflow=None, polars=None); import retainer.training.mlt_dae"
    subprocess.run([sys.executable, "-c", stubs + blocked], check=True)
