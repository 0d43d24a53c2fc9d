"""`retainer models`: list, shadow, compare, promote and roll back."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any

import typer

from retainer.cli.app import FILES, app
from retainer.cli.inspect import AsJson
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.errors import RetainerError

if TYPE_CHECKING:
    from retainer.schemas.outputs import Score
    from retainer.serving.rollout import Rollout
    from retainer.settings.root import Settings

models = typer.Typer(help="List versions, try one in shadow, promote and roll back.")
app.add_typer(models, name="models", rich_help_panel=FILES)

Model = Annotated[ModelName, typer.Argument(metavar="MODEL", help=" or ".join(MODELS) + ".")]
Seconds = Annotated[
    float, typer.Option("--timeout", min=1, help="Seconds to wait for each model server.")
]
Offline = Annotated[
    bool,
    typer.Option("--offline", help="Model servers that do not answer are stopped: do not wait."),
]
_TIMEOUT_S = 180
_COMPARED_SCORES = 200_000  # more would add nothing to a correlation


@models.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_versions(as_json)


@models.command("list")
def list_versions(as_json: AsJson = False) -> None:
    """Show every version with its labels and validation metrics."""
    from retainer.cli._reports import print_json, print_versions
    from retainer.serving.catalogue import catalogue
    from retainer.settings.load import load_settings

    settings = load_settings()
    entries = catalogue(settings)
    if as_json:
        print_json(entries)
    elif entries:
        print_versions(entries)
    else:
        typer.echo(f"{settings.serving.models} holds no models. `retainer train DIR` makes them.")


@models.command()
def shadow(
    model: Model,
    version: Annotated[int | None, typer.Argument(min=1, help="The newest, if not given.")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the shadow run.")] = False,
    timeout_s: Seconds = _TIMEOUT_S,
    offline: Offline = False,
) -> None:
    """Score with a candidate beside the live version. It raises no alerts."""
    _roll(
        lambda it: it.stop_shadow(model) if stop else it.shadow(model, version), timeout_s, offline
    )


@models.command()
def compare(
    model: Annotated[ModelName | None, typer.Argument(metavar="[MODEL]", help="Or all.")] = None,
    hours: Annotated[float, typer.Option(min=0, max=24 * 365, help="How far back to look.")] = 24,
    as_json: AsJson = False,
) -> None:
    """Compare a candidate's recent scores with the live version's."""
    import asyncio

    from retainer.cli._reports import print_comparison, print_json
    from retainer.insights.shadow import compare_shadow
    from retainer.settings.load import load_settings

    scores = asyncio.run(_shadowed_scores(load_settings(), hours))
    found = [c for name in ([model] if model else MODELS) if (c := compare_shadow(scores, name))]
    if not found:
        raise RetainerError(
            f"No active line has a shadow score from the last {hours:g} hours. They come with "
            f"the events and sweeps that follow `retainer models shadow {model or 'MODEL'}`."
        )
    if as_json:
        print_json(found)
    else:
        for comparison in found:
            print_comparison(comparison)


@models.command()
def promote(
    model: Model,
    version: Annotated[
        int | None, typer.Argument(min=1, help="The one in shadow, if not given.")
    ] = None,
    timeout_s: Seconds = _TIMEOUT_S,
    offline: Offline = False,
) -> None:
    """Make a version live. Workers switch without a restart, and rescore everyone."""
    _roll(lambda rollout: rollout.promote(model, version), timeout_s, offline)


@models.command()
def rollback(model: Model, timeout_s: Seconds = _TIMEOUT_S, offline: Offline = False) -> None:
    """Return to the version that was live before this one."""
    _roll(lambda rollout: rollout.roll_back(model), timeout_s, offline)


def _roll(
    step: Callable[["Rollout"], Coroutine[Any, Any, None]], timeout_s: float, offline: bool
) -> None:
    import asyncio

    from retainer.serving.rollout import Rollout
    from retainer.settings.load import load_settings

    asyncio.run(step(Rollout(load_settings(), timeout_s, typer.echo, offline)))


async def _shadowed_scores(settings: "Settings", hours: float) -> list["Score"]:
    import time

    from retainer.kafka.cluster import Cluster
    from retainer.kafka.formats.output_reader import OutputReader
    from retainer.schemas.outputs import Score

    reader, since_ms = OutputReader(Score, settings), int((time.time() - hours * 3600) * 1000)
    async with Cluster(settings) as cluster:
        recent = await cluster.offsets_since([settings.kafka.topic("scores")], since_ms)
        starts = {
            partition: max(recent[partition], extent.end - _COMPARED_SCORES // len(recent))
            for partition, extent in (await cluster.extents(recent)).items()
        }
        scores = []
        async for records in cluster.read(starts, until_end=True):
            values = [record.value for record in records]
            await reader.prepare(values)
            scores += [score for score in map(reader.read, values) if score and score.shadow]
        return scores
