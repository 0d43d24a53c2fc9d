"""`retainer demo`: simulated subscribers through the whole system."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from rich.console import Console
from rich.text import Text

from retainer.files.history import History, open_history
from retainer.history.simulator import simulate
from retainer.jobs import send
from retainer.jobs.backfill import backfill
from retainer.kafka.cluster import Cluster
from retainer.kafka.producer import Producer
from retainer.local.demo_models import demo_models
from retainer.local.demo_token import users_token
from retainer.local.stack import Stack, open_stack
from retainer.local.up import print_addresses
from retainer.schemas.days import to_date, today
from retainer.schemas.errors import UnavailableError
from retainer.schemas.outputs import Alert
from retainer.schemas.predictions import PREDICTIONS
from retainer.settings.root import Settings
from retainer.store.calendar import update_calendar
from retainer.store.connection import Connection
from retainer.store.state import Partition

_SUBSCRIBERS = 8000
_LIVE_DAYS = 3  # older days would be too stale to alert on
_EVENTS_PER_S = 600  # slow enough to read along
_SENDS_PER_S = 10
_SHOW_RATE_EVERY_S = 3
_SETTINGS = {
    "worker": {"grace_hours": 24 * (_LIVE_DAYS + 1)},  # the replayed days are not overdue
    "alerts": {
        "holdout_percent": 10,
        "value_attribute": "monthly_revenue",
        "stale_after_days": _LIVE_DAYS + 1,  # it may run past midnight
    },
}

console = Console(highlight=False, markup=False, soft_wrap=True)


def run_demo(exit_after_s: float | None) -> None:
    console.print("Retainer demo. Every subscriber here is simulated.", style="bold")
    token = users_token()
    with (
        tempfile.TemporaryDirectory(prefix="retainer-demo-") as scratch,
        open_stack(Path(scratch), Settings(), partial(console.print, style="yellow")) as stack,
    ):
        models = shutil.copytree(demo_models(console), Path(scratch) / "models")
        console.print("Starting Kafka, Redis, the model server, a worker and the dashboard")
        dashboard = {"store": f"{scratch}/store"} | ({"token": token} if token else {})
        own = {"serving": {"models": str(models)}, "dashboard": dashboard}
        stack.start_servers(alone_with=_SETTINGS | own)
        settings, folder = stack.settings, Path(scratch) / "history"
        yesterday = today(settings.time_zone) - 1
        simulate(folder, _SUBSCRIBERS, seed=2, last_day=yesterday, record_days=_LIVE_DAYS + 1)
        with open_history([folder], settings) as history:
            stack.wait()
            stack.start_worker()
            stack.start_dashboard()
            asyncio.run(backfill(history, settings, {}, last_day=yesterday - _LIVE_DAYS))
            console.print(f"Backfilled 180 days of {history.subscriber_count:,} subscribers")
            stack.wait()
            asyncio.run(_show(stack, history, yesterday, exit_after_s))


async def _show(stack: Stack, history: History, last_day: int, exit_after_s: float | None) -> None:
    is_up = asyncio.Event()

    async def play() -> None:
        await is_up.wait()
        print_addresses(console, stack)
        needs = "your dashboard.token" if stack.settings.dashboard.token else "no token"
        console.print(f"The dashboard asks for {needs}.")
        with suppress(TimeoutError):
            async with asyncio.timeout(exit_after_s):
                await asyncio.gather(
                    _stream(stack.settings, history, last_day), _print_alerts(stack.settings)
                )

    tasks = map(asyncio.create_task, (play(), stack.supervise(), _watch(stack, is_up)))
    done, _ = await asyncio.wait(list(tasks), return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*done)


async def _stream(settings: Settings, history: History, last_day: int) -> None:
    step = _EVENTS_PER_S // _SENDS_PER_S
    async with Producer(settings.kafka) as producer, Connection(settings.redis) as redis:
        for day in range(last_day - _LIVE_DAYS + 1, last_day + 1):
            console.print(f"Streaming {to_date(day)}", style="bold")
            for source, frame in send.in_order(history, day, day):
                messages = send.to_messages(frame, source, settings)
                for start in range(0, len(messages), step):
                    topic, some = settings.kafka.topic(source), messages[start : start + step]
                    sent = _retry_until_available(partial(producer.deliver, topic, some))
                    await asyncio.gather(sent, asyncio.sleep(1 / _SENDS_PER_S))
            # The sweep then finds those who were silent.
            await _retry_until_available(partial(update_calendar, redis, settings.all_feeds, day))
    console.print("All events are sent. It keeps running until Ctrl-C.", style="bold")


async def _print_alerts(settings: Settings) -> None:
    positions: dict[Partition, int] = {}

    async def follow() -> None:
        async with Cluster(settings) as cluster:
            starts = dict.fromkeys(await cluster.partitions(settings.alert_topics), 0) | positions
            async for records in cluster.read(starts, until_end=False):
                for record in records:
                    positions[record.topic, record.partition] = record.offset + 1
                    _print_alert(msgspec.json.decode(record.value, type=Alert))

    await _retry_until_available(follow)


def _print_alert(alert: Alert) -> None:
    kind = (f"{alert.rule:<10}", "green" if PREDICTIONS[alert.model].is_welcome else "red")
    facts = f"{alert.subscriber_id}  {alert.probability:>4.0%}  "
    console.print(Text.assemble(kind, facts, "; ".join(alert.reasons)))


async def _watch(stack: Stack, is_up: asyncio.Event) -> None:
    shown_at = time.monotonic()
    async for reports in stack.worker_reports():
        for report in reports:
            if report.partitions:
                is_up.set()
            is_due = time.monotonic() - shown_at >= _SHOW_RATE_EVERY_S
            if is_due and report.events_per_s and report.latency_ms is not None:
                shown_at, rate = time.monotonic(), f"{report.events_per_s:,.0f} events/s (paced)"
                console.print(
                    f"{rate}, {report.latency_ms:.0f} ms from event to score and alert", style="dim"
                )
    stack.worker.child.check()  # it needs a backfill, and nobody else has the demo's history


async def _retry_until_available(step: Callable[[], Awaitable[object]]) -> None:
    """A server that has died is being started again."""
    while True:
        with suppress(UnavailableError):
            await step()
            return
        await asyncio.sleep(1)
