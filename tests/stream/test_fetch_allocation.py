from hypothesis import given
from hypothesis import strategies as st

from retainer.stream.fetch_allocation import LEAST_SHARE, shares


def test_a_feed_that_is_ahead_waits_for_the_other():
    lags = {"calls": 9000, "data": 10_000, "erasures": 3, "handsets": 0}
    assert shares(lags, 3000) == {"calls": 1000, "data": 2000, "erasures": 3}


@given(st.lists(st.integers(0, 10**9) | st.integers(0, 200), max_size=20), st.integers(0, 10_000))
def test_a_fetch_is_about_full_and_nobody_starves(lags, records):
    given_out = shares(dict(enumerate(lags)), records)
    for partition, lag in enumerate(lags):
        assert min(lag, LEAST_SHARE) <= given_out.get(partition, 0) <= lag
    least, most = min(records, sum(lags)) - len(lags), records + LEAST_SHARE * len(lags)
    assert least <= sum(given_out.values()) <= most
