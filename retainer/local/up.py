"""`retainer up`."""

import asyncio
import time

from rich.console import Console

from retainer.local.stack import Stack, open_stack
from retainer.schemas.errors import RetainerError
from retainer.schemas.loading import STATE_FOLDER, load_settings
from retainer.store.connection import public_address
from retainer.stream.status import read_status


def run_up() -> None:
    console = Console(highlight=False, markup=False, soft_wrap=True)
    with open_stack(STATE_FOLDER, load_settings()) as stack:
        stack.start_servers()
        with console.status("Starting"):
            stack.wait()
            stack.start_worker()
            stack.start_dashboard()
            stack.wait()
        print_addresses(console, stack)
        while True:
            try:
                _keep_watch(console, stack)
            except RetainerError:
                if not stack.worker_needs_backfill():
                    raise
                # The servers stay up, or there would be nothing to backfill into.
                console.print(stack.worker.output().splitlines()[-1], style="red")
                console.print("The worker will start again once that is done.")
                while asyncio.run(read_status(stack.settings)).needs_backfill:
                    time.sleep(2)
                stack.worker.start()


def _keep_watch(console: Console, stack: Stack) -> None:
    asyncio.run(stack.wait_for_worker())
    for problem in asyncio.run(read_status(stack.settings)).problems:
        console.print(problem, style="yellow")
    console.print("Retainer is up. Ctrl-C stops it.", style="bold")
    while True:
        stack.check()
        time.sleep(0.5)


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
