"""Keeps what MRPM's two LSTMs made of each window, so that an event reruns only its own feed's.

The LSTMs are nearly all of the arithmetic, and a calls event leaves the data window as it was.
A summary is reused only for the same weights and the very same input.
"""

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.batch import Profiles
from retainer.schemas.contract import STEPS, ServedVersion, Tensors, summary_name
from retainer.schemas.feeds import SEQUENCES

# Fixed, as keys are stored. An odd multiplier per 32-bit word of a sequence.
_MULTIPLIERS = np.random.PCG64(0).random_raw(STEPS * 4) | np.uint64(1)


class EmbeddingCache:
    """The stored summaries of one batch, for one version."""

    def __init__(self, profiles: Profiles, served: ServedVersion, inputs: Tensors) -> None:
        self._profiles = profiles
        self._feeds = [feed for feed in SEQUENCES if feed in inputs]
        record = np.dtype([("key", "<u8"), ("summary", "<f4", served.description.summary_width)])
        self._records = profiles.details.summaries(record.itemsize * len(self._feeds)).view(record)

        keys = np.stack([_keys(inputs[feed], served.identity) for feed in self._feeds], axis=1)
        self._records["summary"][self._records["key"] != keys] = np.nan
        self._records["key"] = keys

    def as_inputs(self) -> Tensors:
        """NaN asks the model to compute it."""
        summaries = self._records["summary"]
        return {summary_name(feed): summaries[:, n] for n, feed in enumerate(self._feeds)}

    def keep(self, outputs: Tensors) -> None:
        for n, feed in enumerate(self._feeds):
            self._records["summary"][:, n] = outputs[summary_name(feed)]
        self._profiles.details.set_summaries(self._records.view(np.uint8))


def _keys(sequences: NDArray[np.float32], identity: int) -> NDArray[np.uint64]:
    words = sequences.reshape(len(sequences), -1).view(np.uint32)
    keys: NDArray[np.uint64] = words @ _MULTIPLIERS + np.uint64(identity)  # wraps round
    return keys
