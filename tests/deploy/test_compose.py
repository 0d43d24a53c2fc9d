"""The Compose files, as `docker compose config` reads them."""

import json
import shutil
import stat
from pathlib import Path

import pytest

from retainer.local.downloads import KAFKA_VERSION
from retainer.serving.concurrency import HIGHEST_LIMIT
from retainer.settings.load import load_settings
from tests.deploy.images import DEPLOY, run


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env", "work"))
    return tmp_path / "deploy/compose"


@pytest.fixture
def services(docker_compose, folder):
    def read(*overrides):
        run(folder / "setup.sh")
        files = [f"--file={name}" for name in ("compose.yaml", *overrides)]
        done = run(docker_compose, *files, "--profile=*", "config", "--format=json", cwd=folder)
        assert not done.stderr
        return json.loads(done.stdout)["services"]

    return read


def test_there_are_no_default_secrets(docker_compose, folder):
    assert "setup.sh" in run(docker_compose, "config", cwd=folder, status=1).stderr

    def secrets():
        run(folder / "setup.sh")
        return {line.partition("=")[2] for line in (folder / ".env").read_text().split()[1:]}

    first = secrets()
    assert [len(secret) for secret in first] == [48] * 3
    assert stat.S_IMODE((folder / ".env").stat().st_mode) == 0o600
    assert secrets() == first
    (folder / ".env").unlink()
    assert not secrets() & first


def test_ports_are_on_loopback_and_every_mounted_path_exists(services):
    found = services().values()
    assert {port["host_ip"] for it in found for port in it.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for it in found for mount in it["volumes"] if mount["type"] == "bind"]
    assert mounts
    assert [mount for mount in mounts if not Path(mount["source"]).exists()] == []


def test_retainer_accepts_its_variables_and_is_not_root(services, folder, monkeypatch):
    found = services()
    monkeypatch.chdir(folder)
    for name, value in found["worker"]["environment"].items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    password = found["redis"]["environment"]["REDISCLI_AUTH"]
    assert f":{password}@redis" in settings.redis.url.get_secret_value()
    assert settings.kafka.servers in found["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"port: {settings.worker.http_port}" in (folder / "prometheus.yaml").read_text()
    assert found["dashboard"]["ports"][0]["target"] == settings.dashboard.port
    for name in ("retainer", "worker", "dashboard", "serving"):
        assert not found[name]["user"].startswith("0:")


def test_the_servers_are_the_tested_ones(services, chart_values):
    found = services()
    assert found["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert "--maxmemory-policy noeviction --appendonly yes" in " ".join(found["redis"]["command"])
    assert found["serving"]["image"] == chart_values["serving"]["image"]
    assert found["serving"]["command"] == ["--xla_cpu_compilation_enabled=true"]


def test_what_has_no_arm_build_names_its_platform(services):
    found = services()
    names = {name for name, it in found.items() if it.get("platform") == "linux/amd64"}
    assert names == {"serving", *(name for name, it in found.items() if "build" in it)}


def test_the_model_server_has_threads_for_several_workers(services):
    flags = dict(flag.split("=") for flag in services()["serving"]["entrypoint"][1:])
    assert int(flags["--grpc_max_threads"]) > 4 * HIGHEST_LIMIT


def test_the_gpu_override(services, chart_values):
    serving = services("compose.gpu.yaml")["serving"]
    assert serving["image"] == chart_values["serving"]["image"] + "-gpu"
    assert serving["command"] == ["--xla_gpu_compilation_enabled=true"]
    assert serving["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
