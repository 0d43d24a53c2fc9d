"""Alerts and scores as Avro, on topics that also hold JSON."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from retainer.cli.models import _shadowed_scores
from retainer.dashboard.recorder import Recorder
from retainer.insights.database import open_database
from retainer.insights.scoreboard import Scoreboard
from retainer.jobs.tail import tail
from retainer.kafka.formats.output_writer import OutputWriter
from retainer.schemas.errors import UnavailableError
from retainer.settings.servers import KafkaSettings
from retainer.stream import recovery
from tests.deployment import ALERT_EVERYONE, YESTERDAY, Deployment, call_event, wait_until
from tests.formats.test_outputs import ALERT, ONE, SCORE
from tests.registry import Registry

BOTH = ["as-avro", "as-json"]


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture
def mixed(tmp_path, kafka, registry):
    """An alert and a score in each format. Only Kafka is running."""
    deployment = Deployment(tmp_path, kafka.address, "redis://unused", "unused:1")
    deployment.configure(kafka={"registry": {"url": registry.url}})
    for name, message in (("alerts", ALERT), ("scores", replace(SCORE, shadow={"churn": ONE}))):
        values = []
        for form in ("json", "avro"):
            writer = OutputWriter(KafkaSettings(registry={"url": registry.url}, output_format=form))
            encode = asyncio.run(writer.encoder(name, type(message)))
            own = {"alert_id": form} if name == "alerts" else {}
            values.append(encode(replace(message, subscriber_id=f"as-{form}", **own)))
        deployment.produce(name, values)
    return deployment


def tailed(deployment, name):
    async def read(cluster):
        parts = tail(cluster, deployment.settings, name, from_start=True, until_end=True)
        return sorted([json.loads(line)["subscriber_id"] async for part in parts for line in part])

    return deployment.with_kafka(read)


def test_tail_and_the_comparison_of_models_read_both(mixed):
    assert tailed(mixed, "alerts") == tailed(mixed, "scores") == BOTH
    compared = asyncio.run(_shadowed_scores(mixed.settings, hours=1))
    assert sorted(score.subscriber_id for score in compared) == BOTH


def test_the_dashboard_waits_for_the_registry_and_reads_both(mixed, registry):
    board = Scoreboard.load(mixed.folder / "none")
    with open_database(mixed.folder / "store") as database:
        recorder = Recorder(database, mixed.settings, board)
        registry.stop()
        with pytest.raises(UnavailableError, match="schema registry"):
            mixed.with_kafka(recorder.catch_up)
        registry.start()
        mixed.with_kafka(recorder.catch_up)
        assert (
            sorted(name for (name,) in database.execute("SELECT subscriber_id FROM alerts")) == BOTH
        )
    assert len(board) == 2


def test_recovery_waits_for_the_registry_and_reads_both(mixed, registry, monkeypatch):
    remembered = set()

    async def remember(_redis, _settings, alerts):
        remembered.update(alert.subscriber_id for alert in alerts)

    def recall(cluster):
        return recovery.remember_sent_alerts(None, cluster, mixed.settings, 0)

    monkeypatch.setattr(recovery, "remember_alerts", remember)
    registry.stop()
    with pytest.raises(UnavailableError, match="schema registry"):
        mixed.with_kafka(recall)
    registry.start()
    mixed.with_kafka(recall)
    assert sorted(remembered) == BOTH


@pytest.mark.slow
def test_a_worker_holds_its_alerts_while_the_registry_is_away(deployment, registry):
    kafka = {"registry": {"url": registry.url}, "output_format": "avro"}
    deployment.configure(kafka=kafka, **ALERT_EVERYONE)
    registry.stop()
    deployment.produce("calls", [call_event("a"), call_event("b")])
    worker = deployment.start_worker()
    wait_until(lambda: "schema registry" in worker.output(), explain=worker.output)
    registry.start()
    deployment.drain(closed_through=YESTERDAY)

    assert set(tailed(deployment, "alerts")) == set(tailed(deployment, "scores")) == {"a", "b"}
    for name in ("alerts", "scores"):
        assert {record.value[0] for record in deployment.records(deployment.topic(name))} == {0}
    assert not deployment.messages("dead-letters")

    registry.stop()
    deployment.run("erase", "a")
    keys = [r.key for r in deployment.records(deployment.topic("scores")) if r.value is None]
    assert set(keys) == {b"a"}
