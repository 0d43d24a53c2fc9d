"""`retainer simulate` and `retainer check`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from retainer.cli.app import FILES, app


@app.command(rich_help_panel=FILES)
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    subscribers: Annotated[int, typer.Option(help="Counting those who join or leave.")] = 20_000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same people.")] = 0,
    record_days: Annotated[
        int, typer.Option(min=0, help="Write this many last days' calls as single records.")
    ] = 0,
) -> None:
    """Write a history folder of simulated subscribers, ending yesterday."""
    from retainer.history import simulator
    from retainer.schemas.days import to_date, today
    from retainer.settings.load import load_settings

    yesterday = today(load_settings().time_zone) - 1
    simulator.simulate(folder, subscribers, seed, last_day=yesterday, record_days=record_days)
    typer.echo(f"Wrote {subscribers:,} simulated subscribers to {folder}, to {to_date(yesterday)}.")


@app.command(rich_help_panel=FILES)
def check(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR]", help="A history folder, or files.")
    ] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Preview this input topic's newest messages.")
    ] = None,
) -> None:
    """Show what files or a topic hold, what would be rejected, and whether ids match up."""
    if bool(paths) == bool(topic):
        raise typer.BadParameter("Name a history folder or files, or give --topic.")
    typer.echo("\n".join(asyncio.run(_check_topic(topic)) if topic else _check_files(paths or [])))


async def _check_topic(name: str) -> list[str]:
    from retainer.jobs.preview_topic import preview_topic
    from retainer.kafka.cluster import Cluster
    from retainer.settings.load import load_settings

    settings = load_settings()
    async with Cluster(settings) as cluster:
        return await preview_topic(cluster, settings, name)


def _check_files(paths: list[Path]) -> list[str]:
    from retainer.files.history import open_history
    from retainer.files.preview import preview
    from retainer.files.report import report_lines
    from retainer.settings.load import load_settings

    with open_history(paths, load_settings()) as history:
        return [*report_lines(history.report), "", *preview(history)]
