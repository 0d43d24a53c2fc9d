"""Kafka as operators run it: creating topics on demand, and with Event Hubs' request limit."""

import asyncio
import os
import threading

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.errors import KafkaTimeoutError
from kafka.structs import OffsetAndMetadata

from retainer.kafka import clients, threaded_client
from retainer.kafka.cluster import Cluster, Extent
from retainer.kafka.one_off_producer import OneOffProducer
from retainer.kafka.producer import Producer
from retainer.local.kafka import LocalKafka
from retainer.local.processes import LOOPBACK, free_port
from retainer.schemas.errors import RetainerError, UnavailableError
from tests.deployment import Deployment, call_event, wait_until
from tests.topics import admin_of, create_topic

PRODUCERS = pytest.mark.parametrize("kind", [Producer, OneOffProducer])


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    overrides = {"auto.create.topics.enable": "true", "socket.request.max.bytes": "1046528"}
    server = LocalKafka(tmp_path_factory.mktemp("kafka"), free_port(), overrides)
    server.wait()
    yield server
    server.kill()


@pytest.fixture
def site(tmp_path, broker, redis):
    with Deployment(tmp_path, broker.address, redis.url, f"{LOOPBACK}:{free_port()}") as site:
        yield site


def topics_of(site):
    with admin_of(site) as admin:
        # The controller works in order, so what was asked of it earlier is there by now.
        admin.create_topics([os.urandom(8).hex()], wait_for_metadata=True)
        return {name for name in admin.list_topics() if name.startswith(site.topic("calls")[:9])}


def problems_of(site):
    return site.with_kafka(Cluster.topic_problems)


def test_commands_name_a_missing_topic_and_do_not_create_it(site):
    for command, topic in (
        (["status"], "calls"),
        (["tail", "scores"], "scores"),
        (["erase", "7"], "erasures"),
        (["replay"], "dead-letters"),
        (["models", "compare"], "scores"),
    ):
        done = site.run(*command, status=1)
        shown = " ".join((done.stdout + done.stderr).split())
        assert "has no topic" in shown
        assert site.topic(topic) in shown
    assert not site.with_kafka(lambda cluster: cluster.has_topic(site.topic("scores")))
    assert problems_of(site) == []
    assert topics_of(site) == set()


@PRODUCERS
async def test_a_producer_does_not_create_a_topic(site, kind, monkeypatch):
    monkeypatch.setattr(clients, "REQUEST_TIMEOUT_S", 3)  # for how long aiokafka looks for it
    async with kind(site.settings.kafka) as producer:
        with pytest.raises(UnavailableError, match=f"has no topic {site.topic('erasures')}"):
            await producer.deliver(site.topic("erasures"), [(b"7", b"{}")])
    assert topics_of(site) == set()


def test_a_running_worker_does_not_bring_back_a_deleted_topic(site, model_server):
    site.configure(serving={"address": model_server})
    worker = site.start_worker()
    site.produce("calls", [call_event("a")])
    site.drain()
    before = topics_of(site)
    with admin_of(site) as admin:
        admin.delete_topics([site.topic("erasures")])
    worker.wait_for_line(f"Topic {site.topic('erasures')} not found")  # its consumer has asked
    assert before - topics_of(site) == {site.topic("erasures")}


@pytest.mark.parametrize(
    ("name", "policy", "accepted"),
    [
        ("scores", None, False),
        ("scores", "compact,delete", True),
        ("erasures", "delete", False),
        ("erasures", "compact,delete", False),
        ("opt-outs", "delete,compact", False),
        ("opt-outs", "compact", True),
    ],
)
def test_existing_topics_must_be_compacted(site, name, policy, accepted):
    create_topic(site, name, configs=policy and {"cleanup.policy": policy})
    if not accepted:
        fix = f"--topic {site.topic(name)} --add-config cleanup.policy=compact"
        with pytest.raises(RetainerError, match=fix):
            site.with_kafka(Cluster.ensure_topics)
        assert [fix in problem for problem in problems_of(site)] == [True]
    else:
        site.with_kafka(Cluster.ensure_topics)
        assert problems_of(site) == []
    assert site.with_kafka(lambda cluster: cluster.has_topic(site.topic(name)))


