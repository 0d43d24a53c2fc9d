"""Splits tensors into batches that a version accepts, and joins the answers."""

import numpy as np

from retainer.schemas.contract import MAX_BATCH, Tensors


def row_count(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))


def split_rows(tensors: Tensors) -> list[Tensors]:
    return [
        {name: tensor[start : start + MAX_BATCH] for name, tensor in tensors.items()}
        for start in range(0, row_count(tensors), MAX_BATCH)
    ]


def join_parts(parts: list[Tensors]) -> Tensors:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
