"""`retainer export`."""

from pathlib import Path
from typing import Annotated

import typer

from retainer.cli.app import OPERATE, app


@app.command(rich_help_panel=OPERATE)
def export(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Ends in .csv or .parquet.")],
) -> None:
    """Write everyone's current scores, and who may be contacted, for a campaign tool."""
    import asyncio

    from retainer.insights.export import export_scores
    from retainer.schemas.days import today
    from retainer.settings.load import load_settings
    from retainer.store.connection import Connection
    from retainer.store.migration import check_readable
    from retainer.store.profiles import all_profiles

    async def run() -> int:
        async with Connection(settings.redis) as redis:
            calendar, day = (
                (await check_readable(redis, settings)).calendar(settings.all_feeds),
                today(settings.time_zone),
            )
            return await export_scores(all_profiles(redis), settings.alerts, calendar, day, path)

    settings = load_settings()
    rows = asyncio.run(run())
    typer.echo(f"Wrote {rows:,} subscribers to {path}. Contact only those marked contactable.")
