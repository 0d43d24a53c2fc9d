"""A worker from the slim image's packages alone, and the metrics that it exports."""

import json
import re
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from retainer.local.processes import LOOPBACK, Child, free_port
from tests.deploy.images import build, run
from tests.deploy.queries import PANEL_QUERIES, RULES
from tests.deployment import YESTERDAY, Deployment, call_event, environment, wait_until

IDS = [f"{number:03}" for number in range(20)]
SELECTOR = re.compile(r"(\w+)\{(.*?)\}")
GROUPING = re.compile(r"\b(?:by|on) \((.*?)\)")
FROM_PROMETHEUS = {"job", "instance"}


@pytest.fixture(scope="module")
def slim(tmp_path_factory):
    return build("build-worker", tmp_path_factory.mktemp("slim"))


@pytest.fixture(scope="module")
def running(tmp_path_factory, slim, kafka, redis, model_server):
    """A deployment whose slim worker has sent, withheld and refused something."""
    folder = tmp_path_factory.mktemp("running")
    with Deployment(folder, kafka.address, redis.url, model_server) as deployment:
        deployment.configure(
            worker={"http_port": free_port()},
            rules={"everyone": {"model": "churn", "probability": 1e-9}},
            alerts={"min_history_days": 0, "holdout_percent": 50},
        )
        env = environment(RETAINER_CONFIG=folder / "retainer.toml") | {"PYTHONPATH": ""}
        worker = Child("worker", [slim / "retainer", "worker"], folder / "worker.log", env)
        deployment.children.append(worker)
        calls = [call_event(name, out_calls=2) for name in IDS]
        deployment.produce("calls", [*calls, b"not JSON"])
        worker.wait_for_line('"event": "started"')
        deployment.drain(closed_through=YESTERDAY)
        deployment.produce("calls", [call_event(IDS[0], out_calls=1)])
        deployment.drain()
        yield deployment


def get(deployment, path):
    url = f"http://{LOOPBACK}:{deployment.settings.worker.http_port}{path}"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return reply.read().decode()


def test_it_has_none_of_the_heavy_packages(slim):
    installed = {path.name for path in slim.parent.glob("lib/*/site-packages/*")}
    assert "retainer" in installed
    assert not installed & {"tensorflow", "keras", "sklearn", "lightgbm", "fastapi"}


def test_it_has_what_a_worker_imports_only_when_a_message_needs_it(slim, tmp_path):
    code = """
import retainer.kafka.formats.avro, retainer.kafka.formats.protobuf, retainer.kafka.topic_reader
from retainer.kafka.formats.protoc import Schema, compile_schema
print(compile_schema(Schema("PROTOBUF", 'import "google/type/date.proto";', {}))[0].name)
"""
    assert run(slim / "python", "-I", "-c", code, cwd=tmp_path).stdout == "google/type/date.proto\n"


def test_it_turns_events_into_scores_and_alerts(running):
    scores = running.last_scores()
    assert sorted(scores) == IDS
    assert all(0 < score["churn"]["probability"] < 1 for score in scores.values())
    assert running.messages("alerts")
    assert get(running, "/live") == get(running, "/ready") == "ok\n"


def test_it_has_the_commands_for_looking(slim, running):
    def retainer(*arguments):
        return run(slim / "retainer", *arguments, cwd=running.folder).stdout

    assert "worker" in retainer("--help")
    assert json.loads(retainer("status", "--json"))["models"] == {"churn": 1, "upgrade": 1}
    assert "out_calls" in retainer("profile", IDS[0])


@pytest.mark.parametrize("command", ["demo", "dashboard", "train history"])
def test_other_commands_ask_for_the_full_install(slim, tmp_path, command):
    failed = run(slim / "retainer", *command.split(), cwd=tmp_path, status=1)
    (line,) = failed.stderr.splitlines()
    assert "full install" in line


def unanswerable(query, samples):
    """What the query names that is not exported: metrics, labels and label values."""
    for name, matchers in SELECTOR.findall(query):
        wanted = dict(re.findall(r'(\w+)="(.*?)"', matchers))
        del wanted["job"]  # every selector has it: the chart and Grafana tell deployments by it
        found = [s for s in samples if s.name == name and wanted.items() <= s.labels.items()]
        if name != "up" and not found:
            yield f"{name}{wanted}"
        grouped = {label for labels in GROUPING.findall(query) for label in labels.split(", ")}
        yield from grouped - FROM_PROMETHEUS - {label for s in found for label in s.labels}
    # A metric without braces would escape the check above.
    yield from re.findall(r"\b(?:retainer|process)_\w+\b(?!\{)", query)


def test_all_that_the_rules_and_panels_name_is_exported(running):
    def missing(queries):
        families = text_string_to_metric_families(get(running, "/metrics"))
        samples = [sample for family in families for sample in family.samples]
        return [name for query in queries for name in unanswerable(query, samples)]

    queries = [*PANEL_QUERIES, *(rule["expr"] for rule in RULES)]
    wait_until(lambda: not missing(queries), 10, lambda: str(missing(queries)))
    for wrong in ('retainer_x{job=""}', 'sum by (x) (retainer_events_total{job=""})', "retainer_x"):
        assert missing([wrong])
