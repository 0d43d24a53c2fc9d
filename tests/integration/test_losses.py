"""What cannot be waited out stops the worker, loudly; and what is erased stays erased."""

import asyncio
import json
import signal
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest
import redis as redis_py
from aiokafka import AIOKafkaConsumer

from retainer.kafka.decoder import Decoder
from retainer.local.processes import LOOPBACK, free_port
from retainer.local.redis import LocalRedis
from retainer.schemas.days import clock_ms, to_date
from retainer.scoring.scorer import Scorer
from retainer.store.migration import migrate
from retainer.store.state import RestartedError, mark, mark_recovered, read_state, start_offsets
from retainer.stream.batch import PART_SUBSCRIBERS, BatchRunner, Work
from retainer.stream.metrics import Metrics
from tests.builders import record
from tests.deployment import YESTERDAY, call_event, wait_until
from tests.topics import delete_records


@pytest.fixture
def own_redis(deployment):
    """Without the append-only file, so that a restart goes back to the last SAVE."""
    server = LocalRedis(deployment.folder / "redis", free_port(), ["--appendonly", "no"])
    server.wait()
    deployment.configure(redis={"url": server.url})
    with redis_py.Redis(LOOPBACK, server.port) as server.client:
        yield server
    server.kill()


def history_of(deployment, *names):
    folder = deployment.folder / "history"
    folder.mkdir(exist_ok=True)
    rows = "".join(f"{name},{to_date(YESTERDAY - 1)},2\n" for name in names)
    (folder / "calls.csv").write_text("subscriber_id,date,out_calls\n" + rows)
    return folder


def assert_gives_up(worker, words):
    assert worker.process.wait(60) == (3 if words in ("retainer backfill", "retention") else 1)
    assert words in worker.output()
    assert "Traceback" not in worker.output()


def test_an_emptied_redis_stops_the_worker_until_a_backfill(deployment, own_redis):
    deployment.produce("calls", [call_event("a")])
    worker = deployment.start_worker()
    deployment.drain()
    wait_until(lambda: deployment.with_kafka(lambda cluster: cluster.group_has_committed()))
    scored = len(deployment.messages("scores"))

    own_redis.client.flushall()
    deployment.produce("calls", [call_event("a", out_calls=9)])
    assert_gives_up(worker, "retainer backfill")
    assert_gives_up(deployment.start("worker"), "retainer backfill")
    assert "retainer backfill" in deployment.run("status", status=1).stdout
    assert len(deployment.messages("scores")) == scored

    deployment.run("backfill", history_of(deployment, "a"))
    deployment.start_worker()
    deployment.drain()
    shown = json.loads(deployment.run("profile", "a", "--json").stdout)
    assert shown["usage"]["calls"]["totals"]["out_calls"][-2:] == [2, 9]


def test_offsets_lost_to_retention_stop_the_worker_until_a_backfill(deployment):
    worker = deployment.start_worker()
    deployment.drain()
    wait_until(lambda: any(report.partitions for report in deployment.status().workers))
    worker.stop()
    deployment.produce("calls", [call_event(str(n)) for n in range(20)])
    delete_records(deployment, "calls", [0])
    assert_gives_up(deployment.start("worker"), "retention")

    assert (
        "1 partitions"
        in deployment.run("backfill", history_of(deployment, "a"), "--skip-lost").stdout
    )
    deployment.produce("calls", [call_event("later")])
    deployment.start_worker()
    deployment.drain()
    assert {"a", "later"} <= deployment.last_scores().keys()


def test_a_redis_that_may_evict_is_refused(deployment, own_redis):
    own_redis.client.config_set("maxmemory-policy", "allkeys-lru")
    assert_gives_up(deployment.start("worker"), "noeviction")
    assert "noeviction" in deployment.run("backfill", history_of(deployment, "a"), status=1).stderr


def test_a_store_in_a_newer_format_is_left_alone(deployment, own_redis):
    prefix, newer = f"{deployment.settings.redis.key_prefix}:{{0}}", b"\x63\x00" + bytes(50)
    own_redis.client.set(f"{prefix}:p:a", newer)
    own_redis.client.hset(f"{prefix}:state", "format", 99)
    deployment.produce("calls", [call_event("a")])
    assert_gives_up(deployment.start("worker"), "Upgrade Retainer")
    for command in (("profile", "a"), ("erase", "a"), ("export", "a.csv"), ("repair",)):
        assert "Upgrade Retainer" in deployment.run(*command, status=1).stderr
    assert own_redis.client.get(f"{prefix}:p:a") == newer


