"""`retainer backtest`."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from retainer.cli.app import FILES, app
from retainer.cli.inspect import AsJson
from retainer.cli.train import SkipErasures
from retainer.schemas.contract import LIVE_LABEL, MODELS
from retainer.schemas.errors import RetainerError

Version = Annotated[int | None, typer.Option(min=1, help="In place of the live one.")]


def _with_version_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads options off the signature. This puts --MODEL-version in place of `**chosen`."""
    *own, _ = inspect.signature(command).parameters.values()
    option = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
    own += [option(f"{model}_version", annotation=Version) for model in MODELS]
    command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    return command


@app.command(rich_help_panel=FILES)
@_with_version_options
def backtest(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A history folder.")],
    days: Annotated[int, typer.Option(min=1, max=730, help="How many days to count.")] = 60,
    subscribers: Annotated[
        int, typer.Option(min=100, help="A larger history is sampled down to about this many.")
    ] = 20_000,
    skip_erasures: SkipErasures = False,
    as_json: AsJson = False,
    **chosen: int | None,
) -> None:
    """Show what the rules would have sent, and how well, across a range of thresholds."""
    import asyncio

    from retainer.cli._erasures import erased_ids
    from retainer.cli._reports import print_backtest, print_json
    from retainer.serving.repository import ModelRepository
    from retainer.settings.load import load_settings

    settings = load_settings()
    repository = ModelRepository(settings.serving.models)
    if not folder.exists():
        raise RetainerError(f"There is no {folder}.")
    if not (served := repository.served()):
        raise RetainerError(f"{repository.root} holds no models. Run `retainer train` first.")
    versions = {model: version for model in MODELS if (version := chosen[f"{model}_version"])}
    for model, version in (
        {m: at.labels[LIVE_LABEL] for m, at in served.items()} | versions
    ).items():
        repository.describe(model, version)  # refuses a bad one before TensorFlow has to load
    erased = set() if skip_erasures else erased_ids(settings)

    from retainer.training.backtest import run  # first, as its package quietens TensorFlow

    # isort: split
    from retainer.serving.in_process import InProcessPredictor

    found = asyncio.run(
        run.backtest(
            folder,
            settings,
            InProcessPredictor(repository, versions),
            days=days,
            subscribers=subscribers,
            erased=erased,
            tell=lambda line: typer.echo(line, err=True),
        )
    )
    (print_json if as_json else print_backtest)(found)
