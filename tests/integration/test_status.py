"""Whatever loses or holds up input is a named problem, with a metric for Prometheus."""

import asyncio
import itertools
import json
import signal

import pytest
from aiokafka import AIOKafkaProducer

from retainer.local.processes import LOOPBACK, free_port
from retainer.schemas.days import to_date
from retainer.store.workers import read_reports
from tests.dashboard.site import Site
from tests.deployment import YESTERDAY, Deployment, call_event, wait_until


@pytest.fixture
def impatient(deployment):
    deployment.configure(worker={"overdue_after_s": 2})
    return deployment


def test_events_behind_an_open_transaction_and_the_day_that_they_keep_open(impatient):
    deployment, topic = impatient, impatient.topic("calls")
    deployment.produce("calls", [call_event("first", YESTERDAY - 1)])
    site = Site(deployment).start()
    deployment.start_worker()
    deployment.drain(closed_through=YESTERDAY - 1)

    def while_it_is_open():
        deployment.produce("calls", [call_event(str(n)) for n in range(50)])
        assert f"open transaction holds back {topic} partition 0" in deployment.wait_for_problem(
            "events are waiting"
        )
        assert f"day {to_date(YESTERDAY)}" in deployment.wait_for_problem("has not closed")
        metrics, lag = deployment.metrics(), deployment.status().lag
        assert metrics[f'retainer_lag_events{{partition="0",topic="{topic}"}}'] == lag > 1
        assert metrics["retainer_event_wait_seconds"] > 1
        assert metrics['retainer_day_close_wait_seconds{feed="calls"}'] > 1
        site.wait_until(lambda: "has not closed" in site.request("/").text)
        assert "open transaction" in site.request("/").text

    async def hold_a_transaction():
        servers = deployment.settings.kafka.servers
        async with AIOKafkaProducer(bootstrap_servers=servers, transactional_id=topic) as producer:
            await producer.begin_transaction()
            await producer.send_and_wait(
                topic, json.dumps(call_event("held")).encode(), partition=0
            )
            await asyncio.to_thread(while_it_is_open)
            await producer.abort_transaction()

    asyncio.run(hold_a_transaction())
    deployment.drain(closed_through=YESTERDAY)
    wait_until(lambda: deployment.status().healthy, explain=deployment.status)


def test_events_that_another_deployment_takes_from_the_group(impatient):
    deployment, servers = impatient, impatient.values
    deployment.start_worker()
    deployment.drain()
    addresses = servers["kafka"]["servers"], servers["redis"]["url"], servers["serving"]["address"]
    with Deployment(deployment.folder / "staging", *addresses) as staging:
        staging.configure(kafka=servers["kafka"])
        header = "subscriber_id,date,out_calls"
        staging.run("backfill", staging.write("calls.csv", header, f"a,{to_date(YESTERDAY)},1"))
        staging.start_worker()
        wait_until(
            lambda: [w.partitions for w in deployment.status().workers] == [staging.partitions // 2]
        )
        for feed in ("calls", "data"):
            deployment.produce(feed, [call_event(str(n), sessions=1) for n in range(50)])
        problem = deployment.wait_for_problem("events are waiting")
    assert f"share the consumer group {servers['kafka']['group']!r}" in problem


@pytest.mark.slow
def test_a_worker_that_waits_for_a_hung_model_server_says_so(deployment, models):
    port = free_port()
    deployment.configure(
        serving={"address": f"{LOOPBACK}:{port}", "models": str(models), "timeout_s": 3}
    )
    server = deployment.start("serve", "--port", port)
    server.wait_for_line('"event": "serving"')
    deployment.start_worker()
    deployment.drain()
    server.process.send_signal(signal.SIGSTOP)
    deployment.produce("calls", [call_event("a")])
    assert "The model server" in deployment.wait_for_problem("waits for")
    assert deployment.metrics()["retainer_waits_total"] > 0
    # Its reports go on while a call hangs, so that no time-out makes it look gone.
    reports = [deployment.with_redis(read_reports)[0].reported_at_s]
    while len(reports) < 4:
        [report] = deployment.with_redis(read_reports)
        reports += [report.reported_at_s] * (report.reported_at_s != reports[-1])
    assert min(later - earlier for earlier, later in itertools.pairwise(reports)) < 3
    server.process.send_signal(signal.SIGCONT)
    deployment.drain()
    wait_until(lambda: deployment.status().healthy, explain=deployment.status)


def test_a_large_share_of_refused_messages_on_any_one_topic(deployment):
    deployment.produce("calls", [b"a stray", *(call_event(str(n)) for n in range(2000))])
    deployment.start_worker()
    assert deployment.drain(closed_through=YESTERDAY).problems == []

    deployment.produce("handsets", [b"oops"] * 3)
    deployment.produce("subscribers", [{"subscriber_id": "a", "tariff": "gold"}] * 12)
    deployment.produce("subscribers", [{"subscriber_id": "a", "plan": "gold"}] * 100)
    unknown, refused = deployment.drain().problems
    assert unknown.startswith("12 of 112 recent subscribers messages have no known field")
    assert refused.startswith("3 of 3 recent handsets messages became dead letters")
    labels = f'reason="no_known_field",topic="{deployment.topic("subscribers")}"'
    assert deployment.metrics()[f"retainer_dead_letters_total{{{labels}}}"] == 12


@pytest.mark.parametrize("command", ["send", "backfill"])
def test_loading_fails_when_over_a_hundredth_is_rejected_and_keeps_the_rest(deployment, command):
    rows = [f"{n},{to_date(YESTERDAY)},1" for n in range(99)]
    header, bad = "subscriber_id,date,out_calls", "x,soon,1"
    failed = deployment.run(
        command, deployment.write("calls.csv", header, *rows, bad, bad), status=1
    )
    assert "2 of 101 rows of calls were rejected" in failed.stderr
    assert len(deployment.messages("calls") or deployment.stored_ids()) == 99
    deployment.run(command, deployment.write("calls.csv", header, *rows, bad))
