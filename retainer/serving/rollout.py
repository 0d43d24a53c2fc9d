"""Moves version labels in the order that TensorFlow Serving needs: load, wait, then label.

A server refuses a whole config that moves a label to a version which it has not loaded, until it
is restarted. One that is starting has read its config and not yet opened its port, so silence
does not show that it is safe to go on.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from filelock import FileLock, Timeout

from retainer.schemas.contract import LIVE_LABEL, SHADOW_LABEL, ModelName
from retainer.schemas.errors import RetainerError
from retainer.serving.catalogue import version_entry
from retainer.serving.client import ServingClient, split_addresses
from retainer.serving.replicas import Check, Straggler, find_stragglers
from retainer.serving.repository import CONFIG_NAME, PREVIOUS_LABEL, ModelRepository
from retainer.settings.root import Settings

_POLL_S = 0.2


class Rollout:
    def __init__(
        self,
        settings: Settings,
        timeout_s: float,
        tell: Callable[[str], None],
        offline: bool = False,
    ) -> None:
        """With `offline`, the user vouches that the servers which do not answer are stopped."""
        self._offline = offline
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
            await self._confirm(model, SHADOW_LABEL, None)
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
            await self._confirm(model, LIVE_LABEL, version)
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

        async def has_loaded(client: ServingClient) -> bool:
            return await client.describe(model, version) is not None

        self._repository.load(model, version)
        try:
            await self._wait_for(
                has_loaded, f"has not loaded version {version} of {model}", "Nothing was changed."
            )
        except BaseException:
            self._repository.relabel(model, {})  # unloads it again
            raise
        self._repository.relabel(model, {label: version} | others)
        await self._confirm(model, label, version)

    async def _confirm(self, model: ModelName, label: str, version: int | None) -> None:
        """That every server's label is as in the config."""

        async def follows(client: ServingClient) -> bool:
            served = await client.resolve(model, label)
            return (served.version if served else None) == version

        named = f"version {version}" if version else "no version"
        stopped = await self._wait_for(
            follows, "has not taken up the config", f"In the config, '{label}' names {named}."
        )
        for address in stopped:
            self._tell(
                f"The model server at {address} does not answer. It takes up the change when it "
                "starts. If it is running or starting already, restart it."
            )
        if not self._settings.serving.address:
            self._tell("No model server is named. Each takes up the change when it starts.")

    async def _wait_for(self, check: Check, failure: str, outcome: str) -> list[str]:
        """Until every server passes the check. Returns those that are taken to be stopped."""
        serving, stopped = self._settings.serving, []
        for address in split_addresses(serving.address) if serving.address else []:
            awaited, told = [Straggler(address, is_silent=True)], False
            try:
                async with asyncio.timeout(self._timeout_s):
                    while True:
                        found = await find_stragglers(serving, address, check)
                        awaited = [it for it in found if not (it.is_silent and self._offline)]
                        if not awaited:
                            break
                        if awaited[0].is_silent and not told:
                            self._tell(f"Waiting: {self._explain(awaited[0], failure)}")
                            told = True
                        await asyncio.sleep(_POLL_S)
            except TimeoutError:
                why = self._explain(awaited[0], failure)
                raise RetainerError(f"After {self._timeout_s:g} s {why} {outcome}") from None
            stopped += [straggler.address for straggler in found]
        return stopped

    def _explain(self, server: Straggler, failure: str) -> str:
        if server.is_silent:
            return (
                f"the model server at {server.address} does not answer. If it is stopped, and not "
                "starting or out of reach, use --offline."
            )
        return (
            f"the model server at {server.address} {failure}. Check that it polls "
            f"{self._repository.root / CONFIG_NAME}, and restart it if its log says that it "
            "refuses a label."
        )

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
