"""`migrate` and `repair`."""

from pathlib import Path
from typing import Annotated

import typer

from retainer.cli.app import OPERATE, app


@app.command(rich_help_panel=OPERATE)
def migrate() -> None:
    """Respell the stored ids as `country` has them, and merge one number's profiles."""
    import asyncio

    from retainer.settings.load import load_settings
    from retainer.store import migration
    from retainer.store.connection import Connection

    async def run() -> int:
        async with Connection(settings.redis) as redis:
            return await migration.migrate(redis, settings)

    settings = load_settings()
    typer.echo(f"The store is up to date. {asyncio.run(run()):,} ids were respelt.")


@app.command(rich_help_panel=OPERATE)
def repair(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A history folder.")
    ] = None,
) -> None:
    """Rebuild damaged profiles from history and from Kafka. Consent and cooldowns are kept."""
    import asyncio
    from contextlib import nullcontext

    from retainer.files.history import open_history
    from retainer.files.report import print_report
    from retainer.jobs import repair as repairing
    from retainer.kafka.cluster import Cluster
    from retainer.schemas.text import printable
    from retainer.settings.load import load_settings
    from retainer.store.connection import Connection

    async def run() -> None:
        async with Connection(settings.redis) as redis, Cluster(settings) as cluster:
            if not (ids := await repairing.find_damaged(redis, settings)):
                typer.echo("No profile is damaged.")
                return
            await cluster.ensure_topics()
            with open_history([folder], settings) if folder else nullcontext() as history:
                if history:
                    print_report(history.report)
                lacking = set(await repairing.repair(redis, cluster, settings, ids, history))
        for name in ids:
            partly = " from Kafka alone; a backfill adds the rest" * (name in lacking)
            typer.echo(f"Repaired {printable(name)}{partly}.")

    settings = load_settings()
    asyncio.run(run())
