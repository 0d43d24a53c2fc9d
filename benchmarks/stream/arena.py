"""The servers, population and events that every contender gets."""

import asyncio
import datetime
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import redis
import tomli_w

from benchmarks.stream.rivals.packed import FEEDS, Packed
from retainer.files.history import open_history
from retainer.history.simulator import simulate
from retainer.jobs.backfill import backfill
from retainer.local.demo_models import cache_name
from retainer.local.kafka import LocalKafka
from retainer.local.processes import LOOPBACK, Child, free_port, retainer_command
from retainer.local.redis import LocalRedis
from retainer.schemas.days import today
from retainer.settings.load import parse_settings
from retainer.store.connection import Connection
from retainer.store.profiles import all_profiles, read_profiles

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / "bench"
EVENT_DAY = today(datetime.UTC)  # an open day, so that no sweep runs beside the events
HISTORY_DAYS = 181


def trained_models():
    folder = BUILD / cache_name().replace("demo-", "")
    if not (folder / "ours" / "reports").is_dir() or not any(
        (folder / "ours" / "reports").iterdir()
    ):
        shutil.rmtree(folder, ignore_errors=True)
        command = [sys.executable, "-m", "benchmarks.stream.exports", folder]
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return folder


@contextmanager
def open_arena(subscribers):
    BUILD.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=BUILD) as folder, Arena(Path(folder), subscribers) as arena:
        yield arena


class Arena(ExitStack):
    def __init__(self, folder, subscribers):
        super().__init__()
        self.folder, self.subscribers, self.models = folder, subscribers, trained_models()
        # Times are the broker's, the same for all. Redis keeps nothing on disk but what SAVE asks.
        overrides = {"log.message.timestamp.type": "LogAppendTime"}
        self.kafka = self.own(LocalKafka(folder / "kafka", free_port(), overrides))
        self.redis = self.own(LocalRedis(folder / "redis", free_port(), ["--appendonly", "no"]))
        self.servers = {export: self._serve(export) for export in ("ours", "stock")}
        self.kafka.wait(), self.redis.wait()
        for server in self.servers.values():
            server.wait_for_line('"event": "serving"')
        self.client = self.enter_context(redis.Redis(LOOPBACK, self.redis.port, socket_timeout=300))
        self.events = self._load_population()

    def own(self, child):
        self.callback(child.kill)
        return child

    def fresh_settings(self, export):
        """Default settings, with topics of their own; and the environment that names them."""
        name = secrets.token_hex(4)
        values = {
            "kafka": {"servers": self.kafka.address, "group": name, "topic_prefix": f"{name}."},
            "redis": {"url": self.redis.url},
            "serving": {
                "address": self.servers[export].address,
                "models": str(self.models / export),
            },
        }
        path = self.folder / f"{name}.toml"
        path.write_text(tomli_w.dumps(values))
        env = os.environ | {"RETAINER_CONFIG": str(path), "PYTHONPATH": str(ROOT)}
        env["OPENBLAS_NUM_THREADS"] = "1"  # or the rivals' idle BLAS threads spin
        return parse_settings(values), env

    def save(self, name):
        self.client.save()
        (self.folder / "redis" / "dump.rdb").rename(self.folder / f"{name}.rdb")

    def restore(self, name):
        self.redis.kill()
        dump = self.folder / "redis" / "dump.rdb"
        dump.hardlink_to(self.folder / f"{name}.rdb")
        self.redis.start(), self.redis.wait()
        dump.unlink()
        self.client.connection_pool.disconnect()

    def bytes_per_subscriber(self):
        return (self.client.info("memory")["used_memory"] - self._empty_bytes) / self.subscribers

    def _serve(self, export):
        port, env = (
            free_port(),
            os.environ | {"RETAINER_SERVING__MODELS": str(self.models / export)},
        )
        server = Child(
            export, retainer_command("serve", "--port", port), self.folder / f"{export}.log", env
        )
        server.address = f"{LOOPBACK}:{port}"
        return self.own(server)

    def _load_population(self):
        """Backfills all but the last day, and returns that day's rows of each feed."""
        history, settings = self.folder / "history", self.fresh_settings("ours")[0]
        simulate(
            history, self.subscribers, seed=7, last_day=EVENT_DAY, days=HISTORY_DAYS, feeds=FEEDS
        )
        self._empty_bytes = self.client.info("memory")["used_memory"]
        with open_history([history], settings) as files:
            asyncio.run(backfill(files, settings, {}, last_day=EVENT_DAY - 1))
            events = {feed: pl.concat(files.messages(feed, EVENT_DAY)) for feed in FEEDS}
        self.save("backfilled")
        self.restore("backfilled")  # so that no client's buffers are counted
        self.backfilled_bytes = self.bytes_per_subscriber()
        return events

    async def save_for_the_peer(self):
        """The same profiles in its layout."""
        self.restore("backfilled")
        async with Connection(self.fresh_settings("stock")[0].redis) as connection:
            pages = [page.ids async for page in all_profiles(connection)]
            for ids in pages:
                page = await read_profiles(connection, ids)
                values = Packed.of(page).to_bytes()
                self.client.mset(dict(zip(connection.profile_keys(0, ids), values, strict=True)))
        self.save("packed")
