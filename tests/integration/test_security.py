"""An operator's own servers: encrypted, authenticated, and with no right to create topics."""

from contextlib import closing

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    KafkaAdminClient,
    ResourcePattern,
    ResourceType,
)

from retainer.kafka.cluster import Cluster
from retainer.kafka.one_off_producer import OneOffProducer
from retainer.local.kafka import LocalKafka
from retainer.local.processes import LOOPBACK, free_port
from retainer.local.redis import LocalRedis
from retainer.schemas.errors import RetainerError
from retainer.serving.client import ServingClient, ServingError
from retainer.serving.loaded import LoadedModels
from retainer.serving.repository import ModelRepository
from retainer.serving.server import Services, start_server
from retainer.settings.servers import ServingSettings
from retainer.settings.tls import Tls
from tests.deployment import Deployment, call_event, wait_until
from tests.registry import TokenEndpoint
from tests.topics import create_topic

SECRET = "correct-horse-battery"
# What docs/operations.md tells an operator to grant.
REDIS_RULES = "+@read +@write +@scripting +@connection +info +cluster|slots -flushall -flushdb"
_LOGIN = "org.apache.kafka.common.security"
_SCRAM = f"{_LOGIN}.scram.ScramLoginModule required;"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    issued = authority.issue_cert(LOOPBACK, "serving.test", common_name="retainer")
    blobs = {
        "ca_file": authority.cert_pem,
        "cert_file": issued.cert_chain_pems[0],
        "key_file": issued.private_key_pem,
        "stranger": trustme.CA().cert_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(  # the only form that Java reads
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "keystore").write_bytes(pkcs8 + issued.cert_chain_pems[0].bytes())
    return {name: str(folder / name) for name in (*blobs, "keystore")}


@pytest.fixture(scope="module")
def mutual(files):
    return {name: files[name] for name in ("ca_file", "cert_file", "key_file")}


@pytest.fixture(scope="module")
def secure_kafka(tmp_path_factory, files):
    ports = {"TLS": free_port(), "MUTUAL": free_port(), "SASL": free_port()}
    listeners = "{default}" + "".join(
        f",{name}://{LOOPBACK}:{port}" for name, port in ports.items()
    )
    overrides = {
        "listeners": listeners,
        "advertised.listeners": listeners,
        "listener.security.protocol.map": "{default},TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files["keystore"],
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files["ca_file"],
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.plain.sasl.jaas.config": (
            f'{_LOGIN}.plain.PlainLoginModule required user_retainer="{SECRET}";'
        ),
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": _SCRAM,
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": _SCRAM,
        "listener.name.sasl.oauthbearer.sasl.jaas.config": (
            f"{_LOGIN}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        ),
        # It then ends a connection when its token expires.
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": "3600000",
        # The user `retainer` may do what it is granted, and nothing else.
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "ssl.principal.mapping.rules": "RULE:^.*$/retainer/",
        "super.users": "User:ANONYMOUS",
    }
    users = [f"--add-scram=SCRAM-SHA-{n}=[name=retainer,password={SECRET}]" for n in (256, 512)]
    server = LocalKafka(tmp_path_factory.mktemp("kafka"), free_port(), overrides, users)
    server.listeners = {name: f"{LOOPBACK}:{port}" for name, port in ports.items()}
    server.wait()
    grant(server.address, "TOPIC", "READ", "WRITE")
    grant(server.address, "GROUP", "READ")
    yield server
    server.kill()


def grant(address, resource, *operations):
    pattern = ResourcePattern(ResourceType[resource], "*")
    acls = [
        ACL("User:retainer", "*", ACLOperation[o], ACLPermissionType.ALLOW, pattern)
        for o in operations
    ]
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        assert not admin.create_acls(acls)["failed"]


@pytest.fixture(scope="module")
def secure_redis(tmp_path_factory, files):
    port = free_port()
    options = ["--port", 0, "--tls-port", port, "--tls-ca-cert-file", files["ca_file"]]
    options += ["--tls-cert-file", files["cert_file"], "--tls-key-file", files["key_file"]]
    options += ["--user", "default", "off", "--user", "retainer", "on", f">{SECRET}", "~*"]
    server = LocalRedis(tmp_path_factory.mktemp("redis"), port, options + REDIS_RULES.split())
    server.wait()
    yield f"rediss://retainer:{SECRET}@{LOOPBACK}:{port}"
    server.kill()


@pytest.fixture(scope="module")
def secure_serving(models, mutual):
    loaded = LoadedModels(ModelRepository(models))
    loaded.sync()
    server, port = start_server(Services(loaded), f"{LOOPBACK}:0", Tls(**mutual))
    yield f"{LOOPBACK}:{port}"
    server.stop(0).wait()


@pytest.fixture
def secure(tmp_path, secure_kafka, secure_redis, secure_serving, mutual):
    with Deployment(tmp_path, secure_kafka.address, secure_redis, secure_serving) as deployment:
        deployment.configure(redis={"tls": mutual}, serving={"tls": mutual})
        yield deployment


def kafka_settings(server, listener, files, mechanism=None, password=SECRET):
    names = ("ca_file", "cert_file", "key_file") if listener == "MUTUAL" else ("ca_file",)
    settings = {"servers": server.listeners[listener], "tls": {name: files[name] for name in names}}
    if mechanism:
        settings["sasl"] = {"mechanism": mechanism, "username": "retainer", "password": password}
    return settings


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("TLS", None),
        ("MUTUAL", None),
        ("SASL", "PLAIN"),
        ("SASL", "SCRAM-SHA-256"),
        ("SASL", "SCRAM-SHA-512"),
    ],
)
def test_events_become_scores_and_no_secret_shows(secure, secure_kafka, files, listener, mechanism):
    secure.produce("calls", [call_event("a")])  # as the administrator, who creates the topics
    secure.configure(kafka=kafka_settings(secure_kafka, listener, files, mechanism))
    worker = secure.start_worker()
    status = secure.drain()
    assert secure.last_scores().keys() == {"a"}
    assert SECRET not in worker.output() + str(status)


