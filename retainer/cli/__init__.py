"""The `retainer` command. Each command imports what it needs when it runs, so --help is quick."""

import importlib
import pkgutil
import sys

import typer

from retainer.cli.app import app
from retainer.cli.logs import quiet_libraries
from retainer.schemas.errors import RetainerError


def main() -> None:
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):  # those hold no commands, and are slow to import
            importlib.import_module(f"{__name__}.{module.name}")
    quiet_libraries()
    try:
        app(prog_name="retainer")
    except (
        RetainerError,
        OSError,
    ) as error:  # OSError: a full disk, a folder that may not be written
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
