"""More workers, Redis Cluster and several model servers."""

import json

import psutil
import pytest

from retainer.local.processes import LOOPBACK
from retainer.schemas.contract import MODELS, RESUME
from retainer.serving.loaded import LoadedModels
from retainer.serving.repository import ModelRepository
from retainer.serving.server import Services, start_server
from tests.deployment import YESTERDAY, Deployment, call_event, wait_until
from tests.redis_servers import redis_cluster


@pytest.fixture
def cluster(tmp_path):
    with redis_cluster(tmp_path, append_only=True) as nodes:
        yield nodes


class Counting(Services):
    signatures = frozenset()

    def Predict(self, request, context):
        self.signatures |= {(request.model_spec.name, request.model_spec.signature_name)}
        return super().Predict(request, context)


@pytest.fixture(scope="module")
def loaded(models):
    loaded = LoadedModels(ModelRepository(models))
    loaded.sync()
    return loaded


def test_a_cluster_with_two_workers_and_two_model_servers(
    deployment, cluster, loaded, history, kafka
):
    deployment.run("backfill", history)
    live = [call_event(name, YESTERDAY + 1) for name in deployment.stored_ids()]
    deployment.produce("calls", live)
    deployment.start_worker()
    deployment.drain()
    expected = deployment.last_scores()

    services = [Counting(loaded), Counting(loaded)]
    servers, ports = zip(*(start_server(s, f"{LOOPBACK}:0") for s in services), strict=True)
    serving = ",".join(f"{LOOPBACK}:{port}" for port in ports)
    with Deployment(deployment.folder / "big", kafka.address, cluster[0].url, serving) as big:
        assert "redis.cluster = true" in big.run("backfill", history, status=1).stderr
        big.configure(redis={"cluster": True})
        big.run("backfill", history)
        big.start("worker"), big.start("worker")
        wait_until(
            lambda: [w.partitions for w in big.status().workers] == [big.partitions // 2] * 2
        )
        big.produce("calls", live[::2])
        big.drain()
        assert all({(m, RESUME) for m in MODELS} <= service.signatures for service in services)

        # One model server goes for good, and one node for a moment.
        servers[0].stop(0)
        cluster[1].kill()
        big.produce("calls", live[1::2])
        cluster[1].start(), cluster[1].wait()
        big.drain()
        found = big.last_scores()
        assert "Handset" in big.run("profile", live[0]["subscriber_id"]).stdout
    servers[1].stop(0)

    assert all(node.client.dbsize() > len(live) / 6 for node in cluster)
    assert found.keys() == expected.keys()
    for name, score in expected.items():
        for model in MODELS:
            assert found[name][model]["probability"] == pytest.approx(
                score[model]["probability"], abs=1e-5
            )


def test_memory_stays_flat_when_the_input_outruns_the_scorer(deployment, loaded):
    server, port = start_server(Services(loaded), f"{LOOPBACK}:0")
    deployment.configure(serving={"address": f"{LOOPBACK}:{port}"})
    deployment.produce("calls", [call_event("first")])
    worker = psutil.Process(deployment.start_worker().process.pid)
    deployment.drain()
    before = worker.memory_info().rss

    server.stop(0).wait()
    padded = json.dumps(call_event("flood", note="x" * 1000)).encode()
    for _ in range(3):
        deployment.produce("calls", [padded] * 50_000)
    wait_until(lambda: any(report.waiting_for for report in deployment.status().workers))
    assert worker.memory_info().rss - before < 50e6  # of the 150 MB that are waiting
    assert deployment.status().lag == 150_000
