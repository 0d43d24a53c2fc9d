"""`retainer models`: with no server, with slow and broken ones, and under load."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime

import numpy as np
import pytest

from retainer.local.processes import LOOPBACK, free_port
from retainer.schemas.errors import RetainerError
from retainer.scoring.scorer import Scorer
from retainer.serving import replicas
from retainer.serving.in_process import InProcessPredictor
from retainer.serving.loaded import LoadedModel, LoadedModels
from retainer.serving.repository import CONFIG_NAME, ModelRepository, Served
from retainer.serving.rollout import Rollout
from retainer.serving.saved_model import SavedModel
from retainer.serving.server import Services, start_server
from retainer.settings.load import parse_settings
from tests.deployment import YESTERDAY, Deployment, call_event, run_retainer, wait_until
from tests.scoring.planted import planted_repository


@pytest.fixture
def repository(tmp_path, tmp_path_factory, models):
    """Two different versions of churn. The first is live, and the second is not loaded."""
    other = planted_repository("churn", tmp_path_factory.getbasetemp()).folder("churn", 1)
    repository = ModelRepository(tmp_path / "models")
    for source in (models / "churn" / "1", other):
        repository.publish("churn", lambda folder, source=source: shutil.copytree(source, folder))
    repository.relabel("churn", {})
    return repository


def rollout(repository, *addresses, timeout_s=60, tell=print, offline=False, **sections):
    serving = {"models": repository.root, "address": ",".join(addresses) or None}
    return Rollout(parse_settings({"serving": serving} | sections), timeout_s, tell, offline)


def test_with_no_server_and_no_tensorflow(tmp_path, repository):
    def labels():
        listed = json.loads(run_retainer(tmp_path, "models", "list", "--json").stdout)
        return [entry["labels"] for entry in listed]

    assert "No model server" in run_retainer(tmp_path, "models", "shadow", "churn").stdout
    assert labels() == [["live"], ["shadow"]]
    run_retainer(tmp_path, "models", "promote", "churn")
    assert labels() == [["previous"], ["live"]]

    command = [sys.executable, "-X", "importtime", "-m", "retainer", "models"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"{repository.describe('churn', 1).metrics['auc']:.3f}" in done.stdout
    assert "simulated" in done.stdout
    assert "tensorflow" not in done.stderr


def test_a_folder_is_described_as_its_server_would_describe_it(models):
    for model in ("churn", "upgrade"):
        served = SavedModel(models / model / "1").describe()
        assert ModelRepository(models).describe(model, 1) == served


async def test_labels_move_while_the_named_server_is_said_to_be_stopped(repository):
    config, told = repository.root / CONFIG_NAME, []
    config.write_text(config.read_text().replace("/models/churn", "/mnt/churn"))
    steps = rollout(repository, f"{LOOPBACK}:{free_port()}", tell=told.append, offline=True)
    await steps.shadow("churn", 2)
    await steps.stop_shadow("churn")
    assert repository.served() == {"churn": Served({1}, {"live": 1})}
    await steps.promote("churn", 2)
    await steps.promote("churn", 2)
    await steps.roll_back("churn")
    assert repository.served() == {"churn": Served({1, 2}, {"live": 1, "previous": 2})}
    assert "does not answer" in told[0]
    assert "/mnt/churn" in config.read_text()


async def test_nothing_succeeds_while_a_named_server_is_silent(repository):
    await rollout(repository).promote("churn", 2)
    before = repository.served()
    steps = rollout(repository, f"{LOOPBACK}:{free_port()}", timeout_s=0.5)
    for step in (
        steps.promote("churn", 1),
        steps.promote("churn", 2),
        steps.shadow("churn", 1),
        steps.stop_shadow("churn"),
        steps.roll_back("churn"),
    ):
        with pytest.raises(RetainerError, match=r"does not answer.*--offline"):
            await step
        assert repository.served() == before


@pytest.mark.parametrize("named", ["one by one", "by one name"])
async def test_a_server_that_is_starting_is_waited_for(repository, named, monkeypatch):
    running, starting = servers = [LoadedModels(repository) for _ in range(2)]
    addresses, told = [f"{LOOPBACK}:{free_port()}" for _ in servers], []
    for loaded in servers:
        loaded.sync()  # both have read the config, and only one will have its port open

    async def resolve(authority):
        return addresses

    monkeypatch.setattr(replicas, "resolve", resolve)
    names = addresses if named == "one by one" else [f"dns:///{addresses[0]}"]
    with ExitStack() as stack:
        stack.callback(start_server(Services(running), addresses[0])[0].stop, 0)
        promoting = asyncio.create_task(
            rollout(repository, *names, tell=told.append).promote("churn", 2)
        )
        while not told:
            running.sync()
            await asyncio.sleep(0.05)
        assert f"{addresses[1]} does not answer" in told[0]
        assert repository.served()["churn"].labels == {"live": 1}
        stack.callback(start_server(Services(starting), addresses[1])[0].stop, 0)
        while not promoting.done():
            for loaded in servers:
                loaded.sync()
            await asyncio.sleep(0.05)
        await promoting
    assert [loaded.models["churn"].labels["live"] for loaded in servers] == [2, 2]


async def test_a_server_that_is_stuck_on_the_old_version_is_named(repository):
    stuck = LoadedModels(repository)
    stuck.sync()
    await rollout(repository).promote("churn", 2)  # which knows of no server
    with pytest.raises(RetainerError, match="cannot move"):
        stuck.sync()
    server, port = start_server(Services(stuck), f"{LOOPBACK}:0")
    steps = rollout(repository, f"dns:///localhost:{port}", timeout_s=2, offline=True)
    try:
        with pytest.raises(RetainerError, match=f"{LOOPBACK}:{port} has not taken up.*restart it"):
            await steps.promote("churn", 2)
    finally:
        server.stop(0)


async def test_what_cannot_be_done_is_refused_and_changes_nothing(repository, models):
    shutil.copytree(models / "upgrade" / "1", repository.folder("churn", 3))
    repository.folder("churn", 4).mkdir()
    steps, before = rollout(repository), repository.served()
    retyped = rollout(repository, attributes={"age": "category"})
    for step, cause in (
        (steps.promote("churn", None), "No version of churn is in shadow"),
        (steps.promote("churn", 9), "no version 9"),
        (steps.promote("churn", 3), "holds a model of upgrade"),
        (steps.promote("churn", 4), "missing, damaged"),
        (steps.promote("upgrade", 1), "retainer train"),
        (steps.shadow("churn", 1), "is live"),
        (steps.roll_back("churn"), "No other version"),
        (retyped.promote("churn", 2), r"do not declare: age \(number\)"),
        (retyped.shadow("churn", 2), r"do not declare: age \(number\)"),
    ):
        with pytest.raises(RetainerError, match=cause):
            await step
        assert repository.served() == before


async def test_a_label_waits_for_every_server(repository):
    saved = {version: SavedModel(repository.folder("churn", version)) for version in (1, 2)}
    quick, slow = servers = [LoadedModels(repository) for _ in range(2)]

    def sync(server):
        served = repository.served()["churn"]
        server.models = {
            "churn": LoadedModel({v: saved[v] for v in served.versions}, served.labels)
        }

    with ExitStack() as stack:
        addresses = []
        for loaded in servers:
            sync(loaded)
            server, port = start_server(Services(loaded), f"{LOOPBACK}:0")
            stack.callback(server.stop, 0)
            addresses.append(f"{LOOPBACK}:{port}")

        async def promote(polling, timeout_s):
            steps = rollout(repository, *addresses, timeout_s=timeout_s)
            promoting = asyncio.create_task(steps.promote("churn", 2))
            await asyncio.sleep(0)
            with pytest.raises(RetainerError, match="Another `retainer models`"):
                await steps.stop_shadow("churn")
            while not promoting.done():
                live = repository.served()["churn"].labels["live"]
                assert all(live in server.models["churn"].versions for server in servers)
                for server in polling:
                    sync(server)
                await asyncio.sleep(0.05)
            await promoting

        with pytest.raises(RetainerError, match="has not loaded version 2"):
            await promote([quick], timeout_s=2)
        assert repository.served() == {"churn": Served({1}, {"live": 1})}
        await promote([quick, slow], timeout_s=60)
        assert [server.models["churn"].labels["live"] for server in servers] == [2, 2]


@pytest.mark.slow
def test_a_swap_under_load_loses_nothing(tmp_path, repository, kafka, redis):
    port, sent = free_port(), {}

    def feed(stop):
        while not stop.wait(0.05):
            new = {str(n): n % 17 + 1 for n in range(len(sent), len(sent) + 40)}
            deployment.produce("calls", [call_event(n, out_calls=c) for n, c in new.items()])
            sent.update(new)

    def under_load(*commands):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            feeding = pool.submit(feed, stop)
            try:
                for command in commands:
                    command()
            finally:
                stop.set()
            feeding.result()

    def models(*arguments):
        return lambda: deployment.run("models", *arguments)

    def shadowed():
        wait_until(lambda: any("shadow" in score for score in deployment.messages("scores")))

    def assert_all_scored_by(version):
        deployment.drain(closed_through=YESTERDAY)
        scores, profiles = deployment.last_scores(), deployment.profiles(list(sent))
        assert scores.keys() == sent.keys()
        assert {score["churn"]["version"] for score in scores.values()} == {version}
        predictor = InProcessPredictor(repository, {"churn": version})
        scorer = Scorer(predictor, deployment.settings)
        asyncio.run(scorer.refresh_versions())
        now = datetime.now(UTC)
        found = asyncio.run(scorer.assess(profiles, deployment.calendar(), now))
        assert found.features.numbers["out_calls.mean_30d"].tolist() == list(sent.values())
        streamed = [scores[name]["churn"]["probability"] for name in sent]
        np.testing.assert_allclose(streamed, profiles.scores["probability"][:, 0], atol=1e-5)
        return np.array(streamed[:40])

    with Deployment(tmp_path, kafka.address, redis.url, f"{LOOPBACK}:{port}") as deployment:
        deployment.configure(serving={"models": str(repository.root)})
        server = deployment.start("serve", "--port", port)
        server.wait_for_line('"event": "serving"')
        worker = deployment.start_worker()
        assert "No active line" in deployment.run("models", "compare", status=1).stderr

        under_load(models("shadow", "churn", 2), shadowed, models("promote", "churn"))
        promoted = assert_all_scored_by(2)
        [compared] = json.loads(deployment.run("models", "compare", "--json").stdout)
        assert (compared["live_version"], compared["shadow_version"]) == (1, 2)
        assert compared["mean_shift"] != 0

        under_load(models("rollback", "churn"))
        assert np.abs(assert_all_scored_by(1) - promoted).max() > 1e-3
        assert deployment.messages("dead-letters") == []
        assert worker.process.poll() is server.process.poll() is None
