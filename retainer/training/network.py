"""A fitted network, as each model hands it to calibration and export."""

from dataclasses import dataclass, field

import keras
import numpy as np
from numpy.typing import NDArray

from retainer.schemas.contract import Tensors
from retainer.schemas.vocabulary import Vocabularies, encode_text

_ROWS_AT_ONCE = 2048


@dataclass
class Network:
    """A numeric, backend-neutral Keras core, and the vocabularies that turn text into its codes.

    The core takes a dict of the contract's inputs: numbers raw and with NaN, text as int32 codes.
    All scaling and binning is inside it. It returns a dict that holds `logit` [B], the uncalibrated
    log-odds of the positive class. MLT-DAE also returns `filled`, the numbers without gaps.

    A core may come in pieces: `branches` that each turn one input into a vector, and a `head` that
    is the core with those vectors in place of those inputs.
    """

    core: keras.Model
    vocabularies: Vocabularies
    branches: dict[str, keras.Model] = field(default_factory=dict)
    head: keras.Model | None = None

    def encode(self, inputs: Tensors) -> Tensors:
        return encode_text(inputs, self.vocabularies)

    def logits(self, inputs: Tensors) -> NDArray[np.float32]:
        """For any number of rows of raw numbers and text."""
        outputs = self.core.predict(self.encode(inputs), batch_size=_ROWS_AT_ONCE, verbose=0)
        return np.asarray(outputs["logit"])


def take_rows(inputs: Tensors, rows: NDArray[np.integer] | NDArray[np.bool_] | slice) -> Tensors:
    return {name: cells[rows] for name, cells in inputs.items()}
