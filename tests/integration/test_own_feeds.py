"""Feeds that only retainer.toml names, from files to alerts."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from retainer.files.history import open_history
from retainer.history.simulator import simulate
from retainer.kafka.topics import optional_topics, topic_configs
from retainer.local.processes import LOOPBACK, free_port
from retainer.schemas.days import to_date
from tests.dashboard.site import Site
from tests.deployment import YESTERDAY, Deployment, call_event, environment, wait_until
from tests.topics import create_topic

MATHOVERFLOW = Path(__file__).parents[2] / "examples" / "mathoverflow" / "retainer.toml"
WITH_RENEWAL = [sys.executable, "-m", "tests.contract.third_prediction", "retainer"]


@pytest.fixture
def untrained(tmp_path, kafka, redis):
    port = free_port()
    with Deployment(tmp_path, kafka.address, redis.url, f"{LOOPBACK}:{port}") as deployment:
        deployment.configure(serving={"models": str(tmp_path / "models")})
        deployment.port = str(port)
        yield deployment


def test_an_own_feed_and_a_third_prediction_are_trained_streamed_and_explained(untrained):
    deployment, history = untrained, untrained.folder / "history"
    simulate(history, 1000, seed=4, last_day=YESTERDAY, days=200, feeds=["data"])
    rows = pl.read_parquet(history / "data" / "*").rename({"sessions": "plays"})
    shutil.rmtree(history / "data")
    rows.filter(pl.col("date") < to_date(YESTERDAY)).write_parquet(history / "tv.parquet")
    rows.filter(pl.col("date") == to_date(YESTERDAY)).write_csv(deployment.folder / "tv.csv")
    deployment.configure(
        feeds={"tv": {"fields": ["plays", "seconds"], "labels": {"plays": "TV plays"}}},
        training={"max_epochs": 4},
    )

    def run(*arguments):
        env = environment(RETAINER_TRAINING__MODELS='["churn", "renewal"]')
        command = [*WITH_RENEWAL, *arguments]
        done = subprocess.run(command, cwd=deployment.folder, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    assert "renewal version 1 (live)" in run("train", "history")
    server = deployment.start("serve", command=[*WITH_RENEWAL, "serve", "--port", deployment.port])
    deployment.run("backfill", history)
    server.wait_for_line('"event": "serving"')
    deployment.configure(rules={"wide": {"model": "churn", "top_percent": 20}})
    deployment.start("worker", command=[*WITH_RENEWAL, "worker"])
    deployment.run("send", "tv.csv")
    wait_until(
        lambda: (
            json.loads(run("status", "--json"))["feeds"]["tv"]["closed_day"]
            == str(to_date(YESTERDAY))
        )
    )

    reasons = wait_until(lambda: [r for a in deployment.messages("alerts") for r in a["reasons"]])
    assert any("TV plays" in reason or "no tv for" in reason for reason in reasons), reasons
    name, score = next(iter(deployment.last_scores().items()))
    assert (score["upgrade"], score["renewal"]["version"]) == (None, 1)
    assert "Renewal" in run("profile", name)
    site = Site(deployment).start()
    assert "TV plays by day" in site.request("/subscriber", id=name).text
    site.wait_until(lambda: "tv.plays.mean_30d" in json.dumps(site.api("models")))

    deployment.configure(feeds={"tv": {"fields": ["seconds", "plays"]}})
    assert "stored as totals of plays, seconds" in deployment.run("profile", name, status=1).stderr
    deployment.configure(feeds={"tv": {"fields": ["plays", "seconds", "films"]}})
    assert deployment.shown(name)["usage"]["tv"]["totals"]["plays"]


def test_a_cluster_may_lack_a_built_in_feeds_topic_until_it_is_used(deployment):
    deployment.configure(kafka={"create_topics": False})
    optional = optional_topics(deployment.settings)
    for name in deployment.settings.topic_names:
        if (topic := deployment.topic(name)) not in optional:
            create_topic(deployment, name, configs=topic_configs(deployment.settings)[topic])
    deployment.start_worker()
    deployment.produce("calls", [call_event("a")])
    assert deployment.drain(closed_through=YESTERDAY).problems == []
    create_topic(deployment, "sms")
    deployment.produce("sms", [call_event("texter", out_sms=3)])
    deployment.drain()
    assert deployment.last_scores().keys() == {"a", "texter"}


@pytest.mark.slow
def test_mathoverflow_as_three_feeds(untrained, real_data):
    deployment, folder = untrained, real_data / "mathoverflow"
    deployment.configure(**tomllib.loads(MATHOVERFLOW.read_text()))
    checked = deployment.run("check", folder).stdout
    assert checked.count(" 0 rejected") == 3
    trained = deployment.run("train", folder).stdout
    print(checked, trained)
    assert float(re.search(r"churn version 1 \(live\): AUC (\S+)", trained)[1]) > 0.8
    deployment.start("serve", "--port", deployment.port).wait_for_line('"event": "serving"')
    deployment.run("send", folder)
    deployment.start_worker()
    with open_history([folder], deployment.settings) as history:
        deployment.drain(closed_through=history.last_day)
    reasons = [reason for alert in deployment.messages("alerts") for reason in alert["reasons"]]
    print(len(deployment.messages("alerts")), Counter(reasons).most_common(12))
    assert any(re.search("answers|comments", reason) for reason in reasons)
