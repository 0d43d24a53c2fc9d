"""An operator's first day, through the commands themselves, on simulated subscribers.

Usage: python -m benchmarks.day SUBSCRIBERS. It prints a row of a Markdown table after each step.
"""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import chdir, contextmanager
from pathlib import Path

import polars as pl
import redis

from retainer.jobs.status import read_status
from retainer.local.processes import Child, retainer_command
from retainer.schemas.days import to_date, today
from retainer.schemas.feeds import SHIPPED_FEEDS
from retainer.settings.load import load_settings

BUILD = Path(__file__).parents[1] / "build"
FEEDS = [feed.name for feed in SHIPPED_FEEDS]
SOMEONE = "07000000042"
PAGES = ("/", "/alerts", "/subscribers", f"/subscriber?id={SOMEONE}", "/models")


@contextmanager
def timed(step):
    notes, started = [], time.perf_counter()
    yield notes
    print(f"| {step} | {time.perf_counter() - started:,.2f} | {', '.join(notes)} |", flush=True)


def run(*arguments):
    with timed(f"`{' '.join(map(str, arguments))}`") as notes, Path("output").open("w") as output:
        command = [str(part) for part in retainer_command(*arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=output).pid, 0)
        assert status == 0, Path("output").read_text()[-2000:]
        # A child starts with this process's peak, which says nothing of a smaller one.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            notes.append(f"{usage.ru_maxrss / 1e3:,.0f} MB")


def wait_until_idle():
    while True:
        status = asyncio.run(read_status(load_settings()))
        if status.lag == 0 and not status.sweeping:
            return status
        time.sleep(0.5)


def write_today():
    """Yesterday's usage again, dated today."""
    day, events = today(load_settings().time_zone), 0
    Path("today").mkdir()
    for feed in FEEDS:
        rows = pl.scan_parquet(f"history/{feed}/*").filter(pl.col("date") == to_date(day - 1))
        rows = rows.with_columns(date=to_date(day)).collect()
        rows.write_parquet(f"today/{feed}.parquet")
        events += len(rows)
    return events


def operate(subscribers):
    run("backfill", "history")
    with timed("The sweep of everyone"):
        wait_until_idle()
    events = write_today()
    with timed(f"A day's {events:,} events, from `send` to the last score") as notes:
        run("send", "today")
        status = wait_until_idle()
        assert sum(status.counts[f"{feed}.filled"] for feed in FEEDS) == events
        with redis.Redis.from_url(status.redis) as client:
            notes.append(f"Redis {client.info()['used_memory'] / subscribers:,.0f} bytes each")
    for arguments in (("status",), ("profile", SOMEONE), ("export", "scores.csv")):
        run(*arguments)
    for page in PAGES:
        with timed(f"Dashboard `{page}`"):
            urllib.request.urlopen(status.dashboard + page).read()


def main(subscribers):
    print("| Step | Seconds | Peak memory |\n|---|--:|--:|")
    run("--help")
    run("simulate", "history", "--subscribers", subscribers)
    with timed("Just reading the files with Polars"):
        for path in Path("history").glob("*/*.parquet"):
            pl.read_parquet(path)
    run("check", "history")
    run("train", "history")
    with timed("`up`"):
        up = Child("up", retainer_command("up"), Path("up.log"))
        up.wait_for_line("Retainer is up")
    try:
        operate(subscribers)
    finally:
        up.stop()
    run("backtest", "history")

    table = pl.read_parquet("history/subscribers/*").drop_nulls("plan").drop("date", "account_id")
    table.head(10_000).write_csv("labelled.csv")
    table.write_csv("table.csv")
    run("table", "train", "labelled.csv", "--label", "plan", "--id", "subscriber_id")
    run("table", "predict", "table.csv")


if __name__ == "__main__":
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as folder, chdir(folder):
        main(int(sys.argv[1]))
