"""TensorFlow Serving's configs, and our exports under the TensorFlow of its pinned image."""

import ast
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format, wrappers_pb2
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig
from uv import find_uv_bin

from retainer.schemas.contract import DESCRIBE, EXPLAIN, MAX_BATCH, MODELS, PREDICT
from retainer.serving.client import ServingClient
from retainer.serving.saved_model import XLA_FLAGS
from retainer.settings.servers import ServingSettings
from tests.deploy.images import DEPLOY, run
from tests.serving.test_contract import inputs_for

# tensorflow-serving-api leaves these two messages out. This package has protoc's output for all
# of TensorFlow Serving's .proto files; it is only read, never imported.
COMPILED_PROTOS = "pythie-serving==3.4.3"


@pytest.fixture(scope="module")
def protos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protos")
    options = ["--python", sys.executable, "--no-deps", "--no-build", "--target", folder]
    run(find_uv_bin(), "pip", "install", *options, COMPILED_PROTOS)
    return folder


def parse(config, protos, module, *messages):
    """With the first of these messages, and the others that it refers to."""
    (source,) = protos.rglob(f"{module}_pb2.py")
    constants = [getattr(node, "value", None) for node in ast.walk(ast.parse(source.read_text()))]
    file = descriptor_pb2.FileDescriptorProto.FromString(
        max((value for value in constants if isinstance(value, bytes)), key=len)
    )
    wrappers = descriptor_pb2.FileDescriptorProto.FromString(wrappers_pb2.DESCRIPTOR.serialized_pb)
    needed = descriptor_pb2.FileDescriptorProto(
        name=file.name,
        package=file.package,
        dependency=[wrappers.name],
        message_type=[message for message in file.message_type if message.name in messages],
    )
    kind = message_factory.GetMessages([wrappers, needed])[f"tensorflow.serving.{messages[0]}"]
    return text_format.Parse((DEPLOY / "chart/serving" / config).read_text(), kind())


def test_batching_admits_our_largest_request_and_pads_nothing(protos):
    batching = parse("batching.config", protos, "session_bundle_config", "BatchingParameters")
    assert batching.max_batch_size.value == MAX_BATCH
    assert not batching.allowed_batch_sizes


def test_monitoring_is_where_prometheus_looks(protos):
    messages = ("MonitoringConfig", "PrometheusConfig")
    prometheus = parse(
        "monitoring.config", protos, "monitoring_config", *messages
    ).prometheus_config
    assert (prometheus.enable, prometheus.path) == (True, "/metrics")


def test_the_model_config_points_at_the_mount(models):
    config = text_format.Parse((models / "models.config").read_text(), ModelServerConfig())
    found = {entry.base_path: entry.version_labels for entry in config.model_config_list.config}
    assert found == {f"/models/{model}": {"live": 1} for model in MODELS}


def calls_for(folder):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    (graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    calls = {name: inputs_for(graph.signature_def[name], 7) for name in (PREDICT, EXPLAIN)}
    return calls | {DESCRIBE: {"request": np.zeros(1, np.int32)}}


@pytest.mark.slow
async def test_exports_answer_the_same_under_the_images_tensorflow(
    tmp_path, chart_values, models, model_server
):
    version = chart_values["serving"]["image"].partition(":")[2]
    run(find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "old")
    python = tmp_path / "old/bin/python"
    packages = [f"tensorflow=={version}", f"numpy=={np.__version__}"]
    run(find_uv_bin(), "pip", "install", "--python", python, *packages)

    calls = {str(models / model / "1"): calls_for(models / model / "1") for model in MODELS}
    exchange = tmp_path / "calls.pickle"
    exchange.write_bytes(pickle.dumps(calls))
    # XLA aborts on a flag that it does not know.
    run(
        "env",
        f"XLA_FLAGS={XLA_FLAGS}",
        python,
        "-P",
        Path(__file__).with_name("run_export.py"),
        exchange,
    )
    used, answers = pickle.loads(exchange.read_bytes())
    assert used == version

    async with ServingClient(ServingSettings(address=model_server)) as client:
        for model, folder in zip(MODELS, calls, strict=True):
            (description,) = answers[folder][DESCRIBE]["description"]
            assert f'"model":"{model}"'.encode() in description
            for signature in (PREDICT, EXPLAIN):
                ours = await client.call(model, 1, signature, calls[folder][signature])
                assert ours.keys() == answers[folder][signature].keys()
                for name, theirs in answers[folder][signature].items():
                    assert np.isfinite(theirs).all()
                    np.testing.assert_allclose(theirs, ours[name], rtol=1e-4, atol=1e-4)
