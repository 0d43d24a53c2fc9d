"""Picks, from the features, the tensors that one model version asks for."""

import numpy as np
from numpy.typing import NDArray

from retainer.features.builder import TENSOR_GROUPS, Features, attribute_inputs, derived_inputs
from retainer.schemas.attributes import category_key
from retainer.schemas.contract import FEATURE_VERSION, Description, Tensors
from retainer.settings.root import Settings


def model_inputs(features: Features, description: Description) -> Tensors:
    inputs = {name: features.tensors[name] for name in description.tensors}
    if description.numbers:
        numbers = [features.numbers[column.name] for column in description.numbers]
        inputs["numbers"] = np.array(numbers).T
    if description.categories:
        categories = [features.categories[column.name] for column in description.categories]
        inputs["categories"] = np.stack(categories, axis=1)
        _respell(inputs["categories"], description.vocabularies.get("categories", []))
    return inputs


def _respell(categories: NDArray[np.object_], vocabularies: list[list[str]]) -> None:
    """A version that was trained on the category `4.0` must get `4` in that spelling."""
    for column, words in zip(categories.T, vocabularies, strict=False):
        for word in words:
            if word.endswith("0") and (key := category_key(word)) != word and key not in words:
                column[column == key] = word


def why_unfeedable(description: Description, settings: Settings) -> str | None:
    """Why this release, with these settings, cannot feed a version. None if it can."""
    if description.feature_version != FEATURE_VERSION:
        return (
            f"it was trained on feature code {description.feature_version} and this release has "
            f"{FEATURE_VERSION}; train it again"
        )
    inputs = derived_inputs(settings.all_feeds) + attribute_inputs(settings.attributes)
    available = {(column.name, column.kind) for column in inputs}
    lacking = [
        f"{column.name} ({column.kind})"
        for column in description.numbers + description.categories
        if (column.name, column.kind) not in available
    ] + [name for name in description.tensors if name not in TENSOR_GROUPS]
    if lacking:
        return f"it needs inputs that [attributes] and [feeds] do not declare: {', '.join(lacking)}"
    return None
