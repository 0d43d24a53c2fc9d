"""The Helm chart, as `helm lint` and `helm template` read it."""

import re
from operator import attrgetter

import pytest
import yaml

from retainer.serving.concurrency import HIGHEST_LIMIT
from retainer.serving.saved_model import XLA_FLAGS
from retainer.settings.load import load_settings, merged
from tests.deploy.images import DEPLOY, run

PLAIN = '[kafka]\nservers = "one:9092, two:9092"\n'
SECURED = """
[kafka]
servers = "one:9093"
group = "ours"
tls = { ca_file = "ca.pem" }
sasl = { mechanism = "SCRAM-SHA-512" }
[worker]
stop_timeout_s = 45.5
"""
LEAST = {"settings": PLAIN, "images": {"worker": "worker:1", "full": "full:1"}}
MOST = {
    "settings": SECURED,
    "secrets": {"tlsFiles": "certificates"},
    "monitoring": {"enabled": True, "labels": {"release": "theirs"}},
    "networkPolicy": {
        "dashboardFrom": [{"podSelector": {"matchLabels": {"app": "proxy"}}}],
        "egress": [{"ports": [{"port": 9093}, {"port": 6379}]}],
    },
}


@pytest.fixture
def with_values(helm, tmp_path):
    def call(values, *command, status=0):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump(merged(LEAST, values)))
        options = ["--values", tmp_path / "values.yaml", "--namespace", "crm"]
        return run(helm, *command, DEPLOY / "chart", *options, status=status)

    return call


@pytest.fixture
def render(with_values):
    """Objects by kind and component."""

    def objects(values):
        found = filter(None, yaml.safe_load_all(with_values(values, "template", "retainer").stdout))
        return {(it["kind"], it["metadata"]["name"].removeprefix("retainer-")): it for it in found}

    return objects


def pod(objects, component):
    return objects["Deployment", component]["spec"]["template"]["spec"]


@pytest.mark.parametrize("values", [{}, MOST])
def test_lint(with_values, values):
    with_values(values, "lint", "--strict")


@pytest.mark.parametrize("workers", [4, 50])
def test_the_model_server_has_threads_for_every_worker(render, workers):
    objects = render({"worker": {"autoscaling": {"maxReplicas": workers}}})
    flags = dict(it.split("=", 1) for it in pod(objects, "serving")["containers"][0]["command"][1:])
    assert int(flags["--grpc_max_threads"]) > workers * HIGHEST_LIMIT


def test_a_model_server_that_is_starting_can_be_found(render):
    assert render({})["Service", "serving"]["spec"]["publishNotReadyAddresses"]


@pytest.mark.parametrize("component", ["worker", "serving", "dashboard", "commands"])
def test_a_pod_is_confined_and_has_what_it_names(render, component):
    objects = render(MOST)
    spec = pod(objects, component)
    (container,) = spec["containers"]
    assert spec["securityContext"]["runAsNonRoot"]
    assert spec["enableServiceLinks"] is False
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert {m["name"] for m in container["volumeMounts"]} == {v["name"] for v in spec["volumes"]}
    labels = objects["Deployment", component]["spec"]["template"]["metadata"]["labels"]
    assert objects["NetworkPolicy", component]["spec"]["podSelector"]["matchLabels"] == labels


@pytest.mark.parametrize("component", ["worker", "dashboard"])
def test_retainer_accepts_its_settings_and_listens_where_it_is_probed(
    render, component, tmp_path, monkeypatch
):
    objects = render(MOST)
    (container,) = pod(objects, component)["containers"]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "retainer.toml").write_text(
        objects["ConfigMap", "settings"]["data"]["retainer.toml"]
    )
    (tmp_path / "ca.pem").touch()
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", "redis://from-the-secret"))
    settings = load_settings()

    assert settings.kafka.sasl.password.get_secret_value().endswith("from-the-secret")
    assert settings.serving.address == "dns:///retainer-serving.crm.svc:8500"
    assert bool(settings.dashboard.token) == (component == "dashboard")
    (port,) = container["ports"]
    assert port["containerPort"] == (settings.worker.http_port or settings.dashboard.port)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"]["port"] == port["name"]
    assert pod(objects, "worker")["terminationGracePeriodSeconds"] > settings.worker.stop_timeout_s


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_the_model_server_is_headless_and_has_the_flags_of_compose(render, device):
    objects = render({"serving": {"gpu": device == "gpu"}})
    (container,) = pod(objects, "serving")["containers"]
    compose = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]["serving"]
    assert {*compose["entrypoint"], f"--xla_{device}_compilation_enabled=true"} <= {
        *container["command"]
    }
    # Compose and a chart can share no text, so both are held to the built-in server's flags.
    assert compose["environment"]["XLA_FLAGS"] == XLA_FLAGS
    assert {"name": "XLA_FLAGS", "value": XLA_FLAGS} in container["env"]
    assert container["image"].endswith("-gpu") == (device == "gpu")
    assert ("nvidia.com/gpu" in container["resources"]["limits"]) == (device == "gpu")
    assert objects["Service", "serving"]["spec"]["clusterIP"] == "None"
    named = re.findall(r"/etc/serving/(\S+)", " ".join(container["command"]))
    assert sorted(named) == sorted(objects["ConfigMap", "serving"]["data"])


