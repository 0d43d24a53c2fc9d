"""All that is known of one subscriber, for their page and for a call-centre screen."""

import asyncio

from retainer.alerts.explain import Explanation, explain
from retainer.dashboard.monitor import Monitor
from retainer.features.builder import build_features
from retainer.insights.alert_log import AlertFilter, find_alerts
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.profiles.changes import Changes, Erased
from retainer.profiles.merge import merge
from retainer.schemas.contract import ModelName
from retainer.schemas.errors import RetainerError
from retainer.schemas.ids import stored_id
from retainer.schemas.outputs import Alert
from retainer.scoring.subscriber import SubscriberView, view_subscriber
from retainer.scoring.versions import resolve_versions
from retainer.store.migration import check_readable
from retainer.store.profiles import read_profiles

_ALERTS_SHOWN = 100
_EXPLAIN_TIMEOUT_S = 5


class SubscriberReport(SubscriberView):
    explanations: dict[ModelName, Explanation] = {}
    alerts: list[Alert] = []  # the newest first, withheld ones too
    problem: str | None = None  # why there are no explanations


async def read_subscriber(monitor: Monitor, subscriber_id: str) -> SubscriberReport | None:
    """None for someone unknown or erased. Needs Redis; does without the model server."""
    settings = monitor.settings
    subscriber_id = stored_id(subscriber_id, settings.country)
    calendar = (await check_readable(monitor.redis, settings)).calendar(settings.all_feeds)
    profile = await read_profiles(monitor.redis, [subscriber_id])
    if (day := monitor.recorder.erased.get(subscriber_id)) is not None:
        # Redis may not have heard yet, or may have been restored from before.
        merge(profile, Changes(profile.ids, erasures=[Erased(0, day)]))
    if (view := view_subscriber(profile, calendar, settings.alerts)) is None:
        return None
    report = SubscriberReport(*(getattr(view, field) for field in view.__struct_fields__))
    wanted = AlertFilter(subscriber_id=subscriber_id)
    report.alerts = find_alerts(monitor.database, wanted, _ALERTS_SHOWN).alerts
    try:
        async with asyncio.timeout(_EXPLAIN_TIMEOUT_S):
            report.explanations = await _explanations(monitor, profile, calendar)
    except RetainerError as error:
        report.problem = str(error)
    except TimeoutError:
        report.problem = f"The model server did not answer within {_EXPLAIN_TIMEOUT_S} s."
    return report


async def _explanations(
    monitor: Monitor, profile: Profiles, calendar: Calendar
) -> dict[ModelName, Explanation]:
    attributes = monitor.settings.attributes
    live = (await resolve_versions(monitor.serving, monitor.settings)).live
    features = build_features(profile, calendar, attributes)
    found = await asyncio.gather(
        *(explain(monitor.serving, served, profile, features, [0]) for served in live.values())
    )
    return {model: explanations[0] for model, explanations in zip(live, found, strict=True)}
