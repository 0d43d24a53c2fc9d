"""`retainer up`."""

import asyncio
from functools import partial

from rich.console import Console

from retainer.jobs.status import read_status
from retainer.local.stack import Stack, open_stack
from retainer.settings.load import STATE_FOLDER, load_settings
from retainer.store.connection import public_address


def run_up() -> None:
    console = Console(highlight=False, markup=False, soft_wrap=True)
    warn = partial(console.print, style="yellow")
    with open_stack(STATE_FOLDER, load_settings(), warn) as stack:
        stack.start_servers()
        with console.status("Starting"):
            stack.wait()
            stack.start_worker()
            stack.start_dashboard()
            stack.wait()
        print_addresses(console, stack)
        asyncio.run(_keep_up(console, stack))


async def _keep_up(console: Console, stack: Stack) -> None:
    await asyncio.gather(stack.supervise(), _watch_worker(console, stack))


async def _watch_worker(console: Console, stack: Stack) -> None:
    while True:
        is_up = False
        async for reports in stack.worker_reports():
            if not is_up and (is_up := any(report.partitions for report in reports)):
                for problem in (await read_status(stack.settings)).problems:
                    console.print(problem, style="yellow")
                console.print("Retainer is up. Ctrl-C stops it.", style="bold")
        # The servers stay up, or there would be nothing to backfill into.
        console.print(stack.worker.child.last_line() or "Run `retainer backfill`.", style="red")
        console.print("The worker will start again once that is done.")
        while (await read_status(stack.settings)).needs_backfill:
            await asyncio.sleep(2)
        stack.worker.restart()


def print_addresses(console: Console, stack: Stack) -> None:
    settings = stack.settings
    addresses = {
        "Dashboard": settings.dashboard.url,
        "Kafka": settings.kafka.servers,
        "Redis": settings.redis.url and public_address(settings.redis.url.get_secret_value()),
        "Model server": settings.serving.address,
        "Logs": STATE_FOLDER / "logs",
    }
    for name, address in addresses.items():
        console.print(f"  {name:<13}{address}")
