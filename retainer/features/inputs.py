"""Picks, from the features, the tensors that one model version asks for."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from retainer.features.builder import DERIVED_INPUTS, TENSOR_GROUPS, Features, attribute_inputs
from retainer.schemas.attributes import Attribute, category_key
from retainer.schemas.contract import FEATURE_VERSION, Description, Tensors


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


def why_unfeedable(description: Description, attributes: Mapping[str, Attribute]) -> str | None:
    """Why this release, with these attributes, cannot feed a version. None if it can."""
    if description.feature_version != FEATURE_VERSION:
        return (
            f"it was trained on feature code {description.feature_version} and this release has "
            f"{FEATURE_VERSION}; train it again"
        )
    available = {(i.name, i.kind) for i in DERIVED_INPUTS + attribute_inputs(attributes)}
    lacking = [
        f"{column.name} ({column.kind})"
        for column in description.numbers + description.categories
        if (column.name, column.kind) not in available
    ] + [name for name in description.tensors if name not in TENSOR_GROUPS]
    if lacking:
        return f"it needs inputs that [attributes] does not declare: {', '.join(lacking)}"
    return None
