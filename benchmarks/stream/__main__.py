"""Times all three side by side, prints a table and writes build/bench.json."""

import argparse
import asyncio
import json
import os
import platform
from functools import partial

import numpy as np

from benchmarks.stream import loads
from benchmarks.stream.arena import BUILD, open_arena
from benchmarks.stream.contest import PLAIN_FAUST, peer, retainer, running, sweep
from benchmarks.stream.table import print_table

ORDERS = {"far_apart": loads.far_apart, "side_by_side": loads.side_by_side}
# The peer is credited with its best setting for each measure: (processes, commit interval, batch).
PEER_FOR_THROUGHPUT = [peer(1, 0.5, 1024), peer(2, 0.5, 512), peer(2, 0.5, 1024)]
PEER_FOR_LATENCY = [peer(1, 0.005), peer(1, 0.02), peer(2, 0.005)]
ROUNDS = 3  # runs of one contender differ by a tenth
PLAIN_FAUST_SUBSCRIBERS = 6000  # it would take many minutes over all of them
LATENCY_S = 15
TOLERANCE = 1e-5


async def throughput(arena, contender, warm_up, load):
    async with running(arena, contender, warm_up, load) as run:
        await run.throughput(warm_up)
        measured, scores = await run.throughput(load)
    print(f"  {contender.name}: {measured['events_per_s']:,.0f} events/s", flush=True)
    return measured | {"setting": contender.name, "scores": scores}


async def latency(arena, contender, warm_up, load, events_per_s):
    async with running(arena, contender) as run:
        await run.throughput(warm_up)
        measured = await run.latency(load, events_per_s, LATENCY_S)
    print(f"  {contender.name}: p99 {measured['p99_ms']:,.0f} ms", flush=True)
    return measured | {"setting": contender.name}


async def contest(measure, settings, score):
    """Finds the peer's best setting, and then runs it and Retainer in turns.

    Returns the median run of each by `score`, with all of its runs' scores under "runs".
    """
    tried = {contender: score(await measure(contender)) for contender in settings}
    contenders = (retainer(), max(tried, key=tried.get))
    rounds = [[await measure(contender) for contender in contenders] for _ in range(ROUNDS)]
    ranked = (sorted(runs, key=score) for runs in zip(*rounds, strict=True))
    return [runs[ROUNDS // 2] | {"runs": [abs(score(run)) for run in runs]} for runs in ranked]


async def compare_throughput(arena, order, warm_up, events):
    measure = partial(throughput, arena, warm_up=warm_up, load=order(events))
    ours, best = await contest(measure, PEER_FOR_THROUGHPUT, lambda run: run["events_per_s"])
    few = order(loads.sample(events, PLAIN_FAUST_SUBSCRIBERS))
    plain = await throughput(arena, PLAIN_FAUST, loads.sample(warm_up, 500), few)
    expected = ours.pop("scores")
    difference = max(
        np.abs(np.array(list(scores.values())) - [expected[name] for name in scores]).max()
        for scores in (best.pop("scores"), plain.pop("scores"))
    )
    assert difference < TOLERANCE, f"The scores differ by {difference}"
    return {"retainer": ours, "peer": best, "plain_faust": plain, "largest_difference": difference}


async def measure(arena):
    warm_up, events = loads.split_warm_up(arena.events)
    await arena.save_for_the_peer()
    await sweep(arena)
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
    paced = partial(
        latency, arena, warm_up=warm_up, load=loads.one_each(events), events_per_s=rates["peer"] / 2
    )
    ours, best = await contest(paced, PEER_FOR_LATENCY, lambda run: -run["p99_ms"])
    results["latency"] = {"retainer": ours, "peer": best}
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subscribers", type=int, default=200_000)
    subscribers = parser.parse_args().subscribers
    with open_arena(subscribers) as arena:
        results = asyncio.run(measure(arena))
    machine = {"cores": os.cpu_count(), "python": platform.python_version()}
    results = {"simulated_subscribers": subscribers, "machine": machine, **results}
    (BUILD.parent / "bench.json").write_text(json.dumps(results, indent=2) + "\n")
    print_table(results)


if __name__ == "__main__":
    main()
