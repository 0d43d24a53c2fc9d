"""People who leave send nothing, and neither does a feed that has failed."""

import re
import urllib.request
from collections import Counter

import numpy as np
import polars as pl
import pytest

from retainer.files.history import open_history
from retainer.jobs.send import to_messages
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes
from retainer.schemas.days import to_date
from retainer.schemas.feeds import CALLS, DATA
from retainer.settings.root import Settings
from retainer.store.commit import merge_quietly
from retainer.store.connection import Connection
from tests.deployment import YESTERDAY, call_event, wait_until

FEEDS = ("calls", "data")
HELD_BACK = 4  # days


@pytest.fixture(scope="module")
def split_history(history, tmp_path_factory):
    """A folder to backfill from, and the usage of the days after it."""
    folder, later = tmp_path_factory.mktemp("earlier"), {}
    with open_history([history], Settings()) as files:
        for source in (*FEEDS, "subscribers", "handsets"):
            earlier = pl.concat(files.messages(source, last_day=YESTERDAY - HELD_BACK))
            earlier.write_parquet(folder / f"{source}.parquet")
        later = {feed: pl.concat(files.messages(feed, YESTERDAY - HELD_BACK + 1)) for feed in FEEDS}
    return folder, later


def send(deployment, feed, rows):
    deployment.produce(feed, [value for _, value in to_messages(rows, feed, deployment.settings)])


def metric(deployment, name):
    pages = (
        urllib.request.urlopen(f"{w.http}/metrics").read() for w in deployment.status().workers
    )
    return [float(x) for page in pages for x in re.findall(rf"^{name} (.*)$", page.decode(), re.M)]


def test_an_outage_is_seen_raises_no_wave_and_heals(deployment, split_history):
    folder, later = split_history
    deployment.configure(rules={"retention": {"model": "churn", "top_percent": 5}})
    deployment.run("backfill", folder)
    deployment.start_worker()
    assert any("calls feed is late" in problem for problem in deployment.drain().problems)
    wait_until(lambda: metric(deployment, 'retainer_feed_late_days{feed="calls"}') == [HELD_BACK])

    # For four days, both feeds bring a third of the subscribers; and one day not even those.
    arrives = pl.col("subscriber_id").hash() % 3 == 0
    arrives &= pl.col("date") != to_date(YESTERDAY - 2)
    for feed in FEEDS:
        send(deployment, feed, later[feed].filter(arrives))
    wait_until(
        lambda: all(deployment.calendar()[feed].closed == YESTERDAY for feed in (CALLS, DATA))
    )
    status = deployment.drain()
    assert [len(status.feeds[feed].unhealthy_days) for feed in FEEDS] == [HELD_BACK] * 2
    assert any("too few records" in problem for problem in status.problems)
    wait_until(
        lambda: metric(deployment, 'retainer_feed_unhealthy_days{feed="data"}') == [HELD_BACK]
    )
    active = sum(score["active"] for score in deployment.last_scores().values())
    assert 0 < len(deployment.messages("alerts")) < 0.08 * active

    for feed in FEEDS:
        send(deployment, feed, later[feed].filter(~arrives))
    wait_until(lambda: not any(feed.unhealthy for feed in deployment.calendar().values()))
    assert deployment.drain().healthy


def test_the_sweep_rescores_the_silent_once_across_workers_and_a_restart(deployment):
    silent = [f"silent-{n}" for n in range(20_000)]
    rows = pl.DataFrame({"subscriber_id": silent, "date": to_date(YESTERDAY - 1), "out_calls": 3})
    rows.write_parquet(deployment.folder / "calls.parquet")
    deployment.configure(worker={"grace_hours": 1000})
    deployment.run("backfill", deployment.folder / "calls.parquet")
    workers = [deployment.start_worker(), deployment.start_worker()]
    deployment.produce("calls", [call_event("talker")])
    deployment.drain()

    def scored_for_yesterday():
        as_of = str(to_date(YESTERDAY))
        return [s["subscriber_id"] for s in deployment.messages("scores") if s["as_of"] == as_of]

    assert scored_for_yesterday() == ["talker"]
    assert "closed through" in deployment.run("close-day").stdout
    for worker in workers:  # in the middle of the sweep
        worker.process.terminate()
    for worker in workers:
        assert worker.process.wait(30) == 0
    assert len(scored_for_yesterday()) < len(silent)

    # A live event does not wait for the rest of the sweep.
    deployment.produce("calls", [call_event("newcomer")])
    deployment.start_worker(), deployment.start_worker()  # the second joins during the sweep
    deployment.drain()
    assert [child.process.poll() for child in deployment.children[-2:]] == [None, None]
    counts, scores = Counter(scored_for_yesterday()), deployment.last_scores()
    assert {counts[name] for name in silent} == {1}
    assert scores["newcomer"]["scored_at_ms"] < max(scores[name]["scored_at_ms"] for name in silent)


def test_profiles_of_people_long_gone_expire(deployment):
    deployment.configure(worker={"grace_hours": 10**5})
    long_ago = YESTERDAY - 400
    deployment.produce(
        "calls", [call_event(name, long_ago) for name in ("gone", "back", "loading")]
    )
    deployment.produce("calls", [call_event("back")])
    deployment.start_worker()
    deployment.drain()

    async def let_time_pass(update):
        update.profiles.fixed["changed_on"] -= 30
        update.write = np.ones(2, bool)

    async def age(redis: Connection):
        await merge_quietly(redis, Changes(["gone", "back"]), EMPTY_CALENDAR, let_time_pass)

    deployment.with_redis(age)
    deployment.run("close-day")
    deployment.drain()
    assert deployment.stored_ids() == sorted(deployment.last_scores()) == ["back", "loading"]
