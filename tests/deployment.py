"""One deployment on real servers, with topics and keys of its own, driven as a user would."""

import asyncio
import datetime
import json
import os
import secrets
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w

from retainer.features.usage import daily_totals
from retainer.jobs.status import read_status
from retainer.kafka.cluster import Cluster
from retainer.kafka.producer import Producer
from retainer.kafka.topics import input_topics
from retainer.local import demo_models, downloads
from retainer.local.processes import Child, retainer_command
from retainer.schemas.days import to_date, today
from retainer.settings.load import merged, parse_settings
from retainer.store.connection import Connection
from retainer.store.profiles import all_profiles, read_profiles
from retainer.store.state import read_state

YESTERDAY = today(datetime.UTC) - 1


# Under these, anyone with a call yesterday gets one alert.
ALERT_EVERYONE = {
    "rules": {"all": {"model": "churn", "top_percent": 100}},
    "alerts": {"min_history_days": 0},
}


def call_event(subscriber, day=YESTERDAY, **totals):
    return {"subscriber_id": subscriber, "date": str(to_date(day)), "out_calls": 1} | totals


def wait_until(condition, timeout_s=90, explain=lambda: ""):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out. {explain()}"
        time.sleep(0.1)
    return result


def environment(**variables):
    """For a child that may run a module of these tests."""
    variables["PYTHONPATH"] = Path(__file__).parents[1]
    return os.environ | {name: str(value) for name, value in variables.items()}


def run_retainer(folder, *arguments, status=0):
    command = [str(part) for part in retainer_command(*arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def cache_with(models, cache):
    """One that has the servers, and these models in place of a first demo's."""
    downloads.java(), downloads.redis_server(), downloads.kafka_classpath()
    shutil.copytree(models, cache / demo_models.cache_name())
    for server in downloads.cache_folder().glob("*/.complete"):
        (cache / server.parent.name).symlink_to(server.parent)
    return cache


class Deployment:
    def __init__(self, folder, kafka, redis, serving):
        self.folder, self.children = folder, []
        folder.mkdir(parents=True, exist_ok=True)
        name = secrets.token_hex(4)
        self.values = {
            "kafka": {
                "servers": kafka,
                "group": name,
                "topic_prefix": f"{name}.",
                "partitions": 2,
                "session_timeout_s": 4,
            },
            "redis": {"url": redis, "key_prefix": name},
            "serving": {"address": serving},
            "worker": {"grace_hours": 0, "close_every_s": 0.5},
        }
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in self.children:
            child.kill()

    def configure(self, **sections):
        self.values = merged(self.values, sections)
        self.settings = parse_settings(self.values)
        (self.folder / "retainer.toml").write_text(tomli_w.dumps(self.values))

    def run(self, *arguments, status=0):
        return run_retainer(self.folder, *arguments, status=status)

    def start(self, *arguments, command=None):
        log = self.folder / f"{arguments[0]}-{len(self.children)}.log"
        command = command or retainer_command(*arguments)
        env = environment(RETAINER_CONFIG=self.folder / "retainer.toml")
        self.children.append(Child(arguments[0], command, log, env))
        return self.children[-1]

    def start_worker(self):
        worker = self.start("worker")
        worker.wait_for_line('"event": "started"')
        return worker

    @property
    def partitions(self):
        return self.settings.kafka.partitions * len(input_topics(self.settings))

    def topic(self, name):
        return self.settings.kafka.topic(name)

    def with_kafka(self, action):
        async def run():
            async with Cluster(self.settings) as cluster:
                return await action(cluster)

        return asyncio.run(run())

    def with_redis(self, action):
        async def run():
            async with Connection(self.settings.redis) as redis:
                return await action(redis)

        return asyncio.run(run())

    def produce(self, name, events, timestamp_ms=None):
        """Dicts go as JSON, anything else as it is. Random keys scatter a subscriber's events."""
        values = [json.dumps(e).encode() if isinstance(e, dict) else e for e in events]

        async def send(cluster):
            await cluster.ensure_topics()
            async with Producer(self.settings.kafka) as producer:
                messages = [(os.urandom(4), value) for value in values]
                await producer.deliver(self.topic(name), messages, timestamp_ms)

        self.with_kafka(send)

    def records(self, topic):
        async def read(cluster):
            return [record async for part in cluster.read_all([topic]) for record in part]

        return self.with_kafka(read)

    def messages(self, name):
        return [json.loads(r.value) for r in self.records(self.topic(name)) if r.value]

    def last_scores(self):
        """What compaction would leave of the scores topic."""
        last = {r.key.decode(): r.value for r in self.records(self.topic("scores"))}
        return {name: json.loads(value) for name, value in last.items() if value}

    def profiles(self, ids):
        return self.with_redis(lambda redis: read_profiles(redis, ids))

    def write(self, name, *lines):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def shown(self, subscriber_id):
        return json.loads(self.run("profile", subscriber_id, "--json").stdout)

    def exported(self):
        self.run("export", "out.parquet")
        table = pl.read_parquet(self.folder / "out.parquet")
        return table.rows_by_key("subscriber_id", named=True, unique=True)

    def alerted(self):
        return sorted(alert["subscriber_id"] for alert in self.messages("alerts"))

    def on_profile(self, command, subscriber_id, *arguments):
        """A Redis command on that profile's key, as from outside."""
        return self.with_redis(
            lambda redis: redis.call(command, *redis.profile_keys(0, [subscriber_id]), *arguments)
        )

    def metrics(self):
        [report] = wait_until(lambda: self.status().workers)
        text = urllib.request.urlopen(f"{report.http}/metrics").read().decode()
        samples = (line.rpartition(" ") for line in text.splitlines() if line[0] != "#")
        return {name: float(value) for name, _, value in samples}

    def wait_for_problem(self, words):
        def found():
            return next((problem for problem in self.status().problems if words in problem), None)

        return wait_until(found, explain=self.status)

    def stored_ids(self):
        async def read(redis):
            return sorted({name async for page in all_profiles(redis) for name in page.ids})

        return self.with_redis(read)

    def windows(self, ids):
        """[subscriber, day, field], with the fields of all feeds side by side."""
        return np.dstack(list(daily_totals(self.profiles(ids), self.calendar()).values()))

    def calendar(self):
        return self.with_redis(read_state).calendar(self.settings.all_feeds)

    def status(self):
        return asyncio.run(read_status(self.settings))

    def drain(self, closed_through=None):
        """Waits until every event is applied, everyone rescored and everything delivered."""

        def is_drained():
            status = self.status()
            feeds = [feed for feed in status.feeds.values() if feed.newest_day]
            closed = closed_through is None or (
                max((feed.newest_day for feed in feeds), default=None)
                and all(f.closed_day == min(f.newest_day, to_date(closed_through)) for f in feeds)
            )
            busy = status.sweeping or status.undelivered or status.unscored
            return closed and status.lag == 0 and not busy and status

        def explain():
            return "\n".join(
                [str(self.status()), *(c.output()[-3000:] for c in self.children[-4:])]
            )

        # Twice, as one status is read from three servers in turn.
        wait_until(is_drained, explain=explain)
        return wait_until(is_drained, explain=explain)