def test_a_waiting_worker_is_live_not_ready_and_stops_in_time(deployment, own_redis):
    deployment.configure(worker={"stop_timeout_s": 4})
    worker = deployment.start_worker()
    [report] = wait_until(lambda: deployment.status().workers)

    def probe(path):
        try:
            return urllib.request.urlopen(report.http + path).status
        except urllib.error.HTTPError as error:
            return error.code

    wait_until(lambda: probe("/ready") == 200)
    own_redis.kill()
    wait_until(lambda: probe("/ready") == 503)
    assert probe("/live") == 200
    worker.process.send_signal(signal.SIGTERM)
    assert worker.process.wait(60) == 0


def test_nothing_brings_an_erased_subscriber_back(deployment, own_redis):
    events = [call_event("erased"), call_event("kept")]
    deployment.produce("calls", events)
    deployment.produce("subscribers", [{"subscriber_id": "erased", "gender": "a secret"}])
    deployment.start_worker()
    deployment.drain(closed_through=YESTERDAY)
    own_redis.client.save()

    def assert_forgotten():
        deployment.drain()
        assert deployment.last_scores().keys() == {"kept"}
        assert deployment.profiles(["erased", "kept"]).holds_data().tolist() == [False, True]

    deployment.run("erase", "erased")
    assert_forgotten()
    assert "erased" not in deployment.run("tail", "scores", "--from-start", "--until-end").stdout
    assert "No subscriber" in deployment.run("profile", "erased", status=1).stderr

    deployment.produce("calls", events)  # a replay
    assert_forgotten()
    own_redis.kill(), own_redis.start(), own_redis.wait()  # the snapshot from before
    assert_forgotten()
    deployment.run("backfill", history_of(deployment, "erased", "kept"))
    assert_forgotten()

    deployment.produce("calls", [call_event("erased", YESTERDAY + 2)])  # the number is reissued
    deployment.drain()
    fresh = json.loads(deployment.run("profile", "erased", "--json").stdout)
    assert fresh["attributes"] == {}
    assert fresh["usage"]["calls"]["totals"]["out_calls"] == [None] * 179 + [1]


def test_a_consumer_that_cancels_itself_as_it_stops_ends_no_caller(deployment, monkeypatch):
    stop = AIOKafkaConsumer.stop

    async def stop_as_in_an_outage(consumer):
        await stop(consumer)
        raise asyncio.CancelledError

    monkeypatch.setattr(AIOKafkaConsumer, "stop", stop_as_in_an_outage)
    deployment.produce("calls", [call_event("a")])
    assert deployment.messages("calls") == [call_event("a")]


def test_an_undated_file_does_not_undo_an_erasure(deployment):
    path = deployment.folder / "subscribers.csv"
    path.write_text("subscriber_id,age\nerased,40\nkept,50\n")
    deployment.produce("erasures", [{"subscriber_id": "erased", "date": str(to_date(YESTERDAY))}])
    deployment.run("backfill", path)
    assert deployment.profiles(["erased", "kept"]).holds_data().tolist() == [False, True]
    deployment.run("send", path)
    assert [event["subscriber_id"] for event in deployment.messages("subscribers")] == ["kept"]


def test_a_restore_between_the_parts_of_a_fetch_loses_nothing(deployment, own_redis):
    """Another worker has recovered by the time this one commits its offsets."""
    settings, ids = deployment.settings, [str(n) for n in range(2 * PART_SUBSCRIBERS)]
    partition = (deployment.topic("calls"), 0)
    records = [record(partition[0], call_event(name)) for name in ids]
    work = Work(
        Decoder(settings).decode([records], clock_ms()).changes, [], {partition: (0, len(ids))}
    )

    async def run(redis):
        await migrate(redis, settings)
        await mark(redis, YESTERDAY), await start_offsets(redis, {partition: 0})
        await mark_recovered(redis, await read_state(redis))
        own_redis.client.save()
        parts_left = 2

        async def drain(*_):
            nonlocal parts_left
            if (parts_left := parts_left - 1) == 0:
                own_redis.kill(), own_redis.start(), own_redis.wait()
                await asyncio.sleep(0.1)  # for the client to see that its connections are gone
                await mark_recovered(redis, await read_state(redis))

        publisher = SimpleNamespace(drain=drain)
        runner = BatchRunner(redis, Scorer(None, settings), None, publisher, settings, Metrics())
        with pytest.raises(RestartedError):
            await runner.run(work)
        assert (await read_state(redis)).offset(partition) == 0
        await runner.run(work)
        assert (await read_state(redis)).offset(partition) == len(ids)

    deployment.with_redis(run)
    assert deployment.stored_ids() == sorted(ids)


def test_a_backfill_into_a_new_redis_heeds_earlier_erasures(deployment, own_redis):
    deployment.produce("calls", [])
    deployment.run("erase", "erased")
    own_redis.client.flushall()
    deployment.run("backfill", history_of(deployment, "erased", "kept"))
    assert deployment.profiles(["erased", "kept"]).holds_data().tolist() == [False, True]
