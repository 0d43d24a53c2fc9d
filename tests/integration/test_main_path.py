"""Events in, scores and alerts out."""

import asyncio
import base64
import json
import random
import urllib.request
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from retainer.features.snapshot import calendar_on, profiles_on
from retainer.files.history import open_history
from retainer.jobs import send
from retainer.schemas.contract import MODELS
from retainer.schemas.days import to_date
from retainer.schemas.feeds import SHIPPED_FEEDS
from retainer.scoring.scorer import Scorer
from retainer.serving.in_process import InProcessPredictor
from retainer.serving.repository import ModelRepository
from retainer.settings.root import Settings
from tests.deployment import YESTERDAY, call_event, wait_until
from tests.topics import create_topic


@pytest.fixture(scope="module")
def offline(history, models):
    """Each subscriber's two probabilities, from the files, with no server."""
    settings = Settings()
    scorer = Scorer(InProcessPredictor(ModelRepository(models)), settings)
    asyncio.run(scorer.refresh_versions())
    with open_history([history], settings) as files:
        [changes] = files.chunks()
        profiles, calendar = profiles_on(changes, YESTERDAY), calendar_on(files.counts, YESTERDAY)
    asyncio.run(scorer.assess(profiles, calendar, datetime.now(settings.time_zone)))
    return dict(zip(profiles.ids, profiles.scores["probability"].tolist(), strict=True))


def assert_scores_equal(deployment, expected):
    streamed = deployment.last_scores()
    assert streamed.keys() == expected.keys()
    found = [[streamed[name][model]["probability"] for model in MODELS] for name in expected]
    assert np.std(found, axis=0).min() > 1e-3  # so that agreeing means something
    np.testing.assert_allclose(found, list(expected.values()), atol=1e-5, rtol=0)


def test_streamed_scores_equal_offline_ones(deployment, history, offline):
    deployment.run("send", history)
    deployment.start_worker()
    deployment.drain(closed_through=YESTERDAY)
    assert_scores_equal(deployment, offline)
    assert list(deployment.status().feeds) == [feed.name for feed in SHIPPED_FEEDS]

    alerts = [json.loads(line) for line in tail(deployment, "alerts")]
    assert {alert["rule"] for alert in alerts} == {"retention", "upgrade"}
    assert len({(a["subscriber_id"], a["rule"]) for a in alerts}) == len(alerts)
    assert all(1 <= len(alert["reasons"]) <= 3 for alert in alerts)
    # Catching up on 180 days alerts on none but the last of them.
    assert min(alert["as_of"] for alert in alerts) >= str(to_date(YESTERDAY - 2))


def test_shuffled_and_repeated_events_give_the_same_scores(deployment, history, offline):
    messages = defaultdict(list)
    with open_history([history], deployment.settings) as files:
        for source, frame in send.in_order(files):
            messages[source] += [m[1] for m in send.to_messages(frame, source, deployment.settings)]
    chance = random.Random(1)
    for source, values in messages.items():
        values += chance.choices(values, k=len(values) // 10)
        chance.shuffle(values)
        deployment.produce(source, values)
    deployment.start_worker()
    deployment.drain(closed_through=YESTERDAY)
    assert_scores_equal(deployment, offline)


def test_a_backfill_is_scored_and_raises_no_alerts(deployment, history, offline):
    worker = deployment.start_worker()
    assert "simulated subscribers" in deployment.run("backfill", history).stdout
    deployment.drain()
    assert_scores_equal(deployment, offline)
    assert deployment.messages("alerts") == deployment.messages("withheld") == []

    name = next(iter(offline))
    shown = json.loads(deployment.run("profile", name, "--json").stdout)
    assert shown["score"]["churn"]["probability"] == pytest.approx(offline[name][0], abs=1e-5)
    assert len(shown["usage"]["calls"]["totals"]["out_calls"]) == 180
    assert "Handset" in deployment.run("profile", name).stdout
    assert "No subscriber" in deployment.run("profile", "nobody", status=1).stderr

    status = json.loads(deployment.run("status", "--json").stdout)
    assert (status["healthy"], status["lag"], status["models"]) == (
        True,
        0,
        dict.fromkeys(MODELS, 1),
    )
    assert "Healthy" in deployment.run("status").stdout
    assert "tensorflow" not in Path(f"/proc/{worker.process.pid}/maps").read_text()


def test_bad_messages_become_dead_letters_and_can_be_replayed(deployment):
    # The dead letters' own topic takes far less than the oversized message.
    create_topic(deployment, "dead-letters", configs={"max.message.bytes": "20000"})
    theirs = {"msisdn": "theirs", "date": str(to_date(YESTERDAY)), "out_calls": 2}
    bad = [b"{oops", None, b"x" * 900_000, call_event("b", YESTERDAY + 9), theirs]
    deployment.produce("calls", [call_event("before"), *bad, call_event("after")])
    worker = deployment.start_worker()
    status = deployment.drain()

    letters = {
        letter["kind"]: letter for letter in map(json.loads, tail(deployment, "dead-letters"))
    }
    assert letters.keys() == {"malformed", "tombstone", "oversized", "bad_date", "invalid"}
    assert base64.b64decode(letters["malformed"]["value"]) == b"{oops"
    assert [kind for kind, letter in letters.items() if letter["truncated"]] == ["oversized"]
    assert deployment.last_scores().keys() == {"before", "after"}
    assert status.counts["dead_letters.malformed"] == 1

    worker.stop()
    assert worker.process.returncode == 0
    deployment.configure(kafka={"fields": {"calls": {"subscriber_id": "msisdn"}}})
    deployment.produce("dead-letters", [letters["invalid"], letters["malformed"]])  # repeats
    assert "Sent 1 again. 4 are still refused." in deployment.run("replay").stdout
    deployment.start_worker()
    deployment.drain()
    assert "theirs" in deployment.last_scores()


def test_single_calls_sent_as_totals_show_in_status_and_metrics(deployment):
    chance = random.Random(0)
    calls = [call_event(str(n % 20), out_seconds=chance.randrange(600)) for n in range(200)]
    deployment.produce("calls", calls)
    worker = deployment.start_worker()
    assert any("single calls" in problem for problem in deployment.drain().problems)

    [report] = wait_until(lambda: deployment.status().workers)
    metrics = urllib.request.urlopen(f"{report.http}/metrics").read().decode()
    assert 'retainer_usage_events_total{feed="calls",outcome="filled"} 20.0' in metrics
    assert urllib.request.urlopen(f"{report.http}/ready").status == 200
    assert all(json.loads(line)["event"] for line in worker.output().splitlines())


def tail(deployment, name):
    return deployment.run("tail", name, "--from-start", "--until-end").stdout.splitlines()
