"""`retainer serve`: TensorFlow Serving's gRPC API and status codes, on the official stubs."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import structlog
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from retainer.schemas.contract import MAX_BATCH, PREDICT
from retainer.schemas.errors import RetainerError
from retainer.serving import wire
from retainer.serving.loaded import LoadedModel, LoadedModels
from retainer.serving.repository import ModelRepository
from retainer.serving.saved_model import SavedModel
from retainer.settings.tls import Tls

log = structlog.get_logger()

_POLL_S = 1
_Code = grpc.StatusCode


class Services(
    prediction_service_pb2_grpc.PredictionServiceServicer,  # type: ignore[misc]
    model_service_pb2_grpc.ModelServiceServicer,  # type: ignore[misc]
):
    def __init__(self, loaded: LoadedModels) -> None:
        self._loaded = loaded

    def Predict(self, request: Any, context: Any) -> Any:
        version, saved = self._find(request.model_spec, context)
        signature = request.model_spec.signature_name or PREDICT
        if signature not in saved.signatures:
            context.abort(_Code.FAILED_PRECONDITION, f"Serving signature {signature} not found")
        try:
            inputs = {name: wire.read_tensor(tensor) for name, tensor in request.inputs.items()}
            rows = {tensor.shape[:1] for tensor in inputs.values()}
            if len(rows) != 1 or not (0,) < min(rows) <= (MAX_BATCH,):
                raise ValueError(f"inputs need one batch size, from 1 to {MAX_BATCH}")
            outputs = saved.run(signature, inputs)
            if unknown := set(request.output_filter) - outputs.keys():
                raise ValueError(f"no output is called {min(unknown)}")
        except ValueError as error:
            context.abort(_Code.INVALID_ARGUMENT, str(error)[:1000])
        response = predict_pb2.PredictResponse(
            model_spec=_spec(request, version) | {"signature_name": signature}
        )
        for name in request.output_filter or outputs:
            _write_output(response.outputs[name], outputs[name])
        return response

    def GetModelMetadata(self, request: Any, context: Any) -> Any:
        if list(request.metadata_field) != ["signature_def"]:
            context.abort(_Code.INVALID_ARGUMENT, 'metadata_field must be ["signature_def"]')
        version, saved = self._find(request.model_spec, context)
        response = get_model_metadata_pb2.GetModelMetadataResponse(
            model_spec=_spec(request, version)
        )
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=saved.signatures)
        response.metadata["signature_def"].Pack(signatures)
        return response

    def GetModelStatus(self, request: Any, context: Any) -> Any:
        spec = request.model_spec
        statuses = [
            {"version": version, "state": "AVAILABLE", "status": {}}
            for version in self._model(spec, context).versions
        ] + [
            {
                "version": at,
                "state": "END",
                "status": {"error_code": "UNKNOWN", "error_message": why},
            }
            for (model, at), why in self._loaded.failures.copy().items()
            if model == spec.name
        ]
        if spec.HasField("version"):
            statuses = [status for status in statuses if status["version"] == spec.version.value]
        if not statuses:
            context.abort(_Code.NOT_FOUND, f"Could not find that version of model {spec.name}")
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=statuses)

    def _model(self, spec: Any, context: Any) -> LoadedModel:
        if not spec.name:
            context.abort(_Code.INVALID_ARGUMENT, "Missing ModelSpec")
        return self._loaded.models.get(spec.name, LoadedModel())

    def _find(self, spec: Any, context: Any) -> tuple[int, SavedModel]:
        model = self._model(spec, context)
        if spec.HasField("version_label"):
            if spec.version_label not in model.labels:
                context.abort(_Code.INVALID_ARGUMENT, "Unrecognized servable version label")
            version = model.labels[spec.version_label]
        else:
            highest = max(model.versions, default=0)
            version = spec.version.value if spec.HasField("version") else highest
        if version not in model.versions:
            context.abort(_Code.NOT_FOUND, f"Servable not found: {spec.name} version {version}")
        return version, model.versions[version]


def _spec(request: Any, version: int) -> dict[str, Any]:
    return {"name": request.model_spec.name, "version": {"value": version}}


def _write_output(tensor: Any, array: Any) -> None:
    """In the typed fields, where clients of TensorFlow Serving look for it."""
    ours = wire.TensorProto()
    wire.write_tensor(ours, array)
    ours.float_val, ours.tensor_content = ours.tensor_content, b""
    tensor.MergeFromString(ours.SerializeToString())


def start_server(
    services: Services, address: str, tls: Tls | None = None, max_threads: int | None = None
) -> tuple[Any, int]:
    """Returns the running server and its port. With `tls.ca_file`, clients need a certificate."""
    server = grpc.server(
        ThreadPoolExecutor(max_threads),
        options=[("grpc.so_reuseport", 0), wire.MESSAGE_LIMIT],
        maximum_concurrent_rpcs=max_threads,  # more get RESOURCE_EXHAUSTED
    )
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(services, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(services, server)
    try:
        if tls and tls.key_file and tls.cert_file:
            pair = (tls.key_file.read_bytes(), tls.cert_file.read_bytes())
            authority = tls.ca_file and tls.ca_file.read_bytes()
            credentials = grpc.ssl_server_credentials([pair], authority, bool(authority))
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise RetainerError(f"Cannot listen on {address}. Is the port in use?") from None
    server.start()
    return server, port


def serve(
    repository: ModelRepository, address: str, tls: Tls | None, max_threads: int | None
) -> None:
    """Until SIGINT or SIGTERM. The port opens once the first versions are loaded and warm."""
    loaded = LoadedModels(repository)
    loaded.sync()
    server, port = start_server(Services(loaded), address, tls, max_threads)
    log.info("serving", port=port, repository=str(repository.root))
    stopping = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stopping.set())
    refusal = None
    while not stopping.wait(_POLL_S):
        try:
            loaded.sync()
            refusal = None
        except RetainerError as error:
            if str(error) != refusal:
                log.error("config_ignored", error=str(error))
            refusal = str(error)
    server.stop(grace=5).wait()
