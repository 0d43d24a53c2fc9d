"""Whether an event costs more among ten times the subscribers. Both get as many events.

Usage: python -m benchmarks.stream.scale [SUBSCRIBERS], the smaller number; 100,000 by default.
"""

import asyncio
import sys

from benchmarks.stream import loads
from benchmarks.stream.arena import open_arena
from benchmarks.stream.contest import retainer, running, sweep

ROUNDS = 5


async def measure(arena, active):
    """The median run by CPU time, on the events of that many subscribers."""
    await sweep(arena)
    warm_up, events = loads.split_warm_up(loads.sample(arena.events, active))
    runs = []
    for _ in range(ROUNDS):
        async with running(arena, retainer()) as run:
            await run.throughput(warm_up)
            runs.append((await run.throughput(loads.far_apart(events)))[0])
    return sorted(runs, key=lambda run: sum(run["cpu_us"].values()))[ROUNDS // 2]


def main(subscribers):
    print(
        "| Subscribers | Events | Events/s | Worker µs | Model | Redis | Kafka | All | Worker MB |"
    )
    print("|--:" * 9 + "|")
    active = None
    for size in (subscribers, 10 * subscribers):
        with open_arena(size) as arena:
            active = active or len(loads.subscribers_in(arena.events))
            run = asyncio.run(measure(arena, active))
        costs = run["cpu_us"].values()
        cells = [f"{number:,.0f}" for number in (size, run["events"], run["events_per_s"])]
        cells += [f"{cost:.1f}" for cost in (*costs, sum(costs))] + [f"{run['worker_mb']:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
