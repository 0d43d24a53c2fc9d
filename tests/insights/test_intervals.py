import numpy as np
import pytest
from scipy.stats import binomtest

from retainer.insights.intervals import difference, share


def independent(events, trials):
    return share([1] * events + [0] * (trials - events), [1] * trials)


@pytest.mark.parametrize(("events", "trials"), [(0, 1), (0, 20), (1, 29), (81, 263), (10, 10)])
def test_without_clusters_it_is_wilsons_interval(events, trials):
    found = independent(events, trials)
    expected = binomtest(events, trials).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-9)


def test_lines_that_always_go_together_count_as_one():
    accounts, lines = independent(12, 40), share([5] * 12 + [0] * 28, [5] * 40)
    assert (lines.low, lines.high) == pytest.approx((accounts.low, accounts.high))


@pytest.mark.parametrize(("accounts", "effect"), [(30, 0.0), (300, 0.0), (300, 0.1)])
def test_the_interval_covers_the_truth_95_times_in_100_with_accounts(accounts, effect):
    rng = np.random.default_rng(0)

    def arm(count, rate):
        lines = rng.integers(1, 7, count)
        return share(rng.binomial(lines, rng.beta(rate, 1 - rate, count)), lines)

    found = [difference(arm(accounts, 0.3), arm(5 * accounts, 0.3 - effect)) for _ in range(1000)]
    assert 0.93 <= np.mean([one.low <= effect <= one.high for one in found]) <= 0.975
