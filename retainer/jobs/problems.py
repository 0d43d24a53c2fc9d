"""The problems that `status` names, in words that say what to do. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from retainer.kafka.cluster import Extent
from retainer.profiles.calendar import FeedCalendar
from retainer.schemas.days import to_date
from retainer.schemas.feeds import Feed
from retainer.store.state import Partition
from retainer.store.workers import WorkerReport

# Replays and shuffles cause some lower totals. Single calls sent as totals cause far more.
_LOWER_SHARE, _LOWER_COUNT = 0.1, 50
_REFUSED_SHARE, _REFUSED_COUNT = 0.01, 10
_NAMED = 3


def unhealthy_days(feed: Feed, days: FeedCalendar) -> Iterator[str]:
    name, recent = feed.name, days.recently_unhealthy()
    if short := [day for day in recent if day in days.unhealthy]:
        yield (
            f"The {name} feed has too few records for {_dates(short)}. Until they arrive, no "
            "record there counts as unknown, not as silence. If those subscribers have gone for "
            f"good, run `retainer accept-level {name}`."
        )
    if broken := [(day, field) for day, field in days.broken if day in recent]:
        fields = ", ".join(feed.field_names[n] for n in sorted({field for _, field in broken}))
        yield (
            f"The {name} feed has missing values, zeros or another unit in {fields} for "
            f"{_dates({day for day, _ in broken})}. These count as unknown until the right totals "
            "arrive."
        )


def held_rules(held: Mapping[str, int]) -> Iterator[str]:
    for rule, day in held.items():
        yield (
            f"Rule {rule!r} fired at several times its usual rate on {to_date(day)}, so its "
            f"alerts are withheld. Check the feeds, then run `retainer release {rule}`."
        )


def lower_totals(feed: str, recent: Counter[str]) -> Iterator[str]:
    lower = recent[f"{feed}.lower"]
    total = sum(
        count
        for key, count in recent.items()
        if key.startswith(f"{feed}.") and ".records_" not in key
    )
    if lower >= max(_LOWER_COUNT, _LOWER_SHARE * total):
        yield (
            f"{lower / total:.0%} of recent {feed} events are lower than that day's stored total. "
            "Is a producer sending single calls or sessions? Each event must hold the day's total "
            f"so far; single ones go to the topic records.{feed}."
        )


def refused_records(feed: str, recent: Counter[str]) -> Iterator[str]:
    refused = recent[f"{feed}.records_too_late"] + recent[f"{feed}.records_too_many"]
    total = sum(count for key, count in recent.items() if key.startswith(f"{feed}.records_"))
    if share := _large_share(refused, total):
        yield (
            f"{share} recent records of {feed} came too late to be counted, or were too many, and "
            "are dead letters. If they are no repeats, run `retainer backfill` on those days."
        )


def refused_messages(recent: Counter[str], inputs: Iterable[str]) -> Iterator[str]:
    """Topic by topic, as a million good calls would hide a thousand bad subscribers."""
    unknown = recent["dead_letters.no_known_field"]
    if share := _large_share(unknown, recent["messages.subscribers"]):
        yield (
            f"{share} recent subscribers messages have no known field. Declare theirs under "
            "[attributes], or name them under [kafka.fields]; then run `retainer replay`."
        )
    for source in inputs:
        refused = recent[f"refused.{source}"] - unknown * (source == "subscribers")
        if share := _large_share(refused, recent[f"messages.{source}"]):
            yield (
                f"{share} recent {source} messages became dead letters. "
                "`retainer tail dead-letters --from-start --until-end` says why."
            )


def waiting_events(
    waited_s: float,
    extents: Mapping[Partition, Extent],
    offsets: Mapping[Partition, int],
    workers: list[WorkerReport],
    group: str,
) -> Iterator[str]:
    lag = sum(extent.high_watermark - offsets[p] for p, extent in extents.items())
    blocked = [
        p for p, extent in extents.items() if extent.end <= offsets[p] < extent.high_watermark
    ]
    unread = len(extents) - sum(worker.partitions for worker in workers)
    if blocked:
        where = _some([f"{topic} partition {number}" for topic, number in blocked])
        cause = f"An open transaction holds back {where}: its producer must commit or abort it."
    elif unread > 0:
        cause = (
            f"No worker of this deployment reads {unread} of the {len(extents)} partitions. "
            f"Does another deployment share the consumer group {group!r}?"
        )
    else:
        cause = "The workers are not keeping up, or are waiting for a server."
    if lag > 0:
        yield f"{lag:,} events are waiting, some of them for {_duration(waited_s)}. {cause}"


def unclosed_day(feed: str, day: object, waited_s: float, lag: int | None) -> str:
    cause = "Events are still waiting" if lag else "Records of its week are still arriving"
    return (
        f"The {feed} feed's day {day} has not closed for {_duration(waited_s)}, so no silence on "
        f"it is noticed. {cause}. If it is complete, run `retainer close-day`."
    )


def damaged_profiles(ids: list[str]) -> Iterator[str]:
    if ids:
        yield (
            f"Damaged profiles have been set aside, and get no scores or alerts: "
            f"{_some(list(map(repr, ids)))}. Run `retainer repair DIR`."
        )


def _large_share(count: int, total: int) -> str | None:
    """A few strays are no problem, unless they are most of what came."""
    if count > _REFUSED_SHARE * total and (count >= _REFUSED_COUNT or 2 * count >= total):
        return f"{count:,} of {max(total, count):,}"
    return None


def _dates(days: Iterable[int]) -> str:
    return ", ".join(str(to_date(day)) for day in sorted(days))


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
