from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retainer.insights.scoreboard import BANDS, Scoreboard, band_of
from tests.builders import TODAY
from tests.insights.messages import score

NAMES = st.sampled_from(["a", "b", "c", "007", "7", "é/?", "g"])
PERCENTILES = st.sampled_from([0.0, 74.5, 75.0, 89.0, 90.0, 97.5, 98.0, 100.0])
SCORES = st.builds(score, NAMES, PERCENTILES, st.integers(1, 4), active=st.booleans())


def listed(board):
    return {entry.subscriber_id: entry.percentile for entry in board.riskiest("churn", 100)}


@given(st.lists(st.lists(SCORES | SCORES | NAMES, max_size=10), max_size=6), st.integers(1, 4))
def test_it_agrees_with_a_plain_dictionary(batches, count):
    board, plain = Scoreboard(), {}
    for batch in batches:
        board.apply(batch, {})
        for message in batch:
            if isinstance(message, str):
                plain.pop(message, None)
            elif message.scored_at_ms >= plain.get(message.subscriber_id, message).scored_at_ms:
                plain[message.subscriber_id] = message

    active = {name: it.churn.percentile for name, it in plain.items() if it.active}
    assert len(board) == len(plain)
    assert listed(board) == active
    top = [entry.percentile for entry in board.riskiest("churn", count)]
    assert top == sorted(active.values(), reverse=True)[:count]
    bands = Counter(map(band_of, active.values()))
    assert board.band_counts("churn") == {band: bands[band] for band in BANDS}
    assert board.riskiest("upgrade", count) == []
    assert not any(board.band_counts("upgrade").values())


def test_probability_ranks_those_above_every_percentile_of_training():
    scores = [score(name, 100.0) for name in "abc"]
    for entry, probability in zip(scores, (0.7, 0.9, 0.8), strict=True):
        entry.churn.probability = probability
    board = Scoreboard()
    board.apply(scores, {})
    assert [entry.subscriber_id for entry in board.riskiest("churn", 2)] == ["b", "c"]


def test_the_erased_stay_gone_until_their_number_is_reissued():
    board, erased = Scoreboard(), {"a": TODAY}
    board.apply([score("a"), score("b")], {})
    board.erase(erased)
    board.apply([score("a", at_ms=2)], erased)
    assert listed(board).keys() == {"b"}

    board.apply([score("a", at_ms=3, day=TODAY + 1)], erased)
    board.erase(erased)  # as at every start
    assert listed(board).keys() == {"a", "b"}


def test_a_snapshot_brings_back_scores_and_offsets_and_takes_more(tmp_path):
    board = Scoreboard()
    board.apply([score("a", 10.0, at_ms=5), score("gone"), score("b", 20.0), "gone"], {})
    board.offsets["scores", 3] = 17
    snapshot = board.snapshot()
    board.apply([score("too late")], {})
    snapshot.write(tmp_path / "scores")

    again = Scoreboard.load(tmp_path / "scores")
    again.apply([score("a", 99.0, at_ms=4), score("c", 30.0)], {})
    assert listed(again) == {"a": 10, "b": 20, "c": 30}
    assert again.offsets == {("scores", 3): 17}
    assert b"gone" not in (tmp_path / "scores").read_bytes()


@pytest.mark.parametrize("spoil", [lambda raw: raw[:-9], lambda raw: raw.replace(b"<f4", b"<f2")])
def test_a_snapshot_that_cannot_be_read_means_reading_the_topic_again(tmp_path, spoil):
    board, path = Scoreboard(), tmp_path / "scores"
    board.apply([score("a")], {})
    board.offsets["scores", 0] = 1
    board.snapshot().write(path)
    path.write_bytes(spoil(path.read_bytes()))
    again = Scoreboard.load(path)
    assert (len(again), again.offsets) == (0, {})
