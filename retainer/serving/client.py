"""A `Predictor` that calls TensorFlow Serving, or `retainer serve`, over gRPC."""

import asyncio
from collections import Counter
from typing import Any, Self

import grpc
import msgspec
import numpy as np

from retainer.schemas.contract import (
    DESCRIBE,
    LIVE_LABEL,
    Description,
    ModelName,
    ServedVersion,
    Tensors,
)
from retainer.schemas.errors import RetainerError, UnavailableError, not_configured
from retainer.schemas.servers import ServingSettings, Tls
from retainer.serving import wire
from retainer.serving.parts import join_parts, row_count, split_rows

_OPTIONS = [
    # One connection sticks to one replica; this spreads calls over all that a name resolves to.
    ("grpc.service_config", '{"loadBalancingConfig": [{"round_robin": {}}]}'),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_http_proxy", 0),  # usage data is not for the company's web proxy
    wire.MESSAGE_LIMIT,
]


class ServingError(UnavailableError):
    """No status code means that an event was bad, so every one of them is waited out."""

    def __init__(self, address: str, code: grpc.StatusCode, details: str) -> None:
        super().__init__(f"The model server at {address} answered {code.name}: {details}")
        self.code = code


class ServingClient:
    def __init__(self, settings: ServingSettings) -> None:
        if settings.address is None:
            raise not_configured("model server", "serving.address")
        self._timeout_s = settings.timeout_s
        self._addresses = split_addresses(settings.address)
        self._channels = [_open_channel(address, settings.tls) for address in self._addresses]
        self._methods = [
            channel.unary_unary(
                wire.PREDICT_METHOD,
                request_serializer=wire.PredictRequest.SerializeToString,
                response_deserializer=wire.PredictResponse.FromString,
            )
            for channel in self._channels
        ]
        # Per kind of call: in one rotation, two servers would each get one of the two models.
        self._turns: Counter[tuple[str, str]] = Counter()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for channel in self._channels:
            await channel.close()

    async def resolve(self, model: ModelName, label: str) -> ServedVersion | None:
        try:
            return await self._describe(name=model, version_label=label)
        except ServingError as error:
            if error.code == grpc.StatusCode.NOT_FOUND:
                return None
            if error.code != grpc.StatusCode.INVALID_ARGUMENT:  # which is "no such label"
                raise
        # A server without labels serves its highest version, and that one is live.
        return await self.describe(model) if label == LIVE_LABEL else None

    async def describe(self, model: ModelName, version: int | None = None) -> ServedVersion | None:
        """That version, or else the highest. None if it is not loaded."""
        try:
            return await self._describe(name=model, version=version and {"value": version})
        except ServingError as error:
            if error.code == grpc.StatusCode.NOT_FOUND:
                return None
            raise

    async def call(
        self, model: ModelName, version: int, signature: str, inputs: Tensors
    ) -> Tensors:
        spec = {"name": model, "version": {"value": version}, "signature_name": signature}
        replies = await asyncio.gather(*(self._predict(spec, part) for part in split_rows(inputs)))
        outputs, rows = join_parts([tensors for _, tensors in replies]), row_count(inputs)
        if any(len(tensor) != rows for tensor in outputs.values()):
            raise UnavailableError(f"The model server did not answer {rows} rows with as many")
        return outputs

    async def _describe(self, **spec: Any) -> ServedVersion:
        spec["signature_name"] = DESCRIBE
        version, outputs = await self._predict(spec, {"request": np.zeros(1, np.int32)})
        try:
            description = msgspec.json.decode(outputs["description"][0], type=Description)
        except (KeyError, msgspec.DecodeError) as error:
            raise RetainerError(
                f"Version {version} of {spec['name']} does not describe itself: {error}"
            ) from None
        return ServedVersion(version, description)

    async def _predict(self, spec: dict[str, Any], inputs: Tensors) -> tuple[int, Tensors]:
        request = wire.PredictRequest(model_spec=spec)
        for name, array in inputs.items():
            wire.write_tensor(request.inputs.add(key=name).value, array)
        reply = await self._send(request)
        outputs = {output.key: wire.read_tensor(output.value) for output in reply.outputs}
        return reply.model_spec.version.value, outputs

    async def _send(self, request: Any) -> Any:
        """To the next server in turn, and on to the others if it fails."""
        kind = (request.model_spec.name, request.model_spec.signature_name)
        self._turns[kind] += 1
        first, errors = self._turns[kind], []
        for turn in range(first, first + len(self._methods)):
            server = turn % len(self._methods)
            try:
                return await self._methods[server](request, timeout=self._timeout_s)
            except grpc.aio.AioRpcError as error:
                errors.append(ServingError(self._addresses[server], error.code(), error.details()))
        # What a server said counts for more than another's silence.
        raise min(errors, key=lambda error: error.code == grpc.StatusCode.UNAVAILABLE)


def split_addresses(named: str) -> list[str]:
    return [address.strip() for address in named.split(",")]


def _open_channel(address: str, tls: Tls | None) -> Any:
    if tls is None:
        return grpc.aio.insecure_channel(address, _OPTIONS)
    files = (path and path.read_bytes() for path in (tls.ca_file, tls.key_file, tls.cert_file))
    return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(*files), _OPTIONS)
