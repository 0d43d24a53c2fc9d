"""The network: codecs, an encoder, and on its code a decoder and a classifier."""

from itertools import pairwise

import keras
import numpy as np
from keras import ops

from retainer.training.mlt_dae.codecs import Part, Tensor, make_codecs
from retainer.training.mlt_dae.columns import Columns
from retainer.training.mlt_dae.presets import Shape

_ADDITIVE_GAIN = 0.3  # so that this path, with its many inputs, learns no faster than the others


class Dense(Part):
    """A layer that the members of an ensemble share, each with its own scale on the inputs.

    Gorishniy, Kotelnikov and Babenko, "TabM". The members take the rows in turn.
    """

    def __init__(
        self,
        size: tuple[int, int],
        rng: np.random.Generator,
        activation: str = "linear",
        residual: bool = False,
        scales: np.ndarray | None = None,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        limit = gain * np.sqrt(6 / sum(size))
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
        gain = 0.2 if shape.shortcuts else 1.0  # residual layers add up to a large code

        def scales(units: int, spread: float) -> np.ndarray | None:
            return rng.normal(1, spread, (shape.members, units)) if shape.members > 1 else None

        def hidden(sizes: list[int], activation: str, shared: bool = True) -> list[Dense]:
            return [
                Dense(
                    size, rng, activation, shape.shortcuts, scales(size[0], 0.5) if shared else None
                )
                for size in pairwise(sizes)
            ]

        first = Dense((units_in, widths[0]), rng, shape.activation, scales=scales(units_in, 1.0))
        self.encoder = [first, *hidden(widths, shape.activation)]
        mirrored = [code + units_in * shape.shortcuts, *widths[-2::-1]]
        self.decoder = [
            *hidden(mirrored, shape.decoder_activation, shared=False),
            Dense((mirrored[-1], units_out), rng, gain=gain),
        ]
        self.classifier = [
            *hidden([code] * (shape.classifier_layers + 1), shape.activation),
            Dense((code, classes), rng, scales=scales(code, 1.0), gain=gain),
        ]
        self.additive = Dense((units_in, classes), rng, gain=0.0) if shape.shortcuts else None
        self.built = True

    @property
    def decoding_weights(self) -> list[Tensor]:
        """Those that have no effect on the classes."""
        layers = [weight for layer in self.decoder for weight in layer.weights]
        return layers + [weight for weight in self.weights if weight.name == "correction"]

    def embed(self, inputs: dict[str, Tensor], hidden: dict[str, Tensor]) -> Tensor:
        units = [
            codec.embed(inputs[codec.source], hidden.get(codec.source)) for codec in self.codecs
        ]
        return ops.concatenate(units, axis=1)

    def encode(self, units: Tensor) -> Tensor:
        """Each row's code by one member, as in training."""
        return chain(self.encoder, units)

    def encode_by_all(self, units: Tensor) -> Tensor:
        """Each row's code by every member: [B, members, units]."""
        members = self.shape.members
        code = self.encode(ops.reshape(ops.tile(units, (1, members)), (-1, units.shape[1])))
        return ops.reshape(code, (-1, members, code.shape[1]))

    def classify(self, codes: Tensor, units: Tensor) -> Tensor:
        """The log of the mean probabilities, over codes [B, any number, units]."""
        _, count, width = codes.shape
        logits = chain(self.classifier, ops.reshape(codes, (-1, width)))
        logits = ops.reshape(logits, (-1, count, self.classes))
        if self.additive is not None:
            logits += _ADDITIVE_GAIN * self.additive(units)[:, None]
        return ops.logsumexp(ops.log_softmax(logits), axis=1) - float(np.log(count))

    def decode(self, code: Tensor, units: Tensor) -> list[Tensor]:
        """Each codec's output."""
        if self.shape.shortcuts:
            code = ops.concatenate([code, units], axis=1)
        return self.split(chain(self.decoder, code))

    def split(self, output: Tensor) -> list[Tensor]:
        ends = np.cumsum([0] + [codec.units_out for codec in self.codecs]).tolist()
        return [output[:, start:end] for start, end in pairwise(ends)]

    def call(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        units = self.embed(inputs, {})
        codes = self.encode_by_all(units)
        logits = self.classify(codes, units)
        others = [logits[:, i] for i in range(self.classes) if i != self.positive]
        return {
            "logit": logits[:, self.positive] - ops.logsumexp(ops.stack(others, axis=1), axis=1),
            "class_logits": logits,
        } | {
            codec.result: codec.fill(output, inputs[codec.source])
            for codec, output in zip(self.codecs, self.decode(codes[:, 0], units), strict=True)
        }


def chain(layers: list[Dense], units: Tensor) -> Tensor:
    for layer in layers:
        units = layer(units)
    return units
