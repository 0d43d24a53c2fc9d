"""Saves a network as a SavedModel that keeps the contract in `schemas.contract`.

Each signature is a thin shell, which looks up text and pads the batch, around an XLA function.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tensorflow as tf
from msgspec.structs import replace
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from retainer.schemas.contract import (
    DESCRIBE,
    EXPLAIN,
    PREDICT,
    RESUME,
    Description,
    Tensors,
    summary_name,
)
from retainer.schemas.vocabulary import OTHER_CODE, codes_by_word
from retainer.training.calibration import Calibration
from retainer.training.network import Network
from retainer.training.signatures import Signatures

# XLA compiles once per batch size, and a server has to warm up each of them before it starts.
BLOCK_ROWS = {PREDICT: (8, 32, 128, 512), EXPLAIN: (8,)}
_CALL_COST_ROWS = 6  # running one more block costs about as much as this many rows
WARM_UP_FILE = Path("assets.extra/tf_serving_warmup_requests")


def export(
    folder: Path,
    network: Network,
    description: Description,
    calibration: Calibration,
    sample: Tensors,
) -> None:
    """`sample` is raw rows like those to be scored. Explanations take what is typical from it."""
    numeric = Signatures(network, description, calibration, sample)
    shell = _Shell(numeric, network)
    specs = {
        name: tf.TensorSpec((None, *cells.shape[1:]), _dtype(cells), name)
        for name, cells in sample.items()
    }
    described = msgspec.json.encode(
        replace(description, summary_width=numeric.summary_width, vocabularies=network.vocabularies)
    )
    signatures = {
        PREDICT: _trace(shell.predict).get_concrete_function(**specs),
        EXPLAIN: _trace(shell.explain).get_concrete_function(**specs),
        DESCRIBE: _trace(
            lambda request: {"description": tf.fill(tf.shape(request), described)}
        ).get_concrete_function(tf.TensorSpec([None], tf.int32, "request")),
    }
    if network.branches or network.vocabularies:
        specs |= {name: tf.TensorSpec(specs[name].shape, tf.int32, name) for name in shell.tables}
        shape, names = (None, numeric.summary_width), map(summary_name, network.branches)
        specs |= {name: tf.TensorSpec(shape, tf.float32, name) for name in names}
        signatures[RESUME] = _trace(shell.resume).get_concrete_function(**specs)
    root = tf.Module()
    root.tables = shell.tables
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), signatures, options)
    _write_warm_up(folder / WARM_UP_FILE, signatures)


_trace = partial(tf.function, autograph=False)


def _dtype(cells: np.ndarray) -> Any:
    return tf.string if cells.dtype == object else tf.float32


def _table(words: list[str]) -> Any:
    codes = codes_by_word(words)
    pairs = tf.lookup.KeyValueTensorInitializer(list(codes), list(codes.values()))
    return tf.lookup.StaticHashTable(pairs, OTHER_CODE)


class _Shell:
    """PREDICT and RESUME run the same compiled pieces, so warming one up warms both."""

    def __init__(self, numeric: Signatures, network: Network) -> None:
        self.tables = {
            name: [_table(words) for words in columns]
            for name, columns in network.vocabularies.items()
        }
        compile_ = partial(_trace, jit_compile=True)
        self._branches = {name: compile_(numeric.branched) for name in network.branches}
        self._head, self._explain = compile_(numeric.scored), compile_(numeric.explain)

    def predict(self, **inputs: Any) -> Tensors:
        summaries = {name: self._summarised(name, inputs[name]) for name in self._branches}
        return _in_blocks(self._head, self._encoded(inputs) | summaries, BLOCK_ROWS[PREDICT])

    def resume(self, **inputs: Any) -> Tensors:
        summaries = {
            name: self._completed(name, inputs[name], inputs.pop(summary_name(name)))
            for name in self._branches
        }
        scores = _in_blocks(self._head, inputs | summaries, BLOCK_ROWS[PREDICT])
        return scores | {summary_name(name): summary for name, summary in summaries.items()}

    def explain(self, **inputs: Any) -> Tensors:
        return _in_blocks(self._explain, self._encoded(inputs), BLOCK_ROWS[EXPLAIN])

    def _summarised(self, name: str, steps: Any) -> Any:
        return _in_blocks(self._branches[name], {name: steps}, BLOCK_ROWS[PREDICT])[name]

    def _completed(self, name: str, steps: Any, summaries: Any) -> Any:
        rows = tf.where(tf.reduce_any(tf.math.is_nan(summaries), axis=1))

        def compute() -> Any:
            fresh = self._summarised(name, tf.gather_nd(steps, rows))
            return tf.tensor_scatter_nd_update(summaries, rows, fresh)

        return tf.cond(tf.size(rows) > 0, compute, lambda: summaries)

    def _encoded(self, inputs: Tensors) -> Tensors:
        codes = {}
        for name, columns in self.tables.items():
            texts = tf.unstack(inputs[name], axis=-1)
            looked_up = [table.lookup(text) for table, text in zip(columns, texts, strict=True)]
            codes[name] = tf.stack(looked_up, axis=-1)
        return inputs | codes


def _in_blocks(
    compiled: Callable[[Tensors], Tensors], inputs: Tensors, block_rows: tuple[int, ...]
) -> Tensors:
    """Pads the batch to whole blocks of the cheapest size, so that XLA sees no other size."""
    rows = tf.shape(next(iter(inputs.values())))[0]
    sizes = tf.constant(block_rows)
    counts = (tf.maximum(rows, 1) + sizes - 1) // sizes
    cheapest = tf.argmin(counts * (sizes + _CALL_COST_ROWS))
    count, size = counts[cheapest], sizes[cheapest]

    def split(cells: Any) -> Any:
        padding = [[0, count * size - rows]] + [[0, 0]] * (cells.shape.rank - 1)
        return tf.reshape(tf.pad(cells, padding), [count, size, *cells.shape[1:]])

    def join(blocks: Any) -> Any:
        return tf.reshape(blocks, [count * size, *blocks.shape[2:]])[:rows]

    block = {name: tf.TensorSpec((None, *x.shape[1:]), x.dtype) for name, x in inputs.items()}
    function = compiled.get_concrete_function(block)  # type: ignore[attr-defined]
    outputs = tf.map_fn(
        function,
        {name: split(cells) for name, cells in inputs.items()},
        fn_output_signature=dict.fromkeys(function.structured_outputs, tf.float32),
        parallel_iterations=1,
    )
    return {name: join(blocks) for name, blocks in outputs.items()}


def _write_warm_up(path: Path, signatures: dict[str, Any]) -> None:
    # Blank rows warm a model up as well as real ones, and keep subscribers' data out of it.
    blanks = {tf.string: "", tf.float32: np.nan, tf.int32: 0}

    def blank(spec: Any, rows: int) -> Any:
        return np.full((rows, *spec.shape[1:]), blanks[spec.dtype], spec.dtype.as_numpy_dtype)

    requests = [
        (
            name,
            {
                spec.name: blank(spec, rows)
                for spec in tf.nest.flatten(function.structured_input_signature)
            },
        )
        for name, function in signatures.items()
        for rows in BLOCK_ROWS.get(name, (1,))
    ]
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in requests:
            log = PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, cells in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(cells))
            writer.write(log.SerializeToString(deterministic=True))
