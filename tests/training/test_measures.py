"""Calibration, ranking measures and drift references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from retainer.features.drift import bin_counts, reference_of, stability_index
from retainer.training.calibration import calibrate
from retainer.training.evaluation import lift, ranking_metrics


def test_calibration_undoes_oversampling_and_overconfidence():
    rng = np.random.default_rng(0)
    truth = rng.normal(-3.5, 1.2, 100_000)
    logits = 1.5 * (truth + np.log(25))
    calibration = calibrate(logits, rng.random(len(truth)) < expit(truth))
    np.testing.assert_allclose(calibration.probability(logits), expit(truth), rtol=0.2)


@given(st.lists(st.tuples(st.floats(-50, 50, width=32), st.booleans()), max_size=40))
def test_calibration_is_finite_and_rising_on_any_rows(rows):
    logits, positive = map(np.array, zip((0.0, True), (0.0, False), *rows, strict=True))
    calibration = calibrate(logits, positive)
    assert calibration.slope > 0
    assert np.isfinite([calibration.slope, calibration.intercept, *calibration.rank_logits]).all()
    assert (np.diff(calibration.knots) > 0).all()
    assert (np.diff(calibration.rank_logits) > 0).all()


def test_tied_scores_give_no_lift_whatever_their_order():
    assert lift(np.arange(100) < 10, np.zeros(100), np.array([0.02, 0.5])) == pytest.approx([1, 1])


def test_ranking_metrics_of_a_worked_example():
    positive = np.isin(np.arange(100), [0, 3, *range(92, 100)])
    metrics = ranking_metrics(positive, -np.arange(100.0))
    assert metrics["lift_top_2"] == pytest.approx(5)
    assert metrics["precision_at_paper_recall"] == 0.5  # the second hit is in fourth place
    assert metrics["best_f1"] == pytest.approx(2 * 0.5 * 0.2 / 0.7)


@given(st.lists(st.floats(width=32), min_size=1))
def test_a_reference_matches_the_values_it_came_from(numbers):
    values = np.array(numbers, np.float32)
    reference = reference_of(values)
    assert len(reference.shares) == len(reference.edges) + 2
    assert sum(reference.shares) == pytest.approx(1)
    assert reference.shares[-1] == pytest.approx(np.isnan(values).mean())
    assert stability_index(reference, bin_counts(reference, values)) == pytest.approx(0)


def test_a_rare_flag_has_a_bin_of_its_own():
    assert reference_of(np.float32(np.arange(100) < 2)).shares == [0.98, 0.02, 0]


def test_words_are_counted_then_others_then_gaps():
    reference = reference_of(np.array(["a", "b", "b", ""], object))
    assert (reference.categories, reference.shares) == (["b", "a"], [0.5, 0.25, 0, 0.25])
    assert bin_counts(reference, np.array(["new", "new", "a"], object)).tolist() == [0, 1, 2, 0]


def test_the_index_tells_a_shift_from_chance():
    before, again = np.random.default_rng(0).normal(size=(2, 5000))
    reference = reference_of(before)
    assert stability_index(reference, bin_counts(reference, again)) < 0.02
    assert stability_index(reference, bin_counts(reference, again + 0.7)) > 0.25
