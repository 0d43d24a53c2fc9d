"""`retainer simulate` and `retainer check`."""

from pathlib import Path
from typing import Annotated

import typer

from retainer.cli.app import FILES, app


@app.command(rich_help_panel=FILES)
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    subscribers: Annotated[int, typer.Option(help="Counting those who join or leave.")] = 20_000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same people.")] = 0,
) -> None:
    """Write a history folder of simulated subscribers, ending yesterday."""
    from retainer.history import simulator
    from retainer.schemas.days import to_date, today
    from retainer.settings.load import load_settings

    yesterday = today(load_settings().time_zone) - 1
    simulator.simulate(folder, subscribers, seed, last_day=yesterday)
    typer.echo(f"Wrote {subscribers:,} simulated subscribers to {folder}, to {to_date(yesterday)}.")


@app.command(rich_help_panel=FILES)
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="DIR", help="A history folder, or files.")],
) -> None:
    """Show what the files hold, what would be rejected, and whether their ids match up."""
    from retainer.files.history import open_history
    from retainer.files.preview import preview
    from retainer.files.report import report_lines
    from retainer.settings.load import load_settings

    with open_history(paths, load_settings()) as history:
        typer.echo("\n".join([*report_lines(history.report), "", *preview(history)]))
