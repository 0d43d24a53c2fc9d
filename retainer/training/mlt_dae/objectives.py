"""What training minimises. Each objective is a model whose output is its loss."""

from typing import Any

import keras
from keras import ops

from retainer.training.mlt_dae.codecs import Tensor, drop
from retainer.training.mlt_dae.core import MltDae, chain
from retainer.training.mlt_dae.presets import Recipe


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

    def __init__(self, core: MltDae, recipe: Recipe) -> None:
        super().__init__(core)
        self.imputation_weight = recipe.imputation_weight
        self.validates_both = recipe.stops_on_both_tasks

    def call(self, batch: dict[str, Any], training: bool = False) -> Tensor:
        core = self.core
        noisy = core.embed(batch["inputs"], batch["hidden"])
        if training:
            code = core.encode(noisy)
            logits = core.classify(code[:, None], noisy)
        else:  # validation classifies rows as they will come: without noise, by all members
            code = core.encode_by_all(noisy)[:, 0]
            logits = core(batch["inputs"])["class_logits"]
        entropy = -ops.mean(ops.sum(logits * ops.one_hot(batch["labels"], core.classes), axis=1))
        if not (training or self.validates_both):
            return entropy
        error = self.imputation_error(core.decode(code, noisy), batch)
        return self.imputation_weight * error + (1 - self.imputation_weight) * entropy


class Filling(_Objective):
    """The imputation error alone."""

    def call(self, batch: dict[str, Any], training: bool = False) -> Tensor:
        core = self.core
        noisy = core.embed(batch["inputs"], batch["hidden"])
        code = core.encode(noisy) if training else core.encode_by_all(noisy)[:, 0]
        return self.imputation_error(core.decode(code, noisy), batch)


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
