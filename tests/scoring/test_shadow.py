"""Comparing a candidate's scores with the live ones."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from retainer.insights.shadow import compare_probabilities, compare_shadow
from retainer.schemas.days import to_date
from retainer.schemas.outputs import ModelScore, Score


def score(name, live, shadow, at=0, version=2, active=True):
    candidate = {"churn": ModelScore(shadow, 0, version)}
    return Score(name, to_date(0), at, active, ModelScore(live, 0, 1), None, candidate)


def test_rank_correlation_is_spearmans_with_ties():
    live, noise = np.random.default_rng(0).random((2, 500)).round(1)
    found = compare_probabilities("churn", 1, 2, live, live + noise)
    assert found.rank_correlation == pytest.approx(spearmanr(live, live + noise).statistic)
    assert found.mean_shift == pytest.approx(noise.mean())
    assert compare_probabilities("churn", 1, 2, live, live).top_overlap == pytest.approx(1)


def test_top_overlap_counts_the_same_subscribers():
    live = np.arange(200.0)
    shadow = np.where(live == 199, -1, live)
    assert compare_probabilities("churn", 1, 2, live, shadow).top_overlap == 0.75
    assert compare_probabilities("churn", 1, 2, live, -live).top_overlap == 0
    constant = compare_probabilities("churn", 1, 2, live, live * 0)
    assert constant.rank_correlation is constant.top_overlap is None


def test_only_the_newest_score_of_active_lines_by_the_newest_versions_counts():
    scores = [
        score("a", 0.1, 0.2, at=5),
        score("a", 0.9, 0.9, at=2),
        score("b", 0.3, 0.6, at=4),
        score("earlier candidate", 0.9, 0.1, at=1, version=7),
        score("gone", 0.9, 0.1, at=6, active=False),
    ]
    found = compare_shadow(scores, "churn")
    assert (found.subscribers, found.live_version, found.shadow_version) == (2, 1, 2)
    assert (found.live_mean, found.shadow_mean) == pytest.approx((0.2, 0.4))
    assert compare_shadow(scores, "upgrade") is None
