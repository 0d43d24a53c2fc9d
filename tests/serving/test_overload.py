"""A server that refuses calls beyond its threads, as TensorFlow Serving does."""

import asyncio
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

from retainer.local.processes import LOOPBACK
from retainer.schemas.contract import PREDICT
from retainer.serving.client import ServingClient, ServingError
from retainer.serving.concurrency import FIRST_LIMIT, HIGHEST_LIMIT, ConcurrencyLimit
from retainer.serving.loaded import LoadedModel
from retainer.serving.server import Services, start_server
from retainer.settings.servers import ServingSettings


class Echo:
    """A model that answers once its gate is open."""

    signatures = (PREDICT,)

    def __init__(self):
        self.gate, self.calls = threading.Event(), []

    def run(self, _, inputs):
        self.calls.append(inputs)
        self.gate.wait(60)
        return inputs


@contextmanager
def serving(max_threads, **settings):
    model = Echo()
    loaded = SimpleNamespace(models={"churn": LoadedModel({1: model})})
    server, port = start_server(Services(loaded), f"{LOOPBACK}:0", max_threads=max_threads)
    try:
        yield model, ServingSettings(address=f"{LOOPBACK}:{port}", **settings)
    finally:
        model.gate.set()
        server.stop(0).wait()


async def echo(client, number):
    return (await client.call("churn", 1, PREDICT, {"x": np.float32([number])}))["x"][0]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def refusals(monkeypatch):
    noted, note = [], ConcurrencyLimit.note_refusal
    monkeypatch.setattr(
        ConcurrencyLimit, "note_refusal", lambda self, n: (noted.append(self), note(self, n))
    )
    return noted


async def test_a_burst_stays_within_a_small_servers_threads(refusals):
    with serving(max_threads=2 * FIRST_LIMIT) as (model, settings):
        async with ServingClient(settings) as client:
            burst = asyncio.gather(*(echo(client, n) for n in range(40)))
            await until(lambda: len(model.calls) >= FIRST_LIMIT)
            async with ServingClient(settings) as other:  # there is room for it
                late = asyncio.create_task(echo(other, 99))
                await until(lambda: refusals or any(call["x"] == 99 for call in model.calls))
                assert (len(model.calls), refusals) == (FIRST_LIMIT + 1, [])
                model.gate.set()
                assert [*await burst, await late] == [*range(40), 99]


async def test_refused_calls_slow_the_client_and_are_answered_once(refusals):
    with serving(max_threads=2) as (model, settings):
        async with ServingClient(settings) as client:
            burst = asyncio.gather(*(echo(client, n) for n in range(40)))
            await until(lambda: refusals)
            model.gate.set()
            assert await burst == list(range(40))
    assert len(model.calls) == 40
    assert refusals[0].limit < FIRST_LIMIT


async def test_a_server_that_stays_busy_or_hangs_is_reported():
    with serving(max_threads=1, timeout_s=1) as (model, settings):
        async with ServingClient(settings) as first, ServingClient(settings) as second:
            hung = asyncio.create_task(echo(first, 1))
            await until(lambda: model.calls)
            for call, code in (
                (echo(second, 2), "RESOURCE_EXHAUSTED"),
                (hung, "DEADLINE_EXCEEDED"),
            ):
                with pytest.raises(ServingError) as raised:
                    await call
                assert raised.value.code == grpc.StatusCode[code]


def test_the_limit_grows_only_while_it_is_reached_and_halves_once_a_burst():
    concurrency = ConcurrencyLimit()
    for _ in range(10_000):
        concurrency.note_answer(in_flight=1)
    assert concurrency.limit == FIRST_LIMIT
    for _ in range(10_000):
        concurrency.note_answer(concurrency.limit)
    assert concurrency.limit == HIGHEST_LIMIT
    for in_flight in (20, 21, 22):
        concurrency.note_refusal(in_flight)
    assert concurrency.limit == 10
