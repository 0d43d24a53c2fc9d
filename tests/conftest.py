import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from retainer.history.simulator import simulate
from retainer.local.kafka import LocalKafka
from retainer.local.processes import LOOPBACK, Child, free_port, retainer_command
from retainer.local.redis import LocalRedis
from tests.deployment import YESTERDAY, Deployment, environment, run_retainer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RETAINER_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip(f"The public data sets are not in {folder}; set RETAINER_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """A history folder of simulated subscribers, ending yesterday."""
    folder = tmp_path_factory.mktemp("history") / "simulated"
    simulate(folder, 1500, seed=5, last_day=YESTERDAY)
    return folder


@pytest.fixture(scope="session")
def models(tmp_path_factory, history):
    """A model repository with both models, briefly trained, unless RETAINER_TEST_MODELS has one."""
    folder = tmp_path_factory.mktemp("trained")
    if trained := os.environ.get("RETAINER_TEST_MODELS"):
        return shutil.copytree(trained, folder / "models")
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "training"
    with FileLock(f"{shared}.lock"):  # one process trains for all
        if not (shared / "models" / "reports").exists():
            shared.mkdir(exist_ok=True)
            (shared / "retainer.toml").write_text("[training]\nmax_epochs = 6\n")
            run_retainer(shared, "train", history)
    return shutil.copytree(shared / "models", folder / "models")


@pytest.fixture(scope="session")
def model_server(models):
    """The address of `retainer serve` on those models."""
    port = free_port()
    env = environment(RETAINER_SERVING__MODELS=models)
    command = retainer_command("serve", "--port", port)
    server = Child("serve", command, models.parent / "serve.log", env)
    server.wait_for_line('"event": "serving"')
    yield f"{LOOPBACK}:{port}"
    server.kill()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    server = LocalKafka(tmp_path_factory.mktemp("kafka"), free_port())
    server.wait()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    server = LocalRedis(tmp_path_factory.mktemp("redis"), free_port())
    server.wait()
    yield server
    server.kill()


@pytest.fixture
def deployment(tmp_path, kafka, redis, model_server):
    with Deployment(tmp_path, kafka.address, redis.url, model_server) as deployment:
        yield deployment
