"""The promise: through any of these faults, the outcome is that of an undisturbed run.

By default each fault comes once. `make faults` runs the long form, and the sabotages.
"""

import asyncio
import base64
import os
import random
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest
from kafka import KafkaAdminClient

from retainer.features.usage import daily_totals
from retainer.schemas.contract import MODELS
from retainer.schemas.feeds import SHIPPED_FEEDS, SMS
from retainer.store.calendar import update_calendar
from tests.deployment import YESTERDAY, Deployment, wait_until
from tests.faults.faults import Chaos, Servers
from tests.faults.producers import ABORTED, produce
from tests.faults.stream import LIVE_DAYS, TEXTS_PER_DAY, build_stream

KINDS = 17
ROUNDS = int(os.environ.get("RETAINER_TEST_FAULT_ROUNDS", 1))
SEED = int(os.environ.get("RETAINER_TEST_FAULT_SEED", 0))

pytestmark = pytest.mark.timeout(600 * ROUNDS)

SETTINGS = {
    "kafka": {"session_timeout_s": 3},
    "serving": {"timeout_s": 2},
    "worker": {"grace_hours": 1000},  # the stream says when its days close
    "attributes": {"watched": {"type": "flag", "model_input": False}},
    "rules": {
        "planted": {"model": "churn", "top_percent": 50, "where": {"watched": True}, "priority": 1},
        "upgrade": {"model": "upgrade", "top_percent": 10},
    },
    "alerts": {"stale_after_days": 10},
}


@dataclass
class Outcome:
    ids: list
    windows: np.ndarray
    texts: float
    scores: dict
    dead_letters: set
    alert_ids: dict  # by subscriber and rule


@pytest.fixture(scope="module")
def servers(tmp_path_factory, models):
    with Servers(tmp_path_factory.mktemp("faults"), models) as servers:
        yield servers


@pytest.fixture(scope="module")
def stream(servers, history):
    return build_stream(history, servers.folder, KINDS * ROUNDS)


@pytest.fixture(scope="module")
def undisturbed(servers, stream):
    with deploy(servers, "undisturbed") as deployment:
        deployment.run("backfill", servers.folder / "old")
        events = [event for part in stream.slices for event in part.events]
        asyncio.run(produce(deployment, events, 0))
        deployment.start_worker()
        return finish(deployment)


def deploy(servers, name):
    addresses = (servers.kafka.address, servers.redis_address.url, servers.serving_address)
    deployment = Deployment(servers.folder / name, *addresses)
    deployment.configure(**SETTINGS)
    unequal = {"calls": 5, "data": 3}
    with closing(KafkaAdminClient(bootstrap_servers=servers.kafka.address)) as admin:
        admin.create_topics(
            {deployment.topic(t): {"num_partitions": n} for t, n in unequal.items()}
        )
    deployment.run("backfill", servers.folder / "recent")
    return deployment


def close_through(deployment, day):
    deployment.with_redis(lambda redis: update_calendar(redis, SHIPPED_FEEDS, day))


def finish(deployment):
    deployment.drain()
    close_through(deployment, YESTERDAY)
    deployment.drain(closed_through=YESTERDAY)
    ids = deployment.stored_ids()
    alert_ids = defaultdict(set)
    for alert in deployment.messages("alerts"):
        alert_ids[alert["subscriber_id"], alert["rule"]].add(alert["alert_id"])
    return Outcome(
        ids,
        deployment.windows(ids),
        np.nansum(daily_totals(deployment.profiles(ids), deployment.calendar())[SMS]),
        deployment.last_scores(),
        {base64.b64decode(letter["value"]) for letter in deployment.messages("dead-letters")},
        alert_ids,
    )


def disturb(servers, stream, name, choose, sabotage=()):
    chance = random.Random(SEED)
    with deploy(servers, name) as deployment:
        chaos = Chaos(servers, deployment, chance, stream.regulars, sabotage)
        faults = chaos.faults()
        assert len(faults) == KINDS
        order = choose(list(faults)) * ROUNDS
        chance.shuffle(order)
        chaos.keep_workers_up()
        wait_until(lambda: sum(bool(w.partitions) for w in deployment.status().workers) == 3)
        for number, (fault, part) in enumerate(zip(order, stream.slices, strict=True)):
            print(f"{number}: {fault}")
            happening = faults[fault]()
            next(happening)
            asyncio.run(produce(deployment, part.events, number))
            next(happening, None)
            if part.closes:
                close_through(deployment, part.closes)
            chaos.keep_workers_up()
        if chaos.backfill_is_owed:
            deployment.run("backfill", servers.folder / "old")
        outcome = finish(deployment)
        chaos.keep_workers_up()
        events = sum(len(part.events) for part in stream.slices)
        print(f"{len(order)} faults over {events:,} events: {dict(Counter(order))}")
        print(
            f"{len(deployment.messages('alerts'))} alert messages, {len(outcome.alert_ids)} alerts"
        )
        return outcome


def assert_same(found, expected, stream):
    assert found.ids == expected.ids
    assert ABORTED not in found.ids
    assert found.texts == len(stream.regulars) * len(LIVE_DAYS) * TEXTS_PER_DAY, "records differ"
    np.testing.assert_array_equal(found.windows, expected.windows, "windows differ")
    assert found.dead_letters == stream.bad, "dead letters differ"

    def final_scores(outcome):
        return [[outcome.scores[i][model]["probability"] for model in MODELS] for i in outcome.ids]

    np.testing.assert_allclose(final_scores(found), final_scores(expected), atol=1e-5, rtol=0)
    assert all(len(ids) == 1 for ids in found.alert_ids.values()), "somebody was contacted twice"
    assert {i for i, rule in found.alert_ids if rule == "planted"} == set(stream.planted), (
        "alerts differ"
    )


def test_no_fault_changes_the_outcome(servers, stream, undisturbed):
    assert_same(undisturbed, undisturbed, stream)
    assert_same(disturb(servers, stream, "disturbed", lambda all: all), undisturbed, stream)


@pytest.mark.skipif("RETAINER_TEST_SABOTAGE" not in os.environ, reason="`make faults` runs it")
@pytest.mark.parametrize(
    ("safeguard", "fault", "symptom"),
    [
        ("outbox", "SIGKILL after commit", "dead letters differ|alerts differ"),
        ("compare-and-set", "model server returns NaN", "windows differ|records differ"),
        ("de-duplication", "SIGKILL after commit", "records differ"),
    ],
)
def test_it_fails_without_a_safeguard(servers, stream, undisturbed, safeguard, fault, symptom):
    outcome = disturb(servers, stream, safeguard, lambda _: [fault] * KINDS, [safeguard])
    with pytest.raises(AssertionError, match=symptom):
        assert_same(outcome, undisturbed, stream)
