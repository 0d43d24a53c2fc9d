"""Makes Redis and Kafka agree: at a start, and after Redis has restarted or failed over."""

from collections import defaultdict
from collections.abc import Container, Iterable
from contextlib import suppress

from retainer.alerts.decide import subject_of
from retainer.alerts.quotas import claim_for
from retainer.kafka.cluster import Cluster, Extent
from retainer.kafka.formats.output_reader import OutputReader
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes
from retainer.profiles.rule_state import RuleState
from retainer.schemas.days import to_day, today
from retainer.schemas.errors import NeedsBackfillError
from retainer.schemas.ids import stored_id
from retainer.schemas.outputs import Alert
from retainer.settings.root import Settings
from retainer.settings.rules import Rule
from retainer.store import state as stored
from retainer.store.commit import Update, merge_quietly
from retainer.store.connection import Connection
from retainer.store.ledger import RedisLedger
from retainer.store.state import EmptiedError, Partition, State, read_state
from retainer.stream.erasures import apply_erasures, read_erasures
from retainer.stream.opt_outs import restore_opt_outs

_CLOCK_MARGIN_MS = 600_000  # workers' clocks may differ by this much


class LostEventsError(NeedsBackfillError):
    def __init__(self, partition: Partition, offset: int, extent: Extent) -> None:
        cause = "retention has deleted" if offset < extent.first else "Kafka has lost"
        super().__init__(
            f"Redis needs {partition[0]} partition {partition[1]} from offset {offset}, and Kafka "
            f"holds {extent.first} to {extent.end}: {cause} events. Run `retainer backfill DIR "
            "--skip-lost` on history that covers the gap; then start the workers again."
        )


async def check_marker(redis: Connection, cluster: Cluster, settings: Settings) -> None:
    """Marks a new deployment, and refuses one that had profiles and has lost them."""
    had_workers = await cluster.group_has_committed()  # first: workers mark before they commit
    if not (await read_state(redis)).marked:
        if had_workers:
            raise EmptiedError
        await stored.mark(redis, today(settings.time_zone))


async def starting_offsets(
    redis: Connection, cluster: Cluster, partitions: Iterable[Partition]
) -> dict[Partition, int]:
    """Where Redis needs each partition to be read from."""
    state = await read_state(redis)  # before the extents, which other workers' progress is within
    if not state.marked:
        raise EmptiedError
    extents = await cluster.extents(partitions)
    if new := {p: extent.first for p, extent in extents.items() if state.offset(p) is None}:
        await stored.start_offsets(redis, new)
        return await starting_offsets(redis, cluster, extents)
    for partition, offset in lost_offsets(state, extents).items():
        raise LostEventsError(partition, offset, extents[partition])
    return {partition: state.offset(partition) or 0 for partition in extents}


async def recover(redis: Connection, cluster: Cluster, settings: Settings) -> None:
    """Tells Redis again of erasures, opt-outs and alerts sent, in case it came back older."""
    state = await read_state(redis)
    await stored.refuse_eviction(redis)
    await apply_erasures(redis, await read_erasures(cluster, settings))
    await restore_opt_outs(redis, cluster, settings)
    restarted = [bucket for bucket in state.buckets if bucket.restarted]
    known_ms = min((int(b.fields.get("alerts_known_ms", 0)) for b in restarted), default=None)
    if known_ms is not None:
        await remember_sent_alerts(redis, cluster, settings, known_ms - _CLOCK_MARGIN_MS)
    await stored.mark_recovered(redis, state)


async def remember_sent_alerts(
    redis: Connection,
    cluster: Cluster,
    settings: Settings,
    since_ms: int,
    only: Container[str] | None = None,
) -> None:
    topics = [*settings.alert_topics, settings.kafka.topic("withheld")]
    reader = OutputReader(Alert, settings)
    async for records in cluster.read_all(topics, since_ms):
        values, alerts = [record.value for record in records], []
        await reader.prepare(values)
        for alert in filter(None, map(reader.read, values)):
            with suppress(ValueError):
                alert.subscriber_id = stored_id(alert.subscriber_id, settings.country)
                alerts += [alert] * (only is None or alert.subscriber_id in only)
        await remember_alerts(redis, settings, alerts)


async def remember_alerts(redis: Connection, settings: Settings, alerts: list[Alert]) -> None:
    """Starts the cooldowns, and takes the places in caps and budgets, that Redis has no note of."""
    contacts: defaultdict[str, list[Alert]] = defaultdict(list)
    for alert in sorted(alerts, key=lambda alert: alert.as_of):
        if alert.withheld in (None, "holdout"):
            contacts[alert.subscriber_id].append(alert)

    async def note(update: Update) -> None:
        profiles, claims = update.profiles, []
        for row, (name, details) in enumerate(zip(profiles.ids, profiles.details, strict=True)):
            for alert in contacts[name]:
                rule, day = _rule_of(alert, settings), to_day(alert.as_of)
                state = details.alerts.get(alert.rule) or RuleState()
                if day > max(state.fired_on, profiles.fixed["erased_through"][row]):
                    subject = subject_of(profiles, row, settings.alerts, day)
                    raised_on = to_day(alert.raised_at.date())
                    claims.append(
                        claim_for(alert.rule, rule, settings.alerts, subject, state, raised_on)
                    )
                    state.record(rule, day, None)
                    details.alerts[alert.rule], update.write[row] = state, True
        await RedisLedger(redis).claim(claims)

    await merge_quietly(redis, Changes(list(contacts)), EMPTY_CALENDAR, note)


def _rule_of(alert: Alert, settings: Settings) -> Rule:
    """One that has been renamed or removed since has still contacted someone."""
    rule = settings.rules.get(alert.rule)
    if rule and rule.model == alert.model:
        return rule
    return Rule(model=alert.model, top_percent=100, cooldown_days=1)


def lost_offsets(state: State, extents: dict[Partition, Extent]) -> dict[Partition, int]:
    offsets = {partition: state.offset(partition) for partition in extents}
    return {
        partition: offset
        for partition, offset in offsets.items()
        if offset is not None and not extents[partition].first <= offset <= extents[partition].end
    }
