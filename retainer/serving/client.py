"""A `Predictor` that calls TensorFlow Serving, or `retainer serve`, over gRPC."""

import asyncio
import random
import time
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
from retainer.serving import wire
from retainer.serving.concurrency import ConcurrencyLimit
from retainer.serving.parts import join_parts, row_count, split_rows
from retainer.settings.servers import ServingSettings
from retainer.settings.tls import Tls

_OPTIONS = [
    # One connection sticks to one replica; this spreads calls over all that a name resolves to.
    ("grpc.service_config", '{"loadBalancingConfig": [{"round_robin": {}}]}'),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.enable_http_proxy", 0),  # usage data is not for the company's web proxy
    wire.MESSAGE_LIMIT,
]
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.5


class ServingError(UnavailableError):
    """No status code means that an event was bad, so every one of them is waited out."""

    def __init__(self, address: str, code: grpc.StatusCode, details: str) -> None:
        super().__init__(f"The model server at {address} answered {code.name}: {details}")
        self.code = code


class _Server:
    def __init__(self, address: str, settings: ServingSettings, authority: str | None) -> None:
        self._address, self._timeout_s = address, settings.timeout_s
        self._concurrency = ConcurrencyLimit()
        self.channel = _open_channel(address, settings.tls, authority)
        self._predict = self.channel.unary_unary(
            wire.PREDICT_METHOD,
            request_serializer=wire.PredictRequest.SerializeToString,
            response_deserializer=wire.PredictResponse.FromString,
        )

    async def predict(self, request: Any) -> Any:
        try:
            # The wait for a slot counts too, or calls would pile up behind a hung server.
            async with asyncio.timeout(self._timeout_s), self._concurrency.slot() as in_flight:
                reply = await self._predict(request, timeout=self._timeout_s)
        except TimeoutError:
            code = grpc.StatusCode.DEADLINE_EXCEEDED
            raise ServingError(self._address, code, "Deadline Exceeded") from None
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
                self._concurrency.note_refusal(in_flight)
            raise ServingError(self._address, error.code(), error.details()) from None
        self._concurrency.note_answer(in_flight)
        return reply


class ServingClient:
    def __init__(self, settings: ServingSettings, authority: str | None = None) -> None:
        """`authority` is the name on the server's certificate, if the address is not."""
        if settings.address is None:
            raise not_configured("model server", "serving.address")
        self._timeout_s = settings.timeout_s
        self._servers = [
            _Server(at, settings, authority) for at in split_addresses(settings.address)
        ]
        # Per kind of call: in one rotation, two servers would each get one of the two models.
        self._turns: Counter[tuple[str, str]] = Counter()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for server in self._servers:
            await server.channel.close()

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
        """To the next server in turn, and on to the others if it fails. Waits for a busy one."""
        kind = (request.model_spec.name, request.model_spec.signature_name)
        self._turns[kind] += 1
        first = self._turns[kind] % len(self._servers)
        give_up_at, pause_s = time.monotonic() + self._timeout_s, _FIRST_PAUSE_S
        while True:
            errors = []
            for server in self._servers[first:] + self._servers[:first]:
                try:
                    return await server.predict(request)
                except ServingError as error:
                    errors.append(error)
            is_busy = any(error.code == grpc.StatusCode.RESOURCE_EXHAUSTED for error in errors)
            if not is_busy or time.monotonic() > give_up_at:
                # What a server said counts for more than another's silence.
                raise min(errors, key=lambda error: error.code == grpc.StatusCode.UNAVAILABLE)
            await asyncio.sleep(random.uniform(pause_s / 2, pause_s))
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def split_addresses(named: str) -> list[str]:
    return [address.strip() for address in named.split(",")]


def _open_channel(address: str, tls: Tls | None, authority: str | None) -> Any:
    options = [*_OPTIONS, ("grpc.default_authority", authority)] if authority else _OPTIONS
    if tls is None:
        return grpc.aio.insecure_channel(address, options)
    files = (path and path.read_bytes() for path in (tls.ca_file, tls.key_file, tls.cert_file))
    return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(*files), options)
