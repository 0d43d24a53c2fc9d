"""Times all three side by side, prints a table and writes build/bench.json."""

import argparse
import asyncio
import json
import os
import platform
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.stream import loads
from benchmarks.stream.arena import BUILD, Arena
from benchmarks.stream.contest import PLAIN_FAUST, peer, retainer, running
from benchmarks.stream.table import print_table

ORDERS = {"far_apart": loads.far_apart, "side_by_side": loads.side_by_side}
# The peer is credited with its best setting for each measure: (processes, commit interval, batch).
PEER_FOR_THROUGHPUT = [(1, 0.5, 512), (2, 0.5, 512), (2, 0.5, 1024)]
PEER_FOR_LATENCY = [(1, 0.005), (1, 0.02), (2, 0.005)]
PLAIN_FAUST_SUBSCRIBERS = 6000  # it would take many minutes over all of them
LATENCY_S = 15
TOLERANCE = 1e-5


async def throughput(arena, contender, warm_up, load):
    async with running(arena, contender, warm_up, load) as run:
        await run.throughput(warm_up)
        measured, scores = await run.throughput(load)
    print(f"  {contender.name}: {measured['events_per_s']:,.0f} events/s", flush=True)
    return measured | {"setting": contender.name}, scores


async def latency(arena, contender, warm_up, load, events_per_s):
    async with running(arena, contender) as run:
        await run.throughput(warm_up)
        measured = await run.latency(load, events_per_s, LATENCY_S)
    print(f"  {contender.name}: p99 {measured['p99_ms']:,.0f} ms", flush=True)
    return measured | {"setting": contender.name}


async def compare_throughput(arena, order, warm_up, events):
    ours, expected = await throughput(arena, retainer(), warm_up, order(events))
    peers = [
        await throughput(arena, peer(*how), warm_up, order(events)) for how in PEER_FOR_THROUGHPUT
    ]
    few = order(loads.sample(events, PLAIN_FAUST_SUBSCRIBERS))
    plain = await throughput(arena, PLAIN_FAUST, loads.sample(warm_up, 500), few)
    difference = max(
        np.abs(np.array(list(scores.values())) - [expected[name] for name in scores]).max()
        for _, scores in (*peers, plain)
    )
    assert difference < TOLERANCE, f"The scores differ by {difference}"
    best = max((measured for measured, _ in peers), key=lambda found: found["events_per_s"])
    return {
        "retainer": ours,
        "peer": best,
        "plain_faust": plain[0],
        "largest_difference": difference,
    }


async def measure(arena):
    warm_up, events = loads.split_warm_up(arena.events)
    # Retainer's state on any ordinary day: everyone was scored when the last day closed.
    async with running(arena, retainer("backfilled")):
        arena.save("swept")
    arena.restore("swept")
    results = {
        "redis_bytes": {
            "retainer": arena.backfilled_bytes,
            "with_cache": arena.bytes_per_subscriber(),
        }
    }

    for name, order in ORDERS.items():
        print(name.replace("_", " "), flush=True)
        results[name] = await compare_throughput(arena, order, warm_up, events)
    results["redis_bytes"]["plain_faust"] = arena.hash_bytes
    rates = {
        name: results["far_apart"][name]["events_per_s"]
        for name in ("retainer", "peer", "plain_faust")
    }
    results["speedup_over_peer"] = rates["retainer"] / rates["peer"]
    results["speedup_over_plain_faust"] = rates["retainer"] / rates["plain_faust"]

    print("latency", flush=True)
    paced = (warm_up, loads.one_each(events), rates["peer"] / 2)
    ours = await latency(arena, retainer(), *paced)
    peers = [await latency(arena, peer(*how), *paced) for how in PEER_FOR_LATENCY]
    results["latency"] = {"retainer": ours, "peer": min(peers, key=lambda found: found["p99_ms"])}
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subscribers", type=int, default=200_000)
    subscribers = parser.parse_args().subscribers
    BUILD.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=BUILD) as folder,
        Arena(Path(folder), subscribers) as arena,
    ):
        results = asyncio.run(measure(arena))
    machine = {"cores": os.cpu_count(), "python": platform.python_version()}
    results = {"simulated_subscribers": subscribers, "machine": machine, **results}
    (BUILD.parent / "bench.json").write_text(json.dumps(results, indent=2) + "\n")
    print_table(results)


if __name__ == "__main__":
    main()
