"""The `retainer` command. Each command imports what it needs when it runs, so --help is quick."""

import gc
import importlib
import pkgutil
import sys

import typer

from retainer.cli.app import app
from retainer.cli.logs import quiet_libraries
from retainer.schemas.errors import RetainerError
from retainer.schemas.text import printable


def main() -> None:
    quiet_libraries()
    _tune_memory()
    try:
        load_commands()(prog_name="retainer")
    except RetainerError as error:
        typer.echo(_message(error), err=True)
        sys.exit(error.exit_status)
    except OSError as error:  # a full disk, a read-only folder
        sys.exit(_message(error))
    except ModuleNotFoundError as error:  # the worker's image holds only a worker's packages
        sys.exit(
            f"Error: this command needs a full install of Retainer, and {error.name} is absent."
        )


def _message(error: Exception) -> str:
    """It may quote a file's name or its cells."""
    return "\n".join(map(printable, f"Error: {error}".split("\n")))


def _tune_memory() -> None:
    # Batches make many small objects and few cycles; by default a quarter of the time is lost.
    gc.set_threshold(50_000)
    # glibc keeps freed blocks up to the largest that it has seen freed (mallopt(3)). Otherwise
    # each batch's buffers go back to the system, and are faulted in again page by page.
    bytes(32_000_000)


def load_commands() -> typer.Typer:
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):  # those hold no commands, and are slow to import
            importlib.import_module(f"{__name__}.{module.name}")
    return app
