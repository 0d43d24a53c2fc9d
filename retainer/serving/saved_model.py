"""Runs a SavedModel through a v1 session, the way TensorFlow Serving loads it."""

import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from retainer.schemas.contract import DESCRIBE, Description, Tensors
from retainer.serving.wire import read_tensor

_WARMUP_FILE = Path("assets.extra/tf_serving_warmup_requests")

tf.get_logger().setLevel("ERROR")  # it calls the v1 loader deprecated, which is the one we want
# Left to itself, XLA uses half the width of AVX-512, and the LSTMs take a third longer.
XLA_FLAGS = "--xla_cpu_prefer_vector_width=512"
os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)


class SavedModel:
    def __init__(self, folder: Path, on_callers_thread: bool = False) -> None:
        """Otherwise each call is spread over all cores."""
        self._folder = folder
        config = tf.compat.v1.ConfigProto()
        if on_callers_thread:
            config.intra_op_parallelism_threads, config.inter_op_parallelism_threads = 1, -1
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with self._session.graph.as_default():
            graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
        self.signatures: dict[str, Any] = dict(graph.signature_def)

    def warm_up(self) -> None:
        """Replays the warm-up requests, so that XLA has compiled every batch size."""
        path = self._folder / _WARMUP_FILE
        for record in tf.compat.v1.io.tf_record_iterator(str(path)) if path.exists() else ():
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            inputs = {name: read_tensor(tensor) for name, tensor in request.inputs.items()}
            self.run(request.model_spec.signature_name or "serving_default", inputs)

    def run(self, signature_name: str, inputs: Tensors) -> Tensors:
        """Raises ValueError for inputs that do not fit the signature."""
        signature = self.signatures[signature_name]
        if inputs.keys() != signature.inputs.keys():
            raise ValueError(f"expected inputs {sorted(signature.inputs)}, got {sorted(inputs)}")
        for name, tensor in inputs.items():
            if tf.as_dtype(tensor.dtype) != signature.inputs[name].dtype:
                raise ValueError(f"input {name} has the wrong data type")
        feeds = {signature.inputs[name].name: tensor for name, tensor in inputs.items()}
        fetches = {name: output.name for name, output in signature.outputs.items()}
        try:
            return dict(self._session.run(fetches, feeds))
        except tf.errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None

    def describe(self) -> Description:
        outputs = self.run(DESCRIBE, {"request": np.zeros(1, np.int32)})
        return msgspec.json.decode(outputs["description"][0], type=Description)
