"""What Retainer uses of its dependencies beyond their documented interfaces.

An override of a method that has gone would be ignored silently. docs/architecture.md lists these.
"""

import asyncio
import inspect

import aiokafka
import faust
import pytest
from aiokafka import conn
from aiokafka.consumer.subscription_state import Assignment, TopicPartitionState
from aiokafka.protocol.metadata import MetadataRequest
from faust.transport.drivers import aiokafka as driver
from kafka import KafkaAdminClient, KafkaProducer
from redis.asyncio.connection import AbstractConnection

from retainer.kafka import token_providers
from retainer.store import sentinel, sockets
from retainer.stream import faust_app

OVERRIDDEN = {
    faust_app._App: ["_create_directories", "_new_transport"],
    faust_app._Boot: ["server"],
    faust_app._NoTables: ["wait_until_tables_registered", "wait_until_recovery_completed"],
    faust_app._Thread: ["_create_consumer", "on_start", "verify_event_path"],
    faust_app._Consumer: ["_new_consumer_thread", "subscribe", "getmany"],
    token_providers._Authenticator: ["step"],
    sockets._Socket: ["connect", "pack_command", "send_packed_command", "read_response"],
    sentinel._Sentinels: ["discover_master"],
}


@pytest.mark.parametrize("ours", OVERRIDDEN, ids=lambda ours: ours.__name__)
def test_what_we_override_is_still_there(ours):
    assert [name for name in OVERRIDDEN[ours] if not hasattr(ours.__base__, name)] == []


def test_fausts_attributes():
    assert hasattr(faust.App, "_fetcher")
    thread = inspect.getsource(driver.AIOKafkaConsumerThread)
    assert "self._rebalance_listener" in thread
    assert "self._consumer = self._create_consumer(" in thread


def test_aiokafkas_attributes():
    async def look():
        consumer, producer = aiokafka.AIOKafkaConsumer(), aiokafka.AIOKafkaProducer()
        try:
            assert isinstance(consumer._client, aiokafka.AIOKafkaClient)
            assert consumer._subscription.reassignment_in_progress
            assert consumer._subscription.subscription is None
            assert producer._sender.sender_task is None
        finally:
            await consumer.stop()
            await producer.stop()

    asyncio.run(look())
    assert hasattr(Assignment, "tps")
    assert hasattr(Assignment, "state_value")
    assert hasattr(TopicPartitionState, "position")
    assert callable(conn.create_conn)
    assert callable(conn.collect_hosts)


def test_aiokafka_builds_its_metadata_requests_where_we_patch_them():
    assert "MetadataRequest(" in inspect.getsource(aiokafka.AIOKafkaClient)
    assert "allow_auto_topic_creation" in inspect.signature(MetadataRequest).parameters


def test_aiokafka_builds_its_oauth_authenticator_where_we_patch_it():
    assert "OAuthAuthenticator(" in inspect.getsource(conn.AIOKafkaConnection)


@pytest.mark.parametrize("client", [KafkaAdminClient, KafkaProducer])
def test_kafka_python_takes_a_network_client(client):
    assert "kafka_client" in client.DEFAULT_CONFIG


def test_redis_py_packs_each_command_through_its_connection():
    assert "self.pack_command(" in inspect.getsource(AbstractConnection.send_command)
