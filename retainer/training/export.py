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
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from retainer.schemas.contract import DESCRIBE, EXPLAIN, MAX_BATCH, PREDICT, Description, Tensors
from retainer.training.calibration import Calibration
from retainer.training.network import OTHER_CODE, Network, codes_by_word, take_rows
from retainer.training.signatures import Signatures

# XLA compiles once per batch size, and a server has to warm up each of them before it starts.
BLOCK_ROWS = {PREDICT: (8, 64, MAX_BATCH), EXPLAIN: (16,)}
_CALL_COST_ROWS = 8  # running one more block costs about as much as this many rows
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
    shell = tf.Module()
    shell.tables = {
        name: [_table(words) for words in columns] for name, columns in network.vocabularies.items()
    }
    specs = {
        name: tf.TensorSpec((None, *cells.shape[1:]), _dtype(cells), name)
        for name, cells in sample.items()
    }
    described = msgspec.json.encode(description)
    signatures = {
        PREDICT: _signature(numeric.predict, BLOCK_ROWS[PREDICT], shell.tables, specs),
        EXPLAIN: _signature(numeric.explain, BLOCK_ROWS[EXPLAIN], shell.tables, specs),
        DESCRIBE: _trace(
            lambda request: {"description": tf.fill(tf.shape(request), described)}
        ).get_concrete_function(tf.TensorSpec([None], tf.int32, "request")),
    }
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(shell, str(folder), signatures, options)
    _write_warm_up(folder / WARM_UP_FILE, sample)


_trace = partial(tf.function, autograph=False)


def _dtype(cells: np.ndarray) -> Any:
    return tf.string if cells.dtype == object else tf.float32


def _table(words: list[str]) -> Any:
    codes = codes_by_word(words)
    pairs = tf.lookup.KeyValueTensorInitializer(list(codes), list(codes.values()))
    return tf.lookup.StaticHashTable(pairs, OTHER_CODE)


def _signature(
    function: Callable[[Tensors], Tensors],
    block_rows: tuple[int, ...],
    tables: dict[str, list[Any]],
    specs: dict[str, Any],
) -> Any:
    compiled = _trace(function, jit_compile=True)

    def shell(**inputs: Any) -> Tensors:
        for name, columns in tables.items():
            texts = tf.unstack(inputs[name], axis=-1)
            codes = [table.lookup(text) for table, text in zip(columns, texts, strict=True)]
            inputs[name] = tf.stack(codes, axis=-1)
        return _in_blocks(compiled, inputs, block_rows)

    return _trace(shell).get_concrete_function(**specs)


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


def _write_warm_up(path: Path, sample: Tensors) -> None:
    # Blank rows warm a model up as well as real ones, and keep subscribers' data out of it.
    blank = {
        name: np.full_like(cells[:1], "" if cells.dtype == object else np.nan)
        for name, cells in sample.items()
    }
    requests = [(DESCRIBE, {"request": np.zeros(1, np.int32)})] + [
        (signature, take_rows(blank, np.zeros(size, int)))
        for signature, sizes in BLOCK_ROWS.items()
        for size in sizes
    ]
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in requests:
            log = PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, cells in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(cells))
            writer.write(log.SerializeToString(deterministic=True))
