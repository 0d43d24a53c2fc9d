"""`retainer up` and `retainer demo`, as processes."""

import json
import re
import shutil
import signal
import stat
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack

import psutil
import pytest

from retainer.local import downloads
from retainer.local.processes import Child, retainer_command
from retainer.local.stack import Stack
from retainer.schemas.errors import RetainerError
from retainer.store.connection import Connection
from retainer.store.workers import WorkerReport, publish_report
from tests.deployment import (
    Deployment,
    cache_with,
    call_event,
    environment,
    run_retainer,
    wait_until,
)

TOKEN = "a-token-for-the-demo"


def start(folder, monkeypatch, *arguments, **variables):
    monkeypatch.chdir(folder)
    command = retainer_command(*arguments)
    return Child(arguments[0], command, folder / "output.log", environment(**variables))


def processes_in(folder):
    found = psutil.process_iter(["cwd", "status"])
    return [p for p in found if p.info["cwd"] == str(folder) and p.pid != psutil.Process().pid]


def child_of(parent, word):
    return next(it for it in psutil.Process(parent.process.pid).children() if word in it.cmdline())


def status_of(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(urllib.request.Request(url, headers=headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_the_demo_shows_both_kinds_of_alert_and_leaves_nothing(tmp_path, monkeypatch, models):
    cache = cache_with(models, tmp_path / "cache")
    settings = f'[redis]\nurl = "the demo must not read this"\n[dashboard]\ntoken = "{TOKEN}"'
    (tmp_path / "retainer.toml").write_text(settings)

    demo = start(tmp_path, monkeypatch, "demo", RETAINER_CACHE=cache)
    try:
        for words in ("simulated", "\nretention ", "\nupgrade ", "events/s"):
            demo.wait_for_line(words)
        assert json.loads(run_retainer(tmp_path, "status", "--json").stdout)["simulated"]
        assert "already" in run_retainer(tmp_path, "up", status=1).stderr

        url = re.search(r"Dashboard +(\S+)", demo.output())[1] + "/openapi.json"
        assert (status_of(url), status_of(url, Authorization=f"Bearer {TOKEN}")) == (401, 200)
        assert stat.S_IMODE((tmp_path / ".retainer" / "running.json").stat().st_mode) == 0o600

        child_of(demo, "kafka.Kafka").kill()
        demo.wait_for_line("Kafka stopped with status -9, and starts again")
        wait_until(lambda: any("kafka.Kafka" in it.cmdline() for it in processes_in(tmp_path)))
        before = demo.output().count("\nretention ")
        demo.wait_until(lambda: demo.output().count("\nretention ") > before)
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(90) == 0
    finally:
        demo.kill()
    assert "Traceback" not in demo.output()
    assert processes_in(tmp_path) == []
    assert not (tmp_path / ".retainer" / "running.json").exists()


@pytest.mark.slow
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


def test_up_outlives_its_children_and_a_disk_that_is_full(
    tmp_path, monkeypatch, kafka, redis, model_server
):
    deployment = Deployment(tmp_path, kafka.address, redis.url, model_server)
    (tmp_path / "no-folder").touch()
    deployment.configure(dashboard={"store": "no-folder/store"})
    # No file may grow beyond this size, which the worker's log has already, as a hole.
    limit = 2**26
    (tmp_path / ".retainer" / "logs").mkdir(parents=True)
    with (tmp_path / ".retainer" / "logs" / "worker.log").open("wb") as log:
        log.truncate(limit)
    monkeypatch.chdir(tmp_path)
    limited = ["bash", "-c", f'ulimit -f {limit // 1024}; exec "$@"', "-", *retainer_command("up")]
    with deployment:
        up = deployment.start("up", command=limited)
        up.wait_for_line("Retainer is up")
        up.wait_for_line("retainer dashboard stopped with status 1, and starts again in 2 s")
        assert "no-folder" in up.output()

        child_of(up, "worker").kill()
        up.wait_for_line("retainer worker stopped with status -9")
        deployment.produce("calls", [call_event("a")])
        up.wait_until(lambda: "a" in deployment.last_scores())
        assert up.output().count("retainer worker stopped") == 1

        (tmp_path / "no-folder").unlink()
        dashboard_log = tmp_path / ".retainer" / "logs" / "dashboard.log"
        up.wait_until(lambda: '"listening"' in dashboard_log.read_text())
        up.stop()
    assert up.process.returncode == 0
    assert "Traceback" not in up.output()
    assert processes_in(tmp_path) == []


async def test_what_a_worker_waits_for_is_told_once(tmp_path, monkeypatch, redis):
    settings, told = Deployment(tmp_path, "127.0.0.1:1", redis.url, "127.0.0.1:1").settings, []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("retainer.local.stack.retainer_command", lambda *_: ["sleep", 100])
    with ExitStack() as cleanup:
        stack = Stack(tmp_path, cleanup, settings, told.append)
        stack.start_worker()
        reports = stack.worker_reports()
        assert await anext(reports) == []
        assert not stack.worker.restarts
        async with Connection(settings.redis) as connection:
            for cause in ("a command", "a command", "a server", None):
                report = WorkerReport("one", "", time.time(), 0, 0, None, cause)
                await publish_report(connection, report)
                assert await anext(reports) == [report]
        await reports.aclose()
    assert told == ["The worker waits for: a command", "The worker waits for: a server"]
    assert stack.worker.restarts


def test_a_worker_that_fails_at_its_first_start_ends_up(tmp_path, kafka, redis, model_server):
    deployment = Deployment(tmp_path, kafka.address, redis.url, model_server)
    deployment.configure(kafka={"create_topics": False})
    assert "create_topics is false" in deployment.run("up", status=1).stderr
    assert processes_in(tmp_path) == []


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
