"""`demo`, `init` and `up`."""

from contextlib import suppress
from typing import Annotated

import typer

from retainer.cli.app import START, app
from retainer.cli.logs import survive_full_disk
from retainer.schemas.errors import RetainerError


@app.command(rich_help_panel=START)
def demo(
    exit_after: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Stop this long after events start to flow."),
    ] = None,
) -> None:
    """Run the whole system on simulated subscribers, with nothing to configure."""
    from retainer.local.demo import run_demo

    survive_full_disk()
    with suppress(KeyboardInterrupt):
        run_demo(exit_after)


@app.command(rich_help_panel=START)
def init() -> None:
    """Write a commented retainer.toml."""
    from retainer.settings.example import example_settings
    from retainer.settings.load import settings_path

    path = settings_path()
    if path.exists():
        raise RetainerError(f"{path} exists already. Move it away to get a fresh one.")
    path.write_text(example_settings(), encoding="utf-8")
    typer.echo(f"Wrote {path}. Next: `retainer check DIR` on a folder of your history.")


@app.command(rich_help_panel=START)
def up() -> None:
    """Run the whole system on this machine, with its state in ./.retainer."""
    from retainer.local.up import run_up

    survive_full_disk()
    with suppress(KeyboardInterrupt):
        run_up()
