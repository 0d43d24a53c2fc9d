"""What Retainer relies on in a model server, checked with the official stubs alone.

`make check-serving SERVER=host:port` runs this against a TensorFlow Serving of your own.
"""

import os

import grpc
import msgspec
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from retainer.schemas.contract import (
    DESCRIBE,
    EXPLAIN,
    LIVE_LABEL,
    MAX_BATCH,
    MODELS,
    PREDICT,
    RESUME,
    Description,
    summary_name,
)
from retainer.schemas.feeds import SEQUENCES
from retainer.schemas.vocabulary import encode_text
from retainer.serving.client import ServingClient
from retainer.settings.servers import ServingSettings


@pytest.fixture(scope="module")
def address(request):
    return os.environ.get("RETAINER_TEST_SERVING") or request.getfixturevalue("model_server")


@pytest.fixture(scope="module")
def channel(address):
    with grpc.insecure_channel(address) as channel:
        yield channel


@pytest.fixture(params=MODELS)
def model(request):
    return request.param


def signatures(channel, model):
    request = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": model, "version_label": LIVE_LABEL}, metadata_field=["signature_def"]
    )
    reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).GetModelMetadata(request)
    found = get_model_metadata_pb2.SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(found)
    return reply.model_spec.version.value, found.signature_def


def inputs_for(signature, rows):
    chance, inputs = np.random.default_rng(0), {}
    for name, tensor in signature.inputs.items():
        shape = [rows, *(dim.size for dim in tensor.tensor_shape.dim[1:])]
        if tensor.dtype == tf.string:
            inputs[name] = chance.choice(["", "f", "prepaid", "5g", "ünseen"], shape).astype(object)
        else:
            values = chance.random(shape, np.float32)
            inputs[name] = np.where(values < 0.1, np.float32("nan"), values)
    return inputs


def predict(channel, inputs, **spec):
    tensors = {name: tf.make_tensor_proto(array) for name, array in inputs.items()}
    request = predict_pb2.PredictRequest(model_spec=spec, inputs=tensors)
    reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=60)
    outputs = {name: tf.make_ndarray(tensor) for name, tensor in reply.outputs.items()}
    return reply.model_spec.version.value, outputs


@pytest.mark.parametrize("signature", [PREDICT, EXPLAIN])
@pytest.mark.parametrize("rows", [1, 37])
async def test_the_official_stubs_and_our_client_get_the_same(
    address, channel, model, signature, rows
):
    version, defined = signatures(channel, model)
    inputs = inputs_for(defined[signature], rows)
    used, official = predict(
        channel, inputs, name=model, version_label=LIVE_LABEL, signature_name=signature
    )
    async with ServingClient(ServingSettings(address=address)) as client:
        served = await client.resolve(model, LIVE_LABEL)
        ours = await client.call(model, served.version, signature, inputs)
    assert used == served.version == version
    assert ours.keys() == official.keys() == defined[signature].outputs.keys()
    for name in ours:
        assert np.isfinite(ours[name]).all()
        np.testing.assert_allclose(ours[name], official[name], rtol=1e-6, atol=1e-6)


async def test_a_row_scores_the_same_in_any_batch(address, channel, model):
    version, defined = signatures(channel, model)
    inputs = inputs_for(defined[PREDICT], 2 * MAX_BATCH + 3)
    async with ServingClient(ServingSettings(address=address)) as client:
        together = await client.call(model, version, PREDICT, inputs)
        alone = await client.call(model, version, PREDICT, {k: v[-5:-4] for k, v in inputs.items()})
    assert np.ptp(together["probability"]) > 0
    np.testing.assert_allclose(alone["probability"], together["probability"][-5:-4], atol=1e-5)


def test_resuming_gives_the_same_from_codes_and_does_use_summaries(channel, model):
    def call(signature, inputs):
        spec = {"name": model, "version_label": LIVE_LABEL, "signature_name": signature}
        return predict(channel, inputs, **spec)[1]

    described = call(DESCRIBE, {"request": np.zeros(1, np.int32)})["description"][0]
    description = msgspec.json.decode(described, type=Description)
    if not (description.vocabularies or description.summary_width):
        pytest.skip("This version has no RESUME")
    inputs = inputs_for(signatures(channel, model)[1][PREDICT], 70)
    whole = call(PREDICT, inputs)
    feeds = [feed for feed in SEQUENCES if feed in inputs]
    unknown = np.full((70, description.summary_width), np.nan, np.float32)
    inputs = encode_text(inputs, description.vocabularies)
    first = call(RESUME, inputs | {summary_name(feed): unknown for feed in feeds})
    for feed in feeds:
        inputs[summary_name(feed)] = first[summary_name(feed)].copy()
        inputs[summary_name(feed)][::2], inputs[feed][1::2] = np.nan, 0
    for resumed in (first, call(RESUME, inputs)):
        np.testing.assert_allclose(resumed["probability"], whole["probability"], atol=1e-5)


def test_the_live_version_is_available_with_its_signatures(channel, model):
    version, defined = signatures(channel, model)
    assert {PREDICT, EXPLAIN, DESCRIBE} <= defined.keys()
    request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": model})
    reply = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus(request)
    states = {status.version: status.state for status in reply.model_version_status}
    assert states[version] == get_model_status_pb2.ModelVersionStatus.AVAILABLE


@pytest.mark.parametrize(
    ("spec", "rows", "dropped", "code"),
    [
        ({"name": "nothing"}, 1, None, "NOT_FOUND"),
        ({"version": {"value": 10**6}}, 1, None, "NOT_FOUND"),
        ({"version_label": "nothing"}, 1, None, "INVALID_ARGUMENT"),
        ({"signature_name": "nothing"}, 1, None, "FAILED_PRECONDITION"),
        ({}, 1, "numbers", "INVALID_ARGUMENT"),
        ({}, MAX_BATCH + 1, None, "INVALID_ARGUMENT"),
    ],
)
def test_status_codes(channel, spec, rows, dropped, code):
    inputs = inputs_for(signatures(channel, "churn")[1][PREDICT], rows)
    inputs.pop(dropped, None)
    with pytest.raises(grpc.RpcError) as caught:
        predict(channel, inputs, **{"name": "churn"} | spec)
    assert caught.value.code().name == code
