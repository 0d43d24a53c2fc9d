"""The `retainer` command. Each command imports what it needs when it runs, so --help is quick."""

import importlib
import pkgutil
import sys

import typer

from retainer.cli.app import app
from retainer.schemas.errors import RetainerError


def main() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")  # registers its commands
    try:
        app(prog_name="retainer")
    except RetainerError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
