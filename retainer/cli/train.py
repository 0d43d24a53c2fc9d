"""`retainer train`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from retainer.cli.app import FILES, app

SkipErasures = Annotated[
    bool, typer.Option("--skip-erasures", help="The files hold no erased subscriber: do not ask.")
]


@app.command(rich_help_panel=FILES)
def train(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A history folder.")],
    preset: Annotated[
        Literal["default", "paper"] | None,
        typer.Option(help="'paper' builds both networks as they were published."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, help="The same seed gives the same models.")
    ] = 0,
    skip_erasures: SkipErasures = False,
) -> None:
    """Train both models on a history folder, and write a report."""
    from retainer.cli._erasures import erased_ids
    from retainer.serving.repository import ModelRepository
    from retainer.settings.load import load_settings

    settings = load_settings()
    if preset:
        chosen = settings.training.model_copy(update={"preset": preset})
        settings = settings.model_copy(update={"training": chosen})
    erased = set() if skip_erasures else erased_ids(settings)
    os.environ["KERAS_BACKEND"] = "tensorflow"  # only it can export, whatever the user prefers
    from retainer.training import pipeline

    done = pipeline.train(
        folder, settings, seed=seed, erased=erased, progress=lambda line: typer.echo(line, err=True)
    )
    repository = ModelRepository(settings.serving.models)
    for model, found in done.findings.items():
        version, metrics = done.versions[model], found.description.metrics
        typer.echo(
            f"{model} version {version} ({repository.standing(model, version)}): "
            f"AUC {metrics['auc']:.3f} (LightGBM {metrics['lightgbm_auc']:.3f}), "
            f"lift {metrics['lift_top_2']:.1f} in the top 2%"
            f"{', on simulated subscribers' * found.description.simulated}"
        )
        for warning in found.warnings:
            typer.echo(f"  Warning: {warning}")
    for line in [*pipeline.skip_lines(done.skipped), f"Report: {done.report}"]:
        typer.echo(line)
