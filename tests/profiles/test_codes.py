import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from retainer.profiles.codes import ABSENT, NULL, TOTALS, ZERO, encode
from retainer.schemas.events import MAX_NUMBER


def test_whole_numbers_up_to_2048_are_exact():
    whole = np.arange(2049)
    assert (TOTALS[encode(whole)] == whole).all()


@given(st.floats(0.01, MAX_NUMBER))
def test_any_allowed_total_is_within_five_hundredths_of_a_percent(total):
    assert abs(float(TOTALS[encode([total])][0]) - total) <= total * 0.0005


@given(st.lists(st.floats(0, MAX_NUMBER), min_size=2))
def test_codes_order_as_totals_do(totals):
    assert (np.diff(encode(sorted(totals)).astype(int)) >= 0).all()


def test_no_record_null_and_zero_are_three_things():
    assert encode([np.nan, 0, -0.0]).tolist() == [NULL, ZERO, ZERO]
    assert ABSENT < NULL < ZERO
