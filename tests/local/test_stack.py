"""`retainer up` and `retainer demo`, as processes."""

import json
import shutil
import signal
import subprocess

import psutil
import pytest

from retainer.local import downloads
from retainer.local.processes import Child, retainer_command
from retainer.schemas.errors import RetainerError
from tests.deployment import cache_with, environment, run_retainer, wait_until


def start(folder, monkeypatch, *arguments, **variables):
    monkeypatch.chdir(folder)
    command = retainer_command(*arguments)
    return Child(arguments[0], command, folder / "output.log", environment(**variables))


def processes_in(folder):
    found = psutil.process_iter(["cwd", "status"])
    return [p for p in found if p.info["cwd"] == str(folder) and p.pid != psutil.Process().pid]


def test_the_demo_shows_both_kinds_of_alert_and_leaves_nothing(tmp_path, monkeypatch, models):
    cache = cache_with(models, tmp_path / "cache")
    (tmp_path / "retainer.toml").write_text('[redis]\nurl = "the demo must not read this"')

    demo = start(tmp_path, monkeypatch, "demo", RETAINER_CACHE=cache)
    try:
        for words in ("simulated", "\nretention ", "\nupgrade ", "events/s"):
            demo.wait_for_line(words)
        assert json.loads(run_retainer(tmp_path, "status", "--json").stdout)["simulated"]
        assert "already" in run_retainer(tmp_path, "up", status=1).stderr
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(90) == 0
    finally:
        demo.kill()
    assert "Traceback" not in demo.output()
    assert processes_in(tmp_path) == []
    assert not (tmp_path / ".retainer" / "running.json").exists()


def test_up_keeps_its_state_and_starts_only_what_is_not_named(
    tmp_path, monkeypatch, kafka, model_server
):
    named = f'[kafka]\nservers = "{kafka.address}"\n[serving]\naddress = "{model_server}"\n'
    (tmp_path / "retainer.toml").write_text(named)
    (tmp_path / "calls.csv").write_text("subscriber_id,date,out_calls\n007,2024-05-01,3\n")
    for run in ("first", "second", "emptied"):
        if run == "emptied":
            shutil.rmtree(tmp_path / ".retainer" / "redis")
        up = start(tmp_path, monkeypatch, "up")
        try:
            if run == "emptied":
                up.wait_for_line("The worker will start again")
                run_retainer(tmp_path, "backfill", "calls.csv")
            up.wait_for_line("Retainer is up")
            names = {child.name() for child in psutil.Process(up.process.pid).children()}
            assert "redis-server" in names
            assert "java" not in names
            if run == "first":
                run_retainer(tmp_path, "backfill", "calls.csv")
                up.stop()
            else:
                assert "out_calls" in run_retainer(tmp_path, "profile", "007").stdout
        finally:
            up.kill()  # even so, its children go
        wait_until(lambda: processes_in(tmp_path) == [])


def test_a_failed_start_says_why_and_leaves_nothing(tmp_path, kafka):
    (tmp_path / "retainer.toml").write_text(f'[kafka]\nservers = "{kafka.address}"\n')
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "models.config").write_text("nonsense")
    assert "models.config" in run_retainer(tmp_path, "up", status=1).stderr
    assert processes_in(tmp_path) == []


def test_a_failed_download_says_what_was_wanted(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setenv("RETAINER_CACHE", str(tmp_path))
    monkeypatch.setattr("jgo.build", offline)
    with pytest.raises(RetainerError, match=r"Apache Kafka 4.*no route\n.*kafka\.servers"):
        downloads.kafka_classpath()
    assert not list(tmp_path.glob("*/.complete"))


def test_init_and_help(tmp_path):
    run_retainer(tmp_path, "init")
    assert "exists already" in run_retainer(tmp_path, "init", status=1).stderr
    assert "retainer up" in run_retainer(tmp_path, "profile", "7", status=1).stderr
    written = run_retainer(tmp_path, "schemas", "schemas").stdout.split()
    calls = json.loads((tmp_path / written[0]).read_text())["$defs"]["Calls"]
    assert calls["required"] == ["subscriber_id", "date"]

    command = [str(part) for part in retainer_command("--help")]
    imported = subprocess.run(
        [command[0], "-X", "importtime", *command[1:]], capture_output=True, text=True
    )
    assert "backfill" in imported.stdout
    assert not any(heavy in imported.stderr for heavy in ("numpy", "polars", "tensorflow", "grpc"))
