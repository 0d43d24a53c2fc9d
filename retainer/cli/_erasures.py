"""Who has been erased, for the commands that otherwise need no server."""

import asyncio

from retainer.insights.alert_log import erased_days, record_erasures
from retainer.insights.database import FILE_NAME, open_database
from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.schemas.ids import stored_id
from retainer.settings.root import Settings


def note_locally(settings: Settings, days: dict[str, int]) -> None:
    """In the dashboard's store, if it is here: `train` reads that while `up` is stopped."""
    if (settings.dashboard.store / FILE_NAME).exists():
        with open_database(settings.dashboard.store) as database, database:
            record_erasures(database, days)


def erased_ids(settings: Settings) -> set[str]:
    erased = asyncio.run(_from_kafka(settings)) if settings.kafka.servers else set()
    if (settings.dashboard.store / FILE_NAME).exists():
        with open_database(settings.dashboard.store) as database:
            erased |= {stored_id(name, settings.country) for name in erased_days(database)}
    return erased


async def _from_kafka(settings: Settings) -> set[str]:
    from retainer.kafka.cluster import Cluster
    from retainer.stream.erasures import read_erasures

    try:
        async with Cluster(settings) as cluster:
            exists = await cluster.has_topic(settings.kafka.topic("erasures"))
            return set(await read_erasures(cluster, settings)) if exists else set()
    except UnavailableError as error:
        raise RetainerError(
            f"Cannot tell who has been erased: {error}. If the files hold none of them, add "
            "--skip-erasures."
        ) from None
