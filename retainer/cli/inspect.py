"""`status`, `tail`, `profile` and `schemas`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from retainer.cli.app import OPERATE, app
from retainer.schemas.errors import RetainerError

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Output(StrEnum):
    ALERTS = "alerts"
    SCORES = "scores"
    WITHHELD = "withheld"
    DEAD_LETTERS = "dead-letters"


@app.command(rich_help_panel=OPERATE)
def status(as_json: AsJson = False) -> None:
    """Show health, lag, model versions and addresses. Exits with 1 if a server is away."""
    import asyncio

    import msgspec

    from retainer.cli._text import print_status
    from retainer.jobs.status import read_status
    from retainer.settings.load import load_settings

    found = asyncio.run(read_status(load_settings()))
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(found)))
    else:
        print_status(found)
    raise typer.Exit(0 if found.reachable else 1)


@app.command(rich_help_panel=OPERATE)
def tail(
    topic: Output,
    from_start: Annotated[bool, typer.Option("--from-start", help="Not only new ones.")] = False,
    until_end: Annotated[bool, typer.Option("--until-end", help="Do not wait for more.")] = False,
) -> None:
    """Print an output topic as JSON lines."""
    import asyncio

    from retainer.jobs.tail import tail as read_tail
    from retainer.kafka.cluster import Cluster
    from retainer.settings.load import load_settings

    async def run() -> None:
        async with Cluster(settings) as cluster:
            async for lines in read_tail(
                cluster, settings, topic.value, from_start=from_start, until_end=until_end
            ):
                sys.stdout.buffer.writelines(line + b"\n" for line in lines)
                sys.stdout.buffer.flush()

    settings = load_settings()
    asyncio.run(run())


@app.command(rich_help_panel=OPERATE)
def profile(
    subscriber_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False
) -> None:
    """Show one subscriber: scores, attributes, handsets and the 180 days."""
    import asyncio

    import msgspec

    from retainer.cli._text import print_subscriber
    from retainer.schemas.ids import stored_id
    from retainer.scoring.subscriber import SubscriberView, view_subscriber
    from retainer.settings.load import load_settings
    from retainer.store.connection import Connection
    from retainer.store.migration import check_readable
    from retainer.store.profiles import read_profiles

    async def read() -> SubscriberView:
        async with Connection(settings.redis) as redis:
            calendar = (await check_readable(redis, settings)).calendar(settings.all_feeds)
            stored = await read_profiles(redis, [stored_id(subscriber_id, settings.country)])
        if (view := view_subscriber(stored, calendar, settings.alerts)) is None:
            opted_out = stored.details[0].opted_out(settings.alerts.opt_out_attribute)
            remark = " An opt-out is on record for it." if opted_out else ""
            raise RetainerError(f"No subscriber has the id {subscriber_id!r}.{remark}")
        return view

    settings = load_settings()
    view = asyncio.run(read())
    if as_json:
        typer.echo(msgspec.json.encode(view))
    else:
        print_subscriber(view, settings.all_feeds)


@app.command(rich_help_panel=OPERATE)
def schemas(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a JSON Schema for each topic's messages, with your attributes and field names."""
    import json

    from retainer.kafka.message_types import message_schemas
    from retainer.settings.load import load_settings

    folder.mkdir(parents=True, exist_ok=True)
    for name, schema in message_schemas(load_settings()).items():
        path = folder / f"{name}.schema.json"
        path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
        typer.echo(path)
