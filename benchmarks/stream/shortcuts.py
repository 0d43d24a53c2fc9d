"""What the MessagePack scanner and the byte patches gain, end to end, with an append-only file.

Usage: python -m benchmarks.stream.shortcuts
"""

import asyncio
import statistics
import sys
from dataclasses import replace

import polars as pl

from benchmarks.stream import loads
from benchmarks.stream.arena import open_arena
from benchmarks.stream.contest import retainer, running, sweep
from benchmarks.stream.rivals.packed import FEEDS

SUBSCRIBERS = 100_000
STARTS, LOADS = 3, 3  # of each contender, and of each start


def without(shortcut):
    command = (sys.executable, "-m", "benchmarks.stream.rivals.without", shortcut)
    return replace(retainer(), name=f"Without the {shortcut}", command=command)


async def runs_of(arena, contender):
    warm_up, events = loads.split_warm_up(arena.events)
    async with running(arena, contender) as run:
        arena.client.config_set("appendonly", "yes")
        await run.throughput(warm_up)
        while arena.client.info("persistence")["aof_rewrite_in_progress"]:
            await asyncio.sleep(0.2)
        for more in range(LOADS):
            raised = {
                feed: rows.with_columns(pl.col(FEEDS[feed].field_names[0]) + more)
                for feed, rows in events.items()
            }
            yield (await run.throughput(loads.far_apart(raised)))[0]


async def compare(arena, contenders):
    runs = {contender.name: [] for contender in contenders}
    for contender in contenders * STARTS:
        runs[contender.name] += [run async for run in runs_of(arena, contender)]
    print("| | Events/s | Lowest | Highest | Worker µs | Redis µs |\n|---|--:|--:|--:|--:|--:|")
    for name, own in runs.items():
        rates = [run["events_per_s"] for run in own]
        cells = [f"{of(rates):,.0f}" for of in (statistics.median, min, max)]
        for process in ("worker", "redis"):
            cells.append(f"{statistics.median(run['cpu_us'][process] for run in own):.1f}")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with open_arena(SUBSCRIBERS) as arena:
        asyncio.run(sweep(arena))
        asyncio.run(compare(arena, [retainer(), without("scanner"), without("patches")]))