def with_oauth(server, files, endpoint, **others):
    sasl = {"mechanism": "OAUTHBEARER", "oauth": endpoint.settings(scope="kafka") | others}
    return kafka_settings(server, "SASL", files) | {"sasl": sasl | {"extensions": {"pool": "7"}}}


@pytest.mark.slow
def test_a_worker_outlives_its_tokens_and_an_outage_of_their_endpoint(secure, secure_kafka, files):
    secure.produce("calls", [call_event("a")])
    plain = secure.values
    with TokenEndpoint(SECRET, lifetime_s=6) as endpoint:
        secure.configure(kafka=with_oauth(secure_kafka, files, endpoint))
        worker = secure.start_worker()
        secure.values = plain  # so that every token is the worker's
        secure.configure()
        wait_until(lambda: len(endpoint.tokens) > 2)
        secure.produce("calls", [call_event("b")])
        secure.drain()
        endpoint.stop()
        wait_until(lambda: "token endpoint" in worker.output(), explain=worker.output)
        secure.produce("calls", [call_event("c")])
        endpoint.start()
        secure.drain()
    assert secure.last_scores().keys() == {"a", "b", "c"}
    assert not [secret for secret in (SECRET, *endpoint.tokens) if secret in worker.output()]


def test_both_kafka_libraries_sign_in_with_one_token(secure, secure_kafka, files):
    secure.produce("calls", [call_event("a")])
    with TokenEndpoint(SECRET) as endpoint:
        secure.configure(kafka=with_oauth(secure_kafka, files, endpoint))
        secure.produce("calls", [call_event("b")])  # kafka-python checks topics, aiokafka writes
        assert len(secure.messages("calls")) == 2
    assert len(endpoint.tokens) == 1


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"client_secret": f"not-{SECRET}"}, "refuses this client: invalid_client"),
        ({"scope": "other"}, "refuses this user.*insufficient_scope"),
    ],
)
def test_a_refused_client_or_token_is_named(secure, secure_kafka, files, wrong, named):
    with TokenEndpoint(SECRET) as endpoint:
        secure.configure(kafka=with_oauth(secure_kafka, files, endpoint, **wrong))
        with pytest.raises(RetainerError, match=named) as refusal:
            secure.with_kafka(Cluster.ensure_topics)
    assert not [secret for secret in (SECRET, *endpoint.tokens) if secret in str(refusal.value)]


async def test_a_replica_is_checked_against_the_name_that_stands_for_it(secure_serving, mutual):
    settings = ServingSettings(address=secure_serving, tls=mutual)
    async with ServingClient(settings, authority="serving.test:8500") as client:
        assert await client.describe("churn")
    async with ServingClient(settings, authority="other.test:8500") as client:
        with pytest.raises(ServingError, match="UNAVAILABLE"):
            await client.describe("churn")


def test_a_wrong_password_is_named_and_not_shown(secure, secure_kafka, secure_redis, files):
    secure.configure(
        kafka=kafka_settings(secure_kafka, "SASL", files, "SCRAM-SHA-512", f"not-{SECRET}"),
        redis={"url": secure_redis.replace(SECRET, f"not-{SECRET}")},
    )
    shown = secure.run("status", "--json", status=1).stdout
    assert shown.count("refuses this user") == 2
    assert SECRET not in shown


def test_a_server_with_a_strangers_certificate_is_not_trusted(secure, secure_kafka, files):
    distrusting = {"tls": {"ca_file": files["stranger"]}}
    secure.configure(kafka=kafka_settings(secure_kafka, "TLS", files) | distrusting)
    secure.configure(redis=distrusting, serving=distrusting)
    problems = secure.status().problems
    assert len(problems) == 3
    assert all("certificate" in problem.lower() for problem in problems)


@pytest.mark.parametrize("forbidden_by", ["settings", "broker"])
def test_topics_that_it_may_not_create_are_named(secure, secure_kafka, files, forbidden_by):
    restricted = kafka_settings(secure_kafka, "SASL", files, "PLAIN")
    secure.configure(kafka=restricted if forbidden_by == "broker" else {"create_topics": False})
    shown = secure.run("worker", status=1).stderr
    assert secure.topic("dead-letters") in shown
    assert ("Authorization failed" if forbidden_by == "broker" else "create_topics") in shown


def test_a_user_who_may_not_describe_configs_keeps_working(secure, secure_kafka, files):
    secure.with_kafka(Cluster.ensure_topics)
    secure.configure(kafka={"topics": {"erasures": secure.topic("scores") + "-expiring"}})
    create_topic(secure, "erasures")
    assert secure.with_kafka(Cluster.topic_problems)

    async def erase(cluster):
        await cluster.ensure_topics()
        async with OneOffProducer(secure.settings.kafka) as producer:
            await producer.deliver(secure.topic("erasures"), [(b"7", b"{}")])

    secure.configure(kafka=kafka_settings(secure_kafka, "SASL", files, "SCRAM-SHA-512"))
    secure.with_kafka(erase)
    assert [record.key for record in secure.records(secure.topic("erasures"))] == [b"7"]
