"""Early stopping, on a moving average of the weights."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np

OnEpoch: TypeAlias = Callable[[int, float], None]  # the epoch, from 1, and its held-out loss
Batch: TypeAlias = tuple[Any, ...]  # the arguments of `train_on_batch`

_AVERAGE_EVERY = 8  # steps; reading the weights is slow, and neighbouring steps differ little


def train_to_best(
    model: keras.Model,
    epoch_batches: Callable[[], Iterable[Batch]],
    checks: Sequence[Batch],
    *,
    epochs: int,
    patience: int,
    averaged_steps: float,
    on_epoch: OnEpoch | None = None,
) -> None:
    """Trains a compiled model, and leaves it with the weights that did best on `checks`."""
    # Not the optimizer's own average: under JAX that shares buffers with the weights, and fails.
    average, averaged = model.get_weights(), 0

    def add_to_average() -> None:
        nonlocal average, averaged
        averaged += 1
        share = 1 / max(1, min(averaged, averaged_steps / _AVERAGE_EVERY))
        pairs = zip(average, model.get_weights(), strict=True)
        average = [old + share * (new - old) for old, new in pairs]

    best_loss, best_epoch, best_weights = np.inf, 0, average
    for epoch in range(1, epochs + 1):
        for step, batch in enumerate(epoch_batches(), 1):
            model.train_on_batch(*batch)
            if averaged_steps and step % _AVERAGE_EVERY == 0:
                add_to_average()
        add_to_average()
        loss = _loss_with(average, model, checks)
        if loss < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, average
        if on_epoch:
            on_epoch(epoch, loss)
        if epoch - best_epoch >= patience:
            break
    model.set_weights(best_weights)


def _loss_with(weights: list[np.ndarray], model: keras.Model, checks: Sequence[Batch]) -> float:
    latest = model.get_weights()
    model.set_weights(weights)
    losses = []
    for batch in checks:
        model.reset_metrics()  # or the loss is a running mean
        losses.append(model.test_on_batch(*batch))
    model.set_weights(latest)
    return float(np.mean(losses))
