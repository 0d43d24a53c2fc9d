"""Commands that change a running system."""

from datetime import datetime
from typing import Annotated

import typer

from retainer.cli.app import OPERATE, app
from retainer.schemas.errors import RetainerError


@app.command(rich_help_panel=OPERATE)
def erase(ids: Annotated[list[str], typer.Argument(metavar="ID...")]) -> None:
    """Forget subscribers, for good. Only an opt-out is kept. Later events start a fresh profile."""
    import asyncio

    from retainer.cli._erasures import note_locally
    from retainer.jobs.erase import erase as erase_subscribers
    from retainer.kafka.cluster import Cluster
    from retainer.kafka.one_off_producer import OneOffProducer
    from retainer.schemas.ids import stored_id, typed_id
    from retainer.schemas.text import printable
    from retainer.settings.load import load_settings
    from retainer.store.connection import Connection
    from retainer.store.migration import ensure_migrated
    from retainer.store.profiles import read_profiles

    async def run() -> None:
        names = list(dict.fromkeys(stored_id(text, settings.country) for text in ids))
        async with (
            Connection(settings.redis) as redis,
            Cluster(settings) as cluster,
            OneOffProducer(settings.kafka) as producer,
        ):
            await ensure_migrated(redis, settings)
            profiles = await read_profiles(redis, names)
            known = dict(zip(names, profiles.holds_data() | profiles.damaged(), strict=True))
            for name in names:
                if not known[name]:
                    typed_id(name, settings.country)
            days = await erase_subscribers(redis, cluster, producer, settings, names)
        for name, was_known in known.items():
            shown = printable(name)
            nothing = f"Nothing was found for {shown}. Its erasure is recorded all the same."
            typer.echo(f"Erased {shown}." if was_known else nothing)
        note_locally(settings, days)

    settings = load_settings()
    asyncio.run(run())


@app.command(rich_help_panel=OPERATE)
def close_day(
    day: Annotated[
        datetime | None, typer.Argument(formats=["%Y-%m-%d"], help="Yesterday, if not given.")
    ] = None,
) -> None:
    """Close a day without waiting for the grace period. Silent subscribers are then rescored."""
    import asyncio

    from retainer.profiles.calendar import Calendar
    from retainer.schemas.days import NO_DAY, to_date, to_day, today
    from retainer.settings.load import load_settings
    from retainer.store.calendar import update_calendar
    from retainer.store.connection import Connection

    settings = load_settings()
    yesterday = today(settings.time_zone) - 1
    through = to_day(day.date()) if day else yesterday
    if through > yesterday:
        raise RetainerError(f"{to_date(through)} is not over yet in {settings.time_zone}.")

    async def close() -> Calendar:
        async with Connection(settings.redis) as redis:
            return await update_calendar(redis, settings.all_feeds, through)

    closed = {
        f.name: days.closed for f, days in asyncio.run(close()).items() if days.closed > NO_DAY
    }
    for name, last in closed.items():
        typer.echo(
            f"{name}: closed through {to_date(last)}{' (its newest day)' * (last < through)}"
        )
    if not closed:
        typer.echo("No feed has records yet.")


@app.command(rich_help_panel=OPERATE)
def accept_level(name: Annotated[str, typer.Argument(metavar="FEED")]) -> None:
    """Take a feed's shortfall of records as its new usual level. Those missing become silent."""
    import asyncio

    from retainer.schemas.days import to_date
    from retainer.settings.load import load_settings
    from retainer.store.calendar import update_calendar
    from retainer.store.connection import Connection

    settings = load_settings()
    feeds = {feed.name: feed for feed in settings.all_feeds}
    if (feed := feeds.get(name)) is None:
        raise RetainerError(f"{name!r} is none of the feeds: {', '.join(feeds)}.")

    async def accept() -> str:
        async with Connection(settings.redis) as redis:
            before = (await update_calendar(redis, settings.all_feeds))[feed]
            if (since := before.short_since()) is None:
                return f"{name}: its last closed day is not short of records."
            after = (await update_calendar(redis, settings.all_feeds, accept=[feed]))[feed]
        if after.short_since() == since:
            raise RetainerError(f"The {name} feed has no records to go by since {to_date(since)}.")
        return f"{name}: the level since {to_date(since)} is now the usual one."

    typer.echo(asyncio.run(accept()))


@app.command(rich_help_panel=OPERATE)
def release(rule: Annotated[str, typer.Argument(metavar="RULE")]) -> None:
    """Let a rule that fired at several times its usual rate send what is still due."""
    import asyncio

    from retainer.settings.load import load_settings
    from retainer.store.connection import Connection
    from retainer.store.storms import release_rule

    async def run() -> bool:
        async with Connection(load_settings().redis) as redis:
            return await release_rule(redis, rule)

    if not asyncio.run(run()):
        raise RetainerError(f"No rule {rule!r} is held. `retainer status` names those that are.")
    typer.echo(f"Released {rule}. Workers are scoring everyone again.")


@app.command(rich_help_panel=OPERATE)
def replay() -> None:
    """Send again the dead letters that the present settings accept."""
    import asyncio

    from retainer.jobs.replay import Replayed, replay_dead_letters
    from retainer.kafka.cluster import Cluster
    from retainer.kafka.one_off_producer import OneOffProducer
    from retainer.settings.load import load_settings

    async def run() -> Replayed:
        async with Cluster(settings) as cluster, OneOffProducer(settings.kafka) as producer:
            return await replay_dead_letters(cluster, producer, settings)

    settings = load_settings()
    replayed = asyncio.run(run())
    typer.echo(f"Sent {replayed.sent:,} again. {replayed.still_bad.total():,} are still refused.")
    for reason, count in replayed.still_bad.most_common(10):
        typer.echo(f"{count:>9,}  {reason!r}")
