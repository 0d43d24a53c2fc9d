"""A deployment on servers of its own, and everything that is done to it.

Each fault is a generator: what comes before its `yield` happens before a slice is sent, and the
rest while workers deal with that slice.
"""

import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from retainer.local.kafka import LocalKafka
from retainer.local.processes import LOOPBACK, Child, free_port
from tests.deployment import environment, wait_until
from tests.faults.worker import STEPS
from tests.redis_servers import OwnRedis, Proxy

WORKERS = 3


class Servers(ExitStack):
    def __init__(self, folder, models):
        super().__init__()
        self.folder = folder
        port = free_port()
        self.serving_address = f"{LOOPBACK}:{port}"
        env = environment(RETAINER_SERVING__MODELS=models)
        command = [sys.executable, "-m", "tests.faults.model_server", folder, port]
        self.serving = self._own(Child("serve", command, folder / "serve.log", env))
        self.redis_address = self.enter_context(Proxy(self.new_redis()))
        self.kafka = self._own(LocalKafka(folder / "kafka", free_port()))
        self.wait()

    @property
    def redis(self):
        """The primary."""
        return self.redis_address.target

    def new_redis(self):
        folder = Path(tempfile.mkdtemp(prefix="redis-", dir=self.folder))
        return self.enter_context(OwnRedis(folder, append_only=True))

    def wait(self):
        self.kafka.wait()
        self.redis.wait()
        self.serving.wait_for_line('"event": "serving"')

    def ask_redis(self, *command):
        return self.redis.client.execute_command(*command)

    def _own(self, child):
        self.callback(child.kill)
        return child


class Chaos:
    def __init__(self, servers, deployment, chance, regulars, sabotage=()):
        self.servers, self.deployment, self.chance = servers, deployment, chance
        self.regulars, self.sabotage = regulars, sabotage
        self.workers = []
        self.backfill_is_owed = True

    def faults(self):
        kills = {f"SIGKILL after {step}": partial(self.kill_at, step) for step in STEPS}
        return kills | {
            "worker joins and one leaves": self.join_and_leave,
            "worker frozen": self.freeze,
            "Kafka killed": partial(self.restart, self.servers.kafka),
            "Redis killed": lambda: self.restart(self.servers.redis),
            "model server killed": partial(self.restart, self.servers.serving),
            "model server slow": partial(self.spoil_models, "slow"),
            "model server returns NaN": partial(self.spoil_models, "nan"),
            "Redis out of memory": self.fill_redis,
            "Redis restored from a snapshot": self.restore_redis,
            "Redis fails over and loses writes": self.fail_over,
            "profiles damaged": self.damage_profiles,
            "backfill beside live traffic": self.backfill,
        }

    def keep_workers_up(self):
        """Replaces those that were killed. A worker that gave up by itself fails the test."""
        for worker in self.workers:
            assert worker.process.poll() in (None, -signal.SIGKILL), worker.output()[-3000:]
        self.workers = [worker for worker in self.workers if worker.process.poll() is None]
        while len(self.workers) < WORKERS:
            self._add_worker()

    def kill_at(self, step):
        trigger = self.deployment.folder / f"kill-at.{step}"
        trigger.touch()
        yield
        wait_until(lambda: not trigger.exists())
        wait_until(lambda: any(worker.process.poll() for worker in self.workers))

    def join_and_leave(self):
        self._add_worker().wait_for_line('"event": "started"')
        yield
        leaving = self.workers.pop(0)
        leaving.wait_for_line('"event": "started"')
        leaving.stop()
        assert leaving.process.returncode == 0, leaving.output()[-3000:]

    def freeze(self):
        yield
        frozen = self.chance.choice(self.workers).process
        frozen.send_signal(signal.SIGSTOP)
        time.sleep(self.deployment.settings.kafka.session_timeout_s + 2)
        frozen.send_signal(signal.SIGCONT)

    def restart(self, server):
        yield
        server.kill()
        server.start()
        self.servers.wait()

    def spoil_models(self, how):
        switch = self.servers.folder / how
        timed_out = self._watch_logs_for("DEADLINE_EXCEEDED")
        switch.touch()
        yield
        wait_until(timed_out if how == "slow" else lambda: self.deployment.status().unscored)
        switch.unlink()

    def fill_redis(self):
        refused = self._watch_logs_for("maxmemory")
        self.servers.ask_redis("CONFIG", "SET", "maxmemory", 1)
        yield
        wait_until(refused)
        self.servers.ask_redis("CONFIG", "SET", "maxmemory", 0)

    def restore_redis(self):
        self.servers.ask_redis("SAVE")
        yield
        # Alerts go out and a day may close; then Redis forgets all of it.
        wait_until(lambda: self.deployment.status().lag == 0)
        self.servers.redis.kill()
        folder = self.servers.redis.folder
        shutil.rmtree(folder / "appendonlydir")
        (folder / "appendonlydir").mkdir()
        (folder / "dump.rdb").rename(folder / "appendonlydir" / "snapshot.rdb")
        manifest = "file snapshot.rdb seq 1 type b\n"
        (folder / "appendonlydir" / "appendonly.aof.manifest").write_text(manifest)
        self.servers.redis.start()
        self.servers.wait()

    def fail_over(self):
        old, new = self.servers.redis, self.servers.new_redis()
        new.follow(old)
        new.promote()  # so that it gets nothing of this slice
        yield
        wait_until(lambda: self.deployment.status().lag == 0)
        self.servers.redis_address.target = new
        old.follow(new)  # and workers' connections still lead to it
        wait_until(lambda: self.deployment.status().lag == 0)
        old.kill()

    def damage_profiles(self):
        """If possible of people who were alerted, whom a lost cooldown would alert again."""
        deployment, everyone = self.deployment, self.chance.sample(self.regulars, 2)
        one, other = [*sorted(set(deployment.alerted()) & set(self.regulars)), *everyone][:2]
        deployment.on_profile("setrange", one, self.chance.randrange(3000), "damage")
        key = f"{deployment.settings.redis.key_prefix}:{{0}}:p:{other}"
        self.servers.redis.client.pipeline().delete(key).rpush(key, "a list").execute()
        yield
        wait_until(lambda: deployment.status().lag == 0)
        assert f"Repaired {one}." in deployment.run("repair", self.servers.folder / "whole").stdout

    def backfill(self):
        loading = self.deployment.start("backfill", self.servers.folder / "old")
        loading.wait_for_line("rows read")
        yield
        assert loading.process.wait(120) == 0, loading.output()
        self.backfill_is_owed = False

    def _watch_logs_for(self, words):
        starts = {worker: len(worker.output()) for worker in self.workers}
        return lambda: any(words in worker.output()[at:] for worker, at in starts.items())

    def _add_worker(self):
        command = [
            sys.executable,
            "-m",
            "tests.faults.worker",
            self.deployment.folder,
            *self.sabotage,
        ]
        self.workers.append(self.deployment.start("worker", command=command))
        return self.workers[-1]
