"""What training minimises. Each objective is a model whose output is its loss."""

from typing import Any

import keras
from keras import ops

from retainer.training.mlt_dae.codecs import Tensor, drop
from retainer.training.mlt_dae.core import MltDae, chain


class _Objective(keras.Model):  # type: ignore[misc]
    def __init__(self, core: MltDae) -> None:
        super().__init__()
        self.core = core
        self.built = True

    def compute_loss(self, x: Any, y: Any, y_pred: Tensor, *_: Any, **__: Any) -> Tensor:
        return y_pred

    def imputation_error(self, outputs: list[Tensor], batch: dict[str, Any]) -> Tensor:
        """The mean over observed cells: nobody has the values in the real gaps."""
        total, count = 0.0, 0.0
        for codec, output in zip(self.core.codecs, outputs, strict=True):
            cells, hidden = batch["inputs"][codec.source], batch["hidden"][codec.source]
            error, counts = codec.error(output, cells, hidden)
            total += ops.sum(ops.where(counts, error, 0.0))
            count += ops.sum(ops.cast(counts, "float32"))
        return total / ops.maximum(count, 1.0)


class Joint(_Objective):
    """λ · imputation error + (1 - λ) · cross-entropy."""

    def __init__(self, core: MltDae, imputation_weight: float) -> None:
        super().__init__(core)
        self.imputation_weight = imputation_weight

    def call(self, batch: dict[str, Any], training: bool = False) -> Tensor:
        code = self.core.encode(batch["inputs"], batch["hidden"])
        error = self.imputation_error(self.core.decode(code), batch)
        if not training:  # validation classifies rows as they will come: without noise
            code = self.core.encode(batch["inputs"], {})
        truth = ops.one_hot(batch["labels"], self.core.classes)[:, None, :]
        entropy = -ops.mean(ops.sum(self.core.classify(code) * truth, axis=2))
        return self.imputation_weight * error + (1 - self.imputation_weight) * entropy


class Layerwise(_Objective):
    """One encoder layer and its mirror in the decoder, as an autoencoder of the layers below."""

    def __init__(self, core: MltDae, depth: int) -> None:
        super().__init__(core)
        self.depth = depth

    def call(self, batch: dict[str, Any]) -> Tensor:
        core = self.core
        pair = [core.encoder[self.depth], core.decoder[-1 - self.depth]]
        if self.depth == 0:
            output = chain(pair, core.embed(batch["inputs"], batch["hidden"]))
            return self.imputation_error(core.split(output), batch)
        below = chain(core.encoder[: self.depth], core.embed(batch["inputs"], {}))
        below = ops.stop_gradient(below)
        return ops.mean(ops.square(chain(pair, drop(below, batch["hidden"]["units"])) - below))
