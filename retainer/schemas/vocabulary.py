"""How text becomes the codes that a network takes."""

from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

UNKNOWN_CODE = 0  # the text was ""
OTHER_CODE = 1  # the text is not in the vocabulary
FIRST_CODE = 2

Vocabularies: TypeAlias = dict[str, list[list[str]]]  # by input, then by position on its last axis


def encode_text(inputs: dict[str, Any], vocabularies: Vocabularies) -> dict[str, Any]:
    return inputs | {
        name: np.stack([_codes(inputs[name][..., i], words) for i, words in enumerate(columns)], -1)
        for name, columns in vocabularies.items()
    }


def codes_by_word(words: list[str]) -> dict[str, int]:
    return {"": UNKNOWN_CODE} | {word: code for code, word in enumerate(words, FIRST_CODE)}


def _codes(texts: NDArray[np.object_], words: list[str]) -> NDArray[np.int32]:
    codes = map(codes_by_word(words).get, texts.ravel().tolist(), repeat(OTHER_CODE))
    return np.fromiter(codes, np.int32, texts.size).reshape(texts.shape)
