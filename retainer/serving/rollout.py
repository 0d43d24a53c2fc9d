"""Moves version labels in the order that TensorFlow Serving needs: load, wait, then label."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import grpc
from filelock import FileLock, Timeout

from retainer.schemas.contract import LIVE_LABEL, SHADOW_LABEL, ModelName, ServedVersion
from retainer.schemas.errors import RetainerError
from retainer.schemas.settings import Settings
from retainer.serving.catalogue import version_entry
from retainer.serving.client import ServingClient, ServingError, split_addresses
from retainer.serving.repository import CONFIG_NAME, PREVIOUS_LABEL, ModelRepository

# One name may stand for many replicas, which calls visit in turn. This many answers in a row
# have then come from all of them.
_CONFIRMATIONS = 64
_POLL_S = 0.2

Question = Callable[[ServingClient], Awaitable[ServedVersion | None]]


class Rollout:
    def __init__(self, settings: Settings, timeout_s: float, tell: Callable[[str], None]) -> None:
        self._settings = settings
        self._timeout_s = timeout_s
        self._tell = tell
        self._repository = ModelRepository(settings.serving.models)

    async def shadow(self, model: ModelName, version: int | None) -> None:
        """That version, or else the newest, scores beside the live one and never alerts."""
        async with self._labels(model) as labels:
            version = version or self._repository.versions(model)[-1]
            if version == labels.get(LIVE_LABEL):
                raise RetainerError(f"Version {version} of {model} is live. Shadow another one.")
            await self._move(model, SHADOW_LABEL, version, {})
            self._tell(f"{model} version {version} is in shadow.")

    async def stop_shadow(self, model: ModelName) -> None:
        async with self._labels(model) as labels:
            if SHADOW_LABEL in labels:
                self._repository.relabel(model, {SHADOW_LABEL: None})
            self._tell(f"No version of {model} is in shadow.")

    async def promote(self, model: ModelName, version: int | None) -> None:
        """That version, or else the one in shadow."""
        async with self._labels(model) as labels:
            if not (version := version or labels.get(SHADOW_LABEL)):
                raise RetainerError(f"No version of {model} is in shadow. Name the one to promote.")
            await self._make_live(model, version, labels)

    async def roll_back(self, model: ModelName) -> None:
        async with self._labels(model) as labels:
            if PREVIOUS_LABEL not in labels:
                raise RetainerError(f"No other version of {model} has been live.")
            await self._make_live(model, labels[PREVIOUS_LABEL], labels)

    async def _make_live(self, model: ModelName, version: int, labels: dict[str, int]) -> None:
        outgoing = labels.get(LIVE_LABEL)
        if version == outgoing:
            self._tell(f"{model} version {version} is live already.")
            return
        # The outgoing version stays loaded: batches under way still name it.
        is_there = outgoing in self._repository.versions(model)
        others = {PREVIOUS_LABEL: outgoing if is_there else None}
        if labels.get(SHADOW_LABEL) == version:
            others[SHADOW_LABEL] = None
        await self._move(model, LIVE_LABEL, version, others)
        undo = f" `retainer models rollback {model}` returns to {outgoing}." if is_there else ""
        self._tell(f"{model} version {version} is live.{undo}")

    async def _move(
        self, model: ModelName, label: str, version: int, others: dict[str, int | None]
    ) -> None:
        if why := version_entry(self._settings, model, version).problem:
            raise RetainerError(f"Workers could not use version {version} of {model}: {why}.")
        self._repository.load(model, version)
        named = self._settings.serving.address
        try:
            running = await self._wait_for(
                version,
                lambda client: client.describe(model, version),
                split_addresses(named) if named else [],
                f"has not loaded version {version} of {model}, so nothing was changed",
            )
        except BaseException:
            self._repository.relabel(model, {})  # unloads it again
            raise
        self._repository.relabel(model, {label: version} | others)
        await self._wait_for(
            version,
            lambda client: client.resolve(model, label),
            running,
            f"has not yet taken up the label '{label}', which now names version {version}",
        )
        if not running:
            self._tell("No model server answered. Each takes up the change when it starts.")

    async def _wait_for(
        self, version: int, ask: Question, addresses: list[str], failure: str
    ) -> list[str]:
        """Until every server answers with that version. Returns those that are running."""
        running = []
        for address in addresses:
            try:
                async with asyncio.timeout(self._timeout_s):
                    await self._poll(address, version, ask)
                running.append(address)
            except TimeoutError:
                raise RetainerError(
                    f"After {self._timeout_s:g} s the model server at {address} {failure}. See its "
                    f"log, and check that it polls {self._repository.root / CONFIG_NAME}."
                ) from None
            except ServingError as error:
                if error.code != grpc.StatusCode.UNAVAILABLE:
                    raise
                self._tell(f"The model server at {address} does not answer, so it was not checked.")
        return running

    async def _poll(self, address: str, version: int, ask: Question) -> None:
        one_server = self._settings.serving.model_copy(update={"address": address})
        async with ServingClient(one_server) as client:
            confirmed = 0
            while confirmed < _CONFIRMATIONS:
                served = await ask(client)
                confirmed = confirmed + 1 if served and served.version == version else 0
                if not confirmed:
                    await asyncio.sleep(_POLL_S)

    @asynccontextmanager
    async def _labels(self, model: ModelName) -> AsyncIterator[dict[str, int]]:
        """The model's labels, which no other rollout moves meanwhile."""
        root = self._repository.root
        if not self._repository.versions(model):
            raise RetainerError(f"{root} has no version of {model}. Run `retainer train` first.")
        try:
            with FileLock(root / ".rollout.lock", timeout=0):
                served = self._repository.served().get(model)
                yield served.labels if served else {}
        except Timeout:
            raise RetainerError(f"Another `retainer models` is changing {root}.") from None
