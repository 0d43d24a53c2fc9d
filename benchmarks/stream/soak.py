"""Whether a worker's memory stays flat. It prints a row of a Markdown table every five minutes.

Usage: python -m benchmarks.stream.soak [MINUTES], 30 by default.

Each minute raises everyone's totals for today: half of them in one burst, and the rest in a
trickle. A thousand subscribers change their plan meanwhile, and a hundred messages are bad.
"""

import asyncio
import json
import sys
import time

import polars as pl

from benchmarks.stream import loads
from benchmarks.stream.arena import open_arena
from benchmarks.stream.contest import retainer, running, sweep
from benchmarks.stream.rivals.packed import FEEDS
from retainer.jobs.send import to_messages
from retainer.jobs.status import read_status

SUBSCRIBERS = 200_000
TICKS = 200  # a minute
ROW_MINUTES = 5


def messages_of(minute, events, settings):
    """By topic."""
    messages = {
        feed: to_messages(
            rows.with_columns(pl.col(FEEDS[feed].field_names[0]) + minute), feed, settings
        )
        for feed, rows in loads.far_apart(events).items()
    }
    names = events["calls"][loads.ID].sample(1000, seed=minute)
    messages["subscribers"] = [
        (name.encode(), json.dumps({loads.ID: name, "plan": f"plan {minute}"}).encode())
        for name in names
    ]
    messages["handsets"] = [(b"bad", b"{%d" % number) for number in range(100)]
    return {settings.kafka.topic(source): listed for source, listed in messages.items()}


async def play_minute(run, messages, started_s):
    """Returns the worker's resident megabytes at each tick."""
    sizes = []
    for tick in range(TICKS):
        first, last = (TICKS + tick if tick else 0), TICKS + tick + 1
        for topic, listed in messages.items():
            some = listed[len(listed) * first // (2 * TICKS) : len(listed) * last // (2 * TICKS)]
            await run.producer.deliver(topic, some)
        await asyncio.sleep(started_s + 60 * (tick + 1) / TICKS - time.time())
        run.children[0].check()
        sizes.append(run.workers[0].memory_info().rss / 1e6)
    return sizes


async def soak(arena, minutes):
    await sweep(arena)
    print("| Minutes | Events so far | Mean MB | Peak MB | Lag |\n|--:|--:|--:|--:|--:|")
    async with running(arena, retainer()) as run:
        started_s, sizes, sent = time.time(), [], 0
        for minute in range(1, minutes + 1):
            messages = messages_of(minute, arena.events, run.settings)
            sizes += await play_minute(run, messages, started_s + 60 * (minute - 1))
            sent += sum(map(len, messages.values()))
            if minute % ROW_MINUTES == 0 or minute == minutes:
                lag, mean = (await read_status(run.settings)).lag, sum(sizes) / len(sizes)
                print(
                    f"| {minute} | {sent:,} | {mean:.0f} | {max(sizes):.0f} | {lag:,} |", flush=True
                )
                sizes = []


if __name__ == "__main__":
    with open_arena(SUBSCRIBERS) as arena:
        asyncio.run(soak(arena, int(sys.argv[1]) if sys.argv[1:] else 30))
