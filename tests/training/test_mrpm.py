"""MRPM's encodings and structure, against the paper's description."""

import numpy as np
from sklearn.metrics import roc_auc_score

from retainer.schemas.contract import STEPS
from retainer.training.mrpm.encodings import Handsets, PaperNumbers, measure_vocabularies
from retainer.training.mrpm.fitting import build_mrpm, fit_mrpm
from retainer.training.mrpm.presets import PRESETS
from retainer.training.network import take_rows


def test_age_falls_in_the_papers_eight_bands():
    ages = np.float32([[15, 16, 21, 22, 33, 34, 51, 52, np.nan]]).T
    codes = np.asarray(PaperNumbers(ages, ["age"])(ages))
    assert codes.shape == (9, 8)
    assert codes[:8].argmax(axis=1).tolist() == [0, 1, 1, 2, 3, 4, 6, 7]
    assert codes.sum(axis=1).tolist() == [1] * 8 + [0]


def test_other_numbers_fall_in_five_equal_bins_and_handset_age_is_scaled():
    numbers = np.float32([np.arange(1000) ** 2, np.linspace(100, 900, 1000)]).T
    codes = np.asarray(PaperNumbers(numbers, ["lines", "handset.age_days"])(numbers))
    np.testing.assert_allclose(codes[:, :5].sum(axis=0), 200, atol=1)
    np.testing.assert_allclose(codes[:, 5], np.linspace(0, 1, 1000), atol=1e-6)


def test_the_nine_commonest_brands_have_their_own_code():
    brands = np.repeat(list("abcdefghijkl"), np.arange(20, 8, -1))
    names = np.full((len(brands), 5, 2), "", object)
    names[:, 0, 0] = brands
    vocabularies = measure_vocabularies({"handset_categories": names})
    assert vocabularies["handset_categories"][0] == list("abcdefghi")


def test_earlier_handsets_are_max_pooled_apart_from_the_current_one():
    sizes = np.full((1, 5, 2), np.nan, np.float32)
    names = np.int32([[[2, 0], [3, 0], [4, 0], [3, 0], [0, 0]]])
    now, earlier = np.asarray(Handsets(sizes, [["a", "b", "c"], []])(names, sizes)).reshape(2, -1)
    assert (now[:5].tolist(), earlier[:5].tolist()) == ([0, 0, 1, 0, 0], [0, 0, 0, 1, 1])


def test_the_core_is_its_branches_and_its_head():
    rng = np.random.default_rng(0)
    inputs = {name: rng.random((5, STEPS, 4), np.float32) for name in ("calls", "data")}
    network = build_mrpm(inputs, np.arange(5) % 2, [], PRESETS["default"], rng)
    summaries = {name: branch(inputs[name]) for name, branch in network.branches.items()}
    assert [summary.shape for summary in summaries.values()] == [(5, 32)] * 2
    assert [len(branch.lstm.cell.cells) for branch in network.branches.values()] == [3, 3]
    np.testing.assert_allclose(network.head(summaries)["logit"], network.logits(inputs), atol=1e-6)


def test_it_learns_what_only_the_order_of_a_sequence_tells():
    rng = np.random.default_rng(0)
    rising = rng.integers(2, size=2000)
    steps = np.sort(rng.random((2000, STEPS, 4), np.float32), axis=1)
    steps[rising == 0] = steps[rising == 0, ::-1]
    steps[rng.random(steps.shape) < 0.1] = np.nan
    train, test = (take_rows({"data": steps}, rows) for rows in (slice(1500), slice(1500, None)))
    data = train, rising[:1500], train, rising[:1500]
    network = fit_mrpm(*data, number_names=[], recipe=PRESETS["paper"], max_epochs=6)
    assert roc_auc_score(rising[1500:], network.logits(test)) > 0.95
