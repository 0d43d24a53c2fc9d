"""What is read straight from the bytes agrees with decoding them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from retainer.profiles.batch import Profiles
from retainer.profiles.details import MAX_HANDSETS, Dated, Details, Handset
from retainer.profiles.rule_state import RuleState
from retainer.profiles.traits import read_traits
from retainer.schemas.attributes import category_key
from retainer.schemas.days import NO_DAY

NAMES = ["joined", "left", "größe", "x" * 40, *(f"a{number}" for number in range(20))]
days = st.integers(-700_000, 2_900_000) | st.integers(-200, 300)
numbers = st.floats(-1e15, 1e15)
texts = st.sampled_from(["", " Ab", "ab", "é" * 20, "x" * 256]) | st.text()
stamps = st.integers(-1, 2**62)
dated = st.builds(Dated, days, stamps, st.none() | st.booleans() | days | numbers | texts, stamps)
handsets = st.builds(
    Handset, texts, texts, days, days, st.none() | texts, st.none() | numbers, st.none() | numbers
)
details = st.builds(
    Details,
    st.dictionaries(st.sampled_from(NAMES), dated)
    | st.fixed_dictionaries(dict.fromkeys(NAMES, dated)),
    st.lists(handsets, max_size=MAX_HANDSETS).map(
        lambda seen: sorted(seen, key=lambda h: -h.last_seen)
    ),
    st.dictionaries(texts, st.builds(RuleState), max_size=2),
    st.lists(st.tuples(*[days] * 4), max_size=20),
    st.sampled_from([b"", b"\xc1" * 40, b"\x90" * 272]),
)
kinds = st.dictionaries(
    st.sampled_from(NAMES), st.sampled_from(["number", "date", "flag", "category"])
)


def stored(everyone):
    """Half of them still encoded, and half opened."""
    profiles = Profiles.blank([str(row) for row in range(len(everyone))])
    for blank, wanted in zip(profiles.details, everyone, strict=True):
        for field in Details.__struct_fields__:
            setattr(blank, field, getattr(wanted, field))
    profiles = Profiles.from_bytes(profiles.ids, profiles.to_bytes())
    assert [profiles.details[row] for row in range(0, len(everyone), 2)] == everyone[::2]
    return profiles


def keys(values):
    return [category_key(value) if type(value) is str else "" for value in values]


@given(st.lists(details, max_size=4), kinds)
def test_columns_agree_with_the_decoded_details(everyone, kinds):
    traits = read_traits(stored(everyone).details, kinds)
    for name, kind in kinds.items():
        values = [one.attribute(name) for one in everyone]
        if kind == "category":
            assert traits.categories[name].tolist() == keys(values)
        else:
            wanted = {"number": float, "date": int, "flag": bool}[kind]
            expected = np.array([v if type(v) is wanted else None for v in values], np.float32)
            np.testing.assert_array_equal(traits.numbers[name], expected)
    np.testing.assert_array_equal(traits.left, np.array([d.day("left") for d in everyone], float))
    assert traits.last_described.tolist() == [
        max(
            [
                NO_DAY,
                *(at[0] for at in one.attributes.values()),
                *(h.last_seen for h in one.handsets),
            ]
        )
        for one in everyone
    ]
    seen = [handset for one in everyone for handset in one.handsets]
    assert traits.handsets.counts.tolist() == [len(one.handsets) for one in everyone]
    for field in ("brand", "network"):
        assert getattr(traits.handsets, field).tolist() == keys(getattr(h, field) for h in seen)
    for field in ("price", "screen_inches", "first_seen"):
        expected = np.array([getattr(handset, field) for handset in seen], np.float32)
        np.testing.assert_array_equal(getattr(traits.handsets, field), expected)


@given(st.lists(details, min_size=2, max_size=4), st.sampled_from([40, 272]))
def test_a_change_through_some_rows_reaches_the_whole_batch(everyone, size):
    profiles = stored(everyone)
    for field in ("attributes", "handsets", "alerts", "corrections"):
        assert profiles.details.has(field).tolist() == [bool(getattr(d, field)) for d in everyone]
    others = profiles.where(np.arange(len(everyone)) > 0).details
    assert [row.tobytes() for row in others.summaries(size)] == [
        one.summaries if len(one.summaries) == size else bytes(size) for one in everyone[1:]
    ]
    others.set_summaries(np.full((len(others), size), 7, np.uint8))
    for one in everyone[1:]:
        one.summaries = b"\7" * size
    assert list(Profiles.from_bytes(profiles.ids, profiles.to_bytes()).details) == everyone
