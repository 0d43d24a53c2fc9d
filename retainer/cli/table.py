"""`retainer table train` and `retainer table predict`."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from retainer.cli.app import FILES, app
from retainer.schemas.text import printable

table = typer.Typer(help="MLT-DAE on any table with gaps.", no_args_is_help=True)
app.add_typer(table, name="table", rich_help_panel=FILES)

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        exists=True,
        help="CSV, Parquet, Avro, JSON Lines, xlsx, or a folder of parts.",
    ),
]


@table.command()
def train(
    file: File,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The class to predict.")],
    id_column: Annotated[
        str | None,
        typer.Option("--id", metavar="COLUMN", help="Names each row, and is not learnt from."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave it out. Repeatable.")
    ] = None,
    category: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Its numbers are codes. Repeatable.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="An .npz to write, not the next in models/tables.")
    ] = None,
    publish: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Also serve it as `churn`, the probability of CLASS."),
    ] = None,
    preset: Annotated[
        Literal["default", "paper"], typer.Option(help="'paper' is the network as published.")
    ] = "default",
    max_epochs: Annotated[int | None, typer.Option(min=1, help="For a quick trial.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same model.")
    ] = 0,
) -> None:
    """Learn to predict one column from the others, and to fill their gaps."""
    from retainer.settings.load import load_settings

    settings = load_settings()
    os.environ["KERAS_BACKEND"] = "tensorflow"  # only it can export
    from retainer.training.table import commands

    lines = commands.train(
        file,
        commands.Roles(label, id_column, ignore or (), category or (), publish),
        settings,
        model_path=model,
        preset=preset,
        seed=seed,
        max_epochs=max_epochs,
        progress=_progress,
    )
    typer.echo("\n".join(map(printable, lines)))


@table.command()
def predict(
    file: File,
    model: Annotated[
        Path | None, typer.Option(help="An .npz to use, not the newest in models/tables.")
    ] = None,
    filled: Annotated[
        Path | None, typer.Option(help="Write the table with its gaps filled: .csv or .parquet.")
    ] = None,
) -> None:
    """Print CSV with each row's probability of each class."""
    from retainer.files.spreadsheets import as_text
    from retainer.settings.load import load_settings
    from retainer.training.table import commands

    scores = commands.predict(
        file, load_settings(), model_path=model, filled_path=filled, progress=_progress
    )
    for number, part in enumerate(as_text(scores).iter_slices()):
        text = part.write_csv(include_header=not number, float_precision=7)
        # A file or a pipe gets the ids exactly as they are.
        sys.stdout.write(
            "\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text
        )


def _progress(line: str) -> None:
    typer.echo(printable(line), err=True)
