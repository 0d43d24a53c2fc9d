import numpy as np
from msgspec.structs import replace

from retainer.profiles.batch import Profiles
from retainer.schemas.contract import FEATURE_VERSION, STEPS, Description, ServedVersion
from retainer.scoring.embedding_cache import EmbeddingCache

DESCRIPTION = Description("upgrade", FEATURE_VERSION, [], [], [], summary_width=3)
SERVED = ServedVersion(1, DESCRIPTION)
SEQUENCES = np.random.default_rng(0).random((2, 2, STEPS, 4), np.float32)


def to_compute(served, calls, data):
    """After one call for two subscribers has been stored: who needs which branch again."""
    profiles = Profiles.blank(["a", "b"])
    first = EmbeddingCache(profiles, SERVED, {"calls": SEQUENCES[0], "data": SEQUENCES[1]})
    assert all(np.isnan(summary).all() for summary in first.as_inputs().values())
    first.keep({name: np.zeros((2, 3)) for name in first.as_inputs()})
    stored = Profiles.from_bytes(profiles.ids, profiles.to_bytes())
    again = EmbeddingCache(stored, served, {"calls": calls, "data": data}).as_inputs()
    return [np.isnan(summary).any(axis=1).tolist() for summary in again.values()]


def test_only_the_window_that_changed_is_computed_again():
    calls = SEQUENCES[0].copy()
    calls[1, -1, 2] = np.nextafter(calls[1, -1, 2], np.float32(2))
    assert to_compute(SERVED, calls, SEQUENCES[1]) == [[False, True], [False, False]]


def test_other_weights_reuse_nothing_even_under_the_same_number():
    retrained = ServedVersion(1, replace(DESCRIPTION, metrics={"auc": 0.7}))
    for served in (retrained, ServedVersion(2, DESCRIPTION)):
        assert to_compute(served, *SEQUENCES) == [[True, True], [True, True]]
