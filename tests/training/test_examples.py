"""Examples hold nothing from after their cut-off day, and are split without overlap."""

import dataclasses
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.features.builder import build_features
from retainer.features.inputs import model_inputs
from retainer.features.snapshot import calendar_on, profiles_on
from retainer.files.history import open_history
from retainer.history.simulator import simulate, true_risk
from retainer.profiles.changes import AttributeUpdate, Sighting
from retainer.profiles.details import Handset
from retainer.schemas.contract import MODELS
from retainer.schemas.feeds import SHIPPED_FEEDS
from retainer.schemas.predictions import PREDICTIONS
from retainer.settings.root import Settings
from retainer.training.evaluation import giveaways
from retainer.training.examples import Sample, fill_samples, offered_inputs
from retainer.training.network import take_rows
from retainer.training.splits import UntrainableError, plan_samples, split_examples, usage_span

LAST_DAY = 20_500
CUT_OFF = LAST_DAY - 100
SETTINGS = Settings()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    simulate(folder, 1500, 3, last_day=LAST_DAY)
    return folder


@pytest.fixture(scope="module")
def history(folder):
    with open_history([folder], SETTINGS) as history:
        yield history


@pytest.fixture(scope="module")
def changes(history):
    return next(history.chunks(unchanging_from=history.first_day))


def draw(model, chunks, filled, days=(CUT_OFF,), limit=10**6, seed=0):
    sample = Sample(offered_inputs(model, SETTINGS.attributes, SHIPPED_FEEDS), days, limit)
    fill_samples([sample], chunks, filled, SETTINGS, seed)
    return sample.take()


def scrambled(changes):
    """The same past, and another future: of usage, attributes and handsets."""
    rng = np.random.default_rng(0)
    usage = {}
    for name, feed in changes.usage.items():
        later = feed.day > CUT_OFF
        row, totals = feed.row.copy(), feed.totals.copy()
        row[later] = rng.integers(len(changes.ids), size=later.sum())
        totals[later] = rng.random(totals[later].shape) * 1e6
        usage[name] = feed._replace(row=row, totals=totals)
    past, rows, day = changes.between(0, CUT_OFF), range(len(changes.ids)), CUT_OFF + 1
    news = {"age": 99.0, "plan": "leak", "joined": day, "contract_end": day}
    return dataclasses.replace(
        changes,
        usage=usage,
        attributes=past.attributes + [AttributeUpdate(row, day, 0, news) for row in rows],
        sightings=past.sightings + [Sighting(row, Handset("leak", "x", day, day)) for row in rows],
    )


@pytest.mark.parametrize("model", MODELS)
def test_scrambling_the_future_changes_labels_and_no_input(model, changes, history):
    outage = Counter(
        {cell: n if cell[1] <= CUT_OFF else 50 * n for cell, n in history.filled.items()}
    )
    real, other = (
        draw(model, [changes], history.counts),
        draw(model, [scrambled(changes)], history.counts._replace(filled=outage)),
    )
    _, ours, theirs = np.intersect1d(real.ids, other.ids, return_indices=True)
    assert len(ours) > 0.99 * len(real) > 1000
    for name, cells in real.inputs.items():
        np.testing.assert_array_equal(cells[ours], other.inputs[name][theirs])
    assert (real.labels[ours] != other.labels[theirs]).any()


def test_inputs_are_those_of_a_snapshot_of_that_day(changes, history):
    examples = draw("upgrade", [changes], history.counts, days=(CUT_OFF - 45, CUT_OFF))
    examples = examples.where(examples.days == CUT_OFF)
    calendar = calendar_on(history.counts, CUT_OFF)
    features = build_features(profiles_on(changes, CUT_OFF), calendar, SETTINGS.attributes)
    rows = np.isin(changes.ids, examples.ids)
    assert features.active[rows].all()
    assert not features.active.all()
    for name, cells in take_rows(model_inputs(features, examples.offered), rows).items():
        np.testing.assert_array_equal(examples.inputs[name], cells)


@pytest.mark.parametrize("model", MODELS)
def test_labels_happen_as_often_as_the_simulator_means_them_to(model, changes, history, folder):
    days = range(CUT_OFF - 90, CUT_OFF + 31, 30)
    examples = draw(model, [changes], history.counts, days)
    risks = {
        day: dict(true_risk(folder, day).select("subscriber_id", model).rows()) for day in days
    }
    expected = sum(risks[day][key] for day, key in zip(examples.days, examples.ids, strict=True))
    assert examples.positive.sum() == pytest.approx(expected, rel=0.25)


def test_a_limit_samples_evenly_from_all_chunks_and_days(history):
    days = (CUT_OFF - 15, CUT_OFF)
    examples = draw("churn", history.chunks(250), history.counts, days, limit=600)
    assert len(examples) == 600
    assert np.mean(examples.days == CUT_OFF) == pytest.approx(0.5, abs=0.07)
    assert np.mean(examples.ids.astype(int) % 10_000 < 750) == pytest.approx(0.5, abs=0.07)


@given(st.sampled_from(MODELS), st.integers(1, 900))
def test_training_labels_are_settled_by_the_validation_day(model, days):
    if days < 30 + 2 * PREDICTIONS[model].wait_days:
        with pytest.raises(UntrainableError, match=f"the history has {days},"):
            plan_samples(model, LAST_DAY - days + 1, LAST_DAY, SETTINGS, SHIPPED_FEEDS)
    else:
        earlier, later = plan_samples(model, LAST_DAY - days + 1, LAST_DAY, SETTINGS, SHIPPED_FEEDS)
        assert (
            max(earlier.days) + PREDICTIONS[model].wait_days
            <= later.days[0]
            <= LAST_DAY - PREDICTIONS[model].wait_days
        )


def test_stray_records_do_not_stretch_the_history():
    filled = Counter({(0, day): 500 for day in range(100, 300)} | {(0, 3): 1, (1, 900): 2})
    assert usage_span(filled) == (100, 299)


def test_no_subscriber_is_both_fitted_and_stopped_on(changes, history):
    examples = draw("churn", [changes], history.counts, days=(CUT_OFF - 15, CUT_OFF))
    split = split_examples(examples, examples, 0)
    assert not set(split.fitting.ids) & set(split.stopping.ids)
    assert split.stopping.positive.any()


def test_a_single_class_is_refused(changes, history):
    examples = draw("upgrade", [changes], history.counts)
    with pytest.raises(UntrainableError, match="validation day 0 replaced their handset"):
        split_examples(examples, examples.where(~examples.positive), 0)


def test_a_column_that_is_missing_for_leavers_is_a_giveaway(changes, history):
    examples = draw("churn", [changes], history.counts)
    earlier = draw("churn", [changes], history.counts, days=(CUT_OFF - 60,))
    assert not giveaways(earlier, examples)
    for part in (earlier, examples):
        part.columns["lines"][part.positive] = np.nan
    assert giveaways(earlier, examples).keys() == {"lines"}
