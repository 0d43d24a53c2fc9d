"""Runs one contender, and measures it from outside: by the broker's clock and the kernel's."""

import asyncio
import gc
import json
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import numpy as np
import psutil

from benchmarks.stream import loads
from benchmarks.stream.arena import ROOT
from benchmarks.stream.rivals.plain_faust import as_hashes
from retainer.jobs.send import to_messages
from retainer.jobs.status import read_status
from retainer.kafka.cluster import Cluster
from retainer.kafka.producer import Producer
from retainer.local.processes import Child, retainer_command
from retainer.schemas.contract import MODELS
from retainer.store.connection import Connection
from retainer.store.profiles import read_profiles

PEER_PYTHON = ROOT / "build" / "peer-venv" / "bin" / "python"
QUIET_S = 2  # without a new score, for a contender to count as done
TICK_S = 0.01  # of the fixed schedule


@dataclass(frozen=True)
class Contender:
    name: str
    command: tuple
    export: str = "stock"
    snapshot: str = "packed"
    processes: int = 1


def retainer(snapshot="swept"):
    return Contender("Retainer", tuple(retainer_command("worker")), "ours", snapshot)


def peer(processes, commit_interval_s, batch=512):
    command = (PEER_PYTHON, "-m", "benchmarks.stream.rivals.quix_peer", commit_interval_s, batch)
    name = f"peer, {processes} processes, {commit_interval_s} s, batches of {batch}"
    return Contender(name, command, processes=processes)


PLAIN_FAUST = Contender(
    "plain Faust",
    (sys.executable, "-m", "benchmarks.stream.rivals.plain_faust"),
    snapshot="backfilled",
)


@asynccontextmanager
async def running(arena, contender, *coming):
    """Started on a fresh copy of the population. `coming` are the loads that it will get."""
    arena.restore(contender.snapshot)
    settings, env = arena.fresh_settings(contender.export)
    if contender is PLAIN_FAUST:
        await _store_as_hashes(arena, settings, coming)
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(Cluster(settings))
        producer = await stack.enter_async_context(Producer(settings.kafka))
        await cluster.ensure_topics()
        children = []
        for number in range(contender.processes):
            log = arena.folder / f"{settings.kafka.group}-{number}.log"
            children.append(Child(contender.name, contender.command, log, env))
            stack.callback(children[-1].kill)
        run = Run(arena, contender, settings, cluster, producer, children)
        await run.wait_until_ready()
        yield run


async def sweep(arena):
    """Saves Retainer's state on any ordinary day: everyone was scored when the last day closed."""
    async with running(arena, retainer("backfilled")):
        arena.save("swept")
    arena.restore("swept")


class Run:
    def __init__(self, arena, contender, settings, cluster, producer, children):
        self.contender, self.settings, self.children = contender, settings, children
        self.cluster, self.producer = cluster, producer
        self.workers = [psutil.Process(child.process.pid) for child in children]
        servers = {
            "model": arena.servers[contender.export],
            "redis": arena.redis,
            "kafka": arena.kafka,
        }
        self.processes = {"worker": self.workers} | {
            name: [psutil.Process(server.process.pid)] for name, server in servers.items()
        }

    async def wait_until_ready(self):
        while self.contender.export == "ours":
            status = await read_status(self.settings)
            if any(worker.partitions for worker in status.workers) and not status.sweeping:
                return
            self.children[0].check()
            await asyncio.sleep(0.5)
        await asyncio.sleep(4 * self.contender.processes)  # for the group to settle

    async def throughput(self, load):
        """The events wait in Kafka while the contender is suspended; then the clock starts."""
        starts, events = await self._ends("scores"), sum(map(len, load.values()))
        for worker in self.workers:
            worker.suspend()
        for feed, rows in load.items():
            await self.producer.deliver(
                self.settings.kafka.topic(feed), to_messages(rows, feed, self.settings)
            )
        before, started_s = self._cpu_s(), time.time()
        for worker in self.workers:
            worker.resume()
        await self._until_quiet(starts)
        cpu_s, scores = self._cpu_s(), await self._read(starts)
        seconds = max(record.timestamp for record in scores) / 1000 - started_s
        last = {record.key.decode(): json.loads(record.value) for record in scores}
        assert last.keys() == set(loads.subscribers_in(load)), "not everyone was scored"
        return {
            "events": events,
            "events_per_s": events / seconds,
            "scores_per_event": len(scores) / events,
            "cpu_us": {name: (cpu_s[name] - before[name]) / events * 1e6 for name in cpu_s},
            "worker_mb": sum(worker.memory_info().rss for worker in self.workers) / 1e6,
        }, {name: [score[model]["probability"] for model in MODELS] for name, score in last.items()}

    async def latency(self, load, events_per_s, seconds):
        """From when each event was due, however late the sender, to its alert's arrival."""
        starts, score_starts = await self._ends("alerts"), await self._ends("scores")
        events = sum(map(len, load.values()))
        ticks = int(min(seconds, events / events_per_s) / TICK_S)
        messages = {feed: to_messages(rows, feed, self.settings) for feed, rows in load.items()}
        gc.collect(), gc.disable()  # a pause of the sender would count against the contender
        due_s, sending, started_s = {}, [], time.time() + 0.1
        for tick in range(ticks):
            await asyncio.sleep(started_s + tick * TICK_S - time.time())
            for feed, listed in messages.items():
                per_tick = events_per_s * TICK_S * len(listed) / events
                some = listed[int(tick * per_tick) : int((tick + 1) * per_tick)]
                due_s |= {key: started_s + tick * TICK_S for key, _ in some}
                sent = self.producer.deliver(self.settings.kafka.topic(feed), some)
                sending.append(asyncio.create_task(sent))
        await asyncio.gather(*sending)
        gc.enable()
        await self._until_quiet(score_starts)
        waits_ms = [alert.timestamp - 1000 * due_s[alert.key] for alert in await self._read(starts)]
        p50, p99 = np.percentile(waits_ms, [50, 99]).tolist()
        return {"events_per_s": events_per_s, "alerts": len(waits_ms), "p50_ms": p50, "p99_ms": p99}

    async def _ends(self, name):
        partitions = await self.cluster.partitions([self.settings.kafka.topic(name)])
        return {p: extent.end for p, extent in (await self.cluster.extents(partitions)).items()}

    async def _until_quiet(self, starts):
        seen = starts
        while True:
            await asyncio.sleep(QUIET_S)
            for child in self.children:
                child.check()
            before, seen = seen, await self._ends("scores")
            if seen == before != starts:
                return

    async def _read(self, starts):
        return [
            record async for part in self.cluster.read(starts, until_end=True) for record in part
        ]

    def _cpu_s(self):
        return {
            name: sum(sum(p.cpu_times()[:2]) for p in of) for name, of in self.processes.items()
        }


async def _store_as_hashes(arena, settings, coming):
    """Only the subscribers that it will see: all of them would take minutes to write."""
    ids = list({name for load in coming for name in loads.subscribers_in(load)})
    async with Connection(settings.redis) as redis:
        hashes = as_hashes(await read_profiles(redis, ids))
    pipeline = arena.client.pipeline(transaction=False)
    for key, fields in hashes.items():
        pipeline.hset(key, mapping=fields)
    pipeline.execute()
    arena.hash_bytes = np.mean([arena.client.memory_usage(key, 0) for key in list(hashes)[:1000]])