def test_a_refused_topic_comes_with_the_brokers_reason(site):
    create_topic(site, "scores", configs={"cleanup.policy": "compact"})
    twin = site.topic("scores").replace(".", "_")  # Kafka's metrics could not tell them apart
    site.configure(kafka={"topics": {"alerts": twin}})
    with pytest.raises(RetainerError, match=f"{twin}: .*collides"):
        site.with_kafka(Cluster.ensure_topics)


@PRODUCERS
def test_no_request_is_above_the_brokers_limit(site, kind):
    site.configure(kafka={"partitions": 8})
    topics = [site.topic("calls"), site.topic("data")]
    messages = [(b"%d" % (n % 50), b"%06d" % n * 200) for n in range(2500)]

    async def send(cluster):
        await cluster.ensure_topics()
        async with kind(site.settings.kafka) as producer:
            await asyncio.gather(*(producer.deliver(topic, messages) for topic in topics))

    site.with_kafka(send)
    for topic in topics:
        found = [(record.key, record.value) for record in site.records(topic)]
        assert sorted(found, key=lambda message: message[0]) == sorted(messages)  # in key order


def test_both_producers_put_a_key_in_the_same_partition(site):
    topic, at_ms = site.topic("scores"), 1_700_000_000_000

    async def send(cluster):
        await cluster.ensure_topics()
        for kind, value in ((Producer, b"score"), (OneOffProducer, None)):
            async with kind(site.settings.kafka) as producer:
                await producer.deliver(topic, [(b"%d" % n, value) for n in range(30)], at_ms)

    site.with_kafka(send)
    records = site.records(topic)
    assert len({(r.key, r.partition, r.timestamp) for r in records}) == 30
    assert sum(record.value is None for record in records) == 30


def test_an_open_transaction_holds_back_the_end_but_not_the_high_watermark(site, broker):
    create_topic(site, "calls")
    partition = (site.topic("calls"), 0)

    def extent():
        return site.with_kafka(lambda cluster: cluster.extents([partition]))[partition]

    site.produce("calls", [b"before"])
    producer = KafkaProducer(bootstrap_servers=broker.address, transactional_id=partition[0])
    try:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(partition[0], b"open").get(60)
        site.produce("calls", [b"behind"])
        assert extent() == Extent(first=0, end=1, high_watermark=3)
        producer.commit_transaction()
    finally:
        producer.close()
    wait_until(lambda: extent() == Extent(first=0, end=4, high_watermark=4))


def test_another_deployments_commits_in_the_group_do_not_count(site):
    site.with_kafka(Cluster.ensure_topics)
    assert not site.with_kafka(Cluster.group_has_committed)
    for name, counts in (("alerts", False), ("calls", True)):
        with admin_of(site) as admin:
            offsets = {TopicPartition(site.topic(name), 0): OffsetAndMetadata(0, "", -1)}
            admin.alter_group_offsets(site.settings.kafka.group, offsets)
        assert site.with_kafka(Cluster.group_has_committed) is counts


async def test_a_client_that_fails_to_connect_leaves_no_thread(site, monkeypatch):
    monkeypatch.setattr(threaded_client, "REQUEST_TIMEOUT_S", 0)
    before = set(threading.enumerate())
    client = threaded_client.ThreadedClient(
        site.settings.kafka, KafkaAdminClient, KafkaAdminClient.close
    )
    with pytest.raises(KafkaTimeoutError):
        await client.call(KafkaAdminClient.list_topics)
    client.close()
    wait_until(lambda: set(threading.enumerate()) <= before)
