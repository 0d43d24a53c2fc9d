"""The network: codecs, an encoder, and on its code a decoder and a classifier."""

from itertools import pairwise

import keras
import numpy as np
from keras import ops

from retainer.training.mlt_dae.codecs import Part, Tensor, make_codecs
from retainer.training.mlt_dae.columns import Columns
from retainer.training.mlt_dae.presets import Shape


class Dense(Part):
    """A layer that the members of an ensemble share, each with its own scale on the inputs.

    Gorishniy, Kotelnikov and Babenko, "TabM". Rows are [B * members, units], a row's members
    side by side.
    """

    def __init__(
        self,
        size: tuple[int, int],
        rng: np.random.Generator,
        activation: str = "linear",
        residual: bool = False,
        scales: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        limit = np.sqrt(6 / sum(size))
        self.kernel = self.weight("kernel", rng.uniform(-limit, limit, size))
        self.bias = self.weight("bias", np.zeros(size[1]))
        self.scales = None if scales is None else self.weight("scales", scales)
        self.activation = keras.activations.get(activation)
        self.residual = residual and size[0] == size[1]

    def call(self, units: Tensor) -> Tensor:
        scaled = units
        if self.scales is not None:
            by_member = ops.reshape(units, (-1, *self.scales.shape)) * self.scales
            scaled = ops.reshape(by_member, (-1, self.kernel.shape[0]))
        output = self.activation(ops.matmul(scaled, self.kernel) + self.bias)
        return units + output if self.residual else output


class MltDae(keras.Model):  # type: ignore[misc]
    """Returns `logit`, `class_logits` (log-probabilities), `filled` and `filled_categories`."""

    def __init__(
        self, columns: Columns, shape: Shape, classes: int, positive: int, seed: int = 0
    ) -> None:
        super().__init__(name="mlt_dae")
        rng = np.random.default_rng(seed)
        self.columns, self.shape, self.classes, self.positive = columns, shape, classes, positive
        self.codecs = make_codecs(columns, shape, rng)
        units_in = sum(codec.units_in for codec in self.codecs)
        units_out = sum(codec.units_out for codec in self.codecs)
        widths = [(shape.width or units_in) + shape.growth * (i + 1) for i in range(shape.layers)]
        code = widths[-1]

        def scales(units: int, spread: float) -> np.ndarray | None:
            return rng.normal(1, spread, (shape.members, units)) if shape.members > 1 else None

        def hidden(sizes: list[int], spread: float | None) -> list[Dense]:
            return [
                Dense(
                    size,
                    rng,
                    shape.activation,
                    shape.residual,
                    None if spread is None else scales(size[0], spread),
                )
                for size in pairwise(sizes)
            ]

        first = Dense((units_in, widths[0]), rng, shape.activation, scales=scales(units_in, 1.0))
        self.encoder = [first, *hidden(widths, 0.5)]
        self.decoder = [*hidden(widths[::-1], None), Dense((widths[0], units_out), rng)]
        self.classifier = [
            *hidden([code] * (shape.classifier_layers + 1), 0.5),
            Dense((code, classes), rng, scales=scales(code, 0.5)),
        ]
        self.built = True

    def embed(self, inputs: dict[str, Tensor], hidden: dict[str, Tensor]) -> Tensor:
        units = [
            codec.embed(inputs[codec.source], hidden.get(codec.source)) for codec in self.codecs
        ]
        return ops.concatenate(units, axis=1)

    def encode(self, inputs: dict[str, Tensor], hidden: dict[str, Tensor]) -> Tensor:
        units = self.embed(inputs, hidden)
        members = ops.tile(units, (1, self.shape.members))
        return chain(self.encoder, ops.reshape(members, (-1, units.shape[1])))

    def classify(self, code: Tensor) -> Tensor:
        """Each member's log-probabilities: [B, members, classes]."""
        logits = ops.log_softmax(chain(self.classifier, code))
        return ops.reshape(logits, (-1, self.shape.members, self.classes))

    def decode(self, code: Tensor) -> list[Tensor]:
        """Each codec's output, from the mean of the members' codes."""
        code = ops.mean(ops.reshape(code, (-1, self.shape.members, code.shape[1])), axis=1)
        return self.split(chain(self.decoder, code))

    def split(self, output: Tensor) -> list[Tensor]:
        ends = np.cumsum([0] + [codec.units_out for codec in self.codecs]).tolist()
        return [output[:, start:end] for start, end in pairwise(ends)]

    def call(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        code = self.encode(inputs, {})
        logits = ops.logsumexp(self.classify(code), axis=1) - float(np.log(self.shape.members))
        others = [logits[:, i] for i in range(self.classes) if i != self.positive]
        return {
            "logit": logits[:, self.positive] - ops.logsumexp(ops.stack(others, axis=1), axis=1),
            "class_logits": logits,
        } | {
            codec.result: codec.fill(output, inputs[codec.source])
            for codec, output in zip(self.codecs, self.decode(code), strict=True)
        }


def chain(layers: list[Dense], units: Tensor) -> Tensor:
    for layer in layers:
        units = layer(units)
    return units
