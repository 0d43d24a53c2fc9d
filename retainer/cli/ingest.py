"""`backfill` and `send`: users' files into Redis or Kafka."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retainer.cli.app import FILES, app

if TYPE_CHECKING:
    from retainer.files.history import History


@app.command(rich_help_panel=FILES)
def backfill(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A history folder.")],
    skip_lost: Annotated[
        bool, typer.Option("--skip-lost", help="Then move past events that Kafka no longer holds.")
    ] = False,
) -> None:
    """Load history straight into Redis. It raises no alerts. Fails if over 1% is rejected."""
    import asyncio

    from retainer.files.history import open_history
    from retainer.files.report import print_report
    from retainer.jobs import backfill as loading
    from retainer.settings.load import load_settings

    settings = load_settings()
    erased = asyncio.run(loading.erased_subscribers(settings))
    with open_history([folder], settings) as history:
        print_report(history.report)
        with _progress("Loading", history.subscriber_count) as advance:
            asyncio.run(loading.backfill(history, settings, erased, advance))
        kind = "simulated subscribers" if history.simulated else "subscribers"
        typer.echo(f"Loaded {history.subscriber_count:,} {kind}.")
        _report_too_old(history)
    if skip_lost:
        skipped = asyncio.run(loading.skip_lost(settings))
        typer.echo(f"Moved past lost events in {skipped} partitions.")
    history.report.check_rejections()


@app.command(rich_help_panel=FILES)
def send(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
) -> None:
    """Send files into the input topics. Fails if over 1% of a source's rows are rejected."""
    import asyncio

    from retainer.files.history import open_history
    from retainer.files.report import print_report
    from retainer.jobs.send import send as send_history
    from retainer.kafka.cluster import Cluster
    from retainer.kafka.producer import Producer
    from retainer.settings.load import load_settings
    from retainer.stream.erasures import read_erasures

    async def run() -> None:
        async with Cluster(settings) as cluster, Producer(settings.kafka) as producer:
            await cluster.ensure_topics()
            with open_history(paths, settings) as history:
                print_report(history.report)
                history.distrust_undated(await read_erasures(cluster, settings))
                with _progress("Sending", None) as advance:
                    sent = await send_history(history, producer, settings, advance)
                for source, count in sent.items():
                    noun = "message" if count == 1 else "messages"
                    typer.echo(f"Sent {count:,} {noun} to {settings.kafka.topic(source)}.")
                _report_too_old(history)
                history.report.check_rejections()

    settings = load_settings()
    asyncio.run(run())


def _report_too_old(history: "History") -> None:
    from retainer.jobs.send import window_starts
    from retainer.schemas.days import to_date

    for feed, start in window_starts(history).items():
        if rows := history.rows_before(feed, start):
            typer.echo(f"{rows:,} rows of {feed} are too old: the window starts {to_date(start)}.")


@contextmanager
def _progress(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)