def test_scaling_reaches_kafka_as_the_workers_do(render):
    (plain,) = render({})["ScaledObject", "worker"]["spec"]["triggers"]
    assert plain["metadata"]["bootstrapServers"] == "one:9092,two:9092"
    assert (plain["metadata"]["consumerGroup"], plain["metadata"]["tls"]) == ("retainer", "disable")
    assert "authenticationRef" not in plain

    objects = render(MOST)
    (secured,) = objects["ScaledObject", "worker"]["spec"]["triggers"]
    expected = {"consumerGroup": "ours", "tls": "enable", "sasl": "scram_sha512"}
    assert expected.items() <= secured["metadata"].items()
    secrets = objects["TriggerAuthentication", "worker"]["spec"]["secretTargetRef"]
    assert {it["parameter"]: (it["name"], it["key"]) for it in secrets} == {
        "username": ("retainer", "kafka-username"),
        "password": ("retainer", "kafka-password"),
        "ca": ("certificates", "ca.pem"),
    }
    assert "replicas" not in objects["Deployment", "worker"]["spec"]


CLIENT = '{ token_url = "https://login", client_id = "us", scope = "a b" }'
OAUTH = f"""{PLAIN}tls = {{}}
sasl = {{ mechanism = "OAUTHBEARER", oauth = {CLIENT}, extensions = {{ pool = "1", site = "2" }} }}
"""


@pytest.mark.parametrize(
    ("registry", "setting", "key"),
    [
        ("", "token", "registry-token"),
        ('username = "us"', "password", "registry-password"),
        (f"oauth = {CLIENT}", "oauth.client_secret", "registry-client-secret"),
    ],
)
def test_oauth_and_the_registry_get_their_secrets(
    render, registry, setting, key, tmp_path, monkeypatch
):
    settings = f'{OAUTH}[kafka.registry]\nurl = "https://registry"\n{registry}'
    (container,) = pod(render({"settings": settings}), "worker")["containers"]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "retainer.toml").write_text(settings)
    for variable in container["env"]:
        if "KAFKA" in variable["name"]:
            monkeypatch.setenv(variable["name"], variable["valueFrom"]["secretKeyRef"]["key"])
    kafka = load_settings().kafka
    assert kafka.sasl.oauth.client_secret.get_secret_value() == "kafka-client-secret"
    assert attrgetter(setting)(kafka.registry).get_secret_value() == key


def test_scaling_signs_in_with_oauth(render):
    objects = render({"settings": OAUTH})
    (trigger,) = objects["ScaledObject", "worker"]["spec"]["triggers"]
    assert trigger["metadata"]["sasl"] == "oauthbearer"
    held = {"retainer": {"kafka-client-secret": "secret"}}
    held["retainer-scaler"] = objects["Secret", "scaler"]["stringData"]
    secrets = objects["TriggerAuthentication", "worker"]["spec"]["secretTargetRef"]
    assert {it["parameter"]: held[it["name"]][it["key"]] for it in secrets} == {
        "username": "us",
        "password": "secret",
        "oauthTokenEndpointUri": "https://login",
        "scopes": "a,b",
        "oauthExtensions": "pool=1,site=2",
    }


def test_without_keda_the_workers_are_counted(render):
    objects = render({"worker": {"replicas": 3, "autoscaling": {"enabled": False}}})
    assert objects["Deployment", "worker"]["spec"]["replicas"] == 3
    assert ("ScaledObject", "worker") not in objects


def test_an_empty_list_of_callers_admits_nobody(render):
    objects = render({"networkPolicy": {"metricsFrom": []}})
    policies = {name: it["spec"] for (kind, name), it in objects.items() if kind == "NetworkPolicy"}
    (only,) = [rule for policy in policies.values() for rule in policy["ingress"] or ()]
    assert only["ports"] == [{"port": 8500}]
    assert only["from"][0]["podSelector"]["matchLabels"]["app.kubernetes.io/instance"] == "retainer"


def test_the_rules_watch_the_jobs_of_this_release(render):
    objects = render(MOST)
    monitors = [it["spec"] for (kind, _), it in objects.items() if kind == "PodMonitor"]
    jobs = {it["podMetricsEndpoints"][0]["relabelings"][0]["replacement"] for it in monitors}
    watched = set(re.findall(r'job="(.*?)"', str(objects["PrometheusRule", "alerts"])))
    assert watched == jobs == {"crm/retainer-worker", "crm/retainer-serving"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"settings": ""}, "kafka.servers"),
        ({"settings": "[kafka"}, "not valid TOML"),
        ({"settings": PLAIN + 'sasl = { mechanism = "PLAIN", password = "x" }'}, "to the Secret"),
        ({"settings": PLAIN + '[redis]\nurl = "redis://:x@redis"'}, "to the Secret"),
        ({"settings": PLAIN + '[dashboard]\ntoken = "x"'}, "to the Secret"),
        ({"settings": PLAIN + '[kafka.registry]\npassword = "x"'}, "to the Secret"),
        ({"settings": PLAIN + '[kafka.sasl.oauth]\nclient_secret = "x"'}, "to the Secret"),
        ({"settings": PLAIN + "[serving.tls]"}, "has no TLS"),
        ({"settings": SECURED}, "secrets.tlsFiles"),
        ({"images": {"worker": ""}}, "images.worker"),
    ],
)
def test_bad_values_are_refused_with_the_cause(with_values, values, message):
    assert message in with_values(values, "template", "retainer", status=1).stderr
