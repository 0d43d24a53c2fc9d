"""Brings the verdicts on alerts up to date, for the dashboard and for `retainer outcomes`."""

import datetime
from functools import partial

from retainer.dashboard.recorder import Recorder
from retainer.insights.alert_log import count_alerts
from retainer.insights.database import Database, missed_warning, open_database
from retainer.insights.outcomes import Judged, Outcomes, summarise_judged, with_waiting
from retainer.insights.verdicts import judge_due
from retainer.kafka.cluster import Cluster
from retainer.schemas.days import today
from retainer.settings.root import Settings
from retainer.store.connection import Connection
from retainer.store.profiles import read_profiles
from retainer.store.state import read_state


async def read_outcomes(settings: Settings, since: datetime.date) -> Outcomes:
    """Needs no dashboard, and disturbs none that is running."""
    with open_database(settings.dashboard.store) as database:
        async with Cluster(settings) as cluster, Connection(settings.redis) as redis:
            await cluster.ensure_topics()
            await Recorder(database, settings).catch_up(cluster)
            await judge(database, redis, settings)
        return report(database, summarise_judged(database, since), since)


async def judge(database: Database, redis: Connection, settings: Settings) -> int:
    state = await read_state(redis)
    if not state.marked:
        return 0  # an emptied Redis knows nobody, which says nothing of what they did
    read = partial(read_profiles, redis)
    return await judge_due(
        database, read, state.calendar(settings.all_feeds), settings, today(settings.time_zone)
    )


def report(
    database: Database, judged: Judged, since: datetime.date = datetime.date.min
) -> Outcomes:
    rules = with_waiting(judged, count_alerts(database, since))
    warning = missed_warning(database)
    return Outcomes(rules, [warning] if warning else [])
