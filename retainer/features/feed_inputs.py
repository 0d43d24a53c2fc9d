"""The model inputs that each kind of feed gives."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from retainer.features.activity import BEFORE, MONTH, SILENT, UNKNOWN, WEEK, usual_gaps
from retainer.features.usage import FeedSummary, UsageSummary
from retainer.schemas.contract import ModelInput
from retainer.schemas.feeds import Feed, FeedKind, Feeds

Column: TypeAlias = NDArray[np.float32]

ANY = "any"  # in place of a feed's name: use of any kind


def _change(span: int) -> Callable[[FeedSummary, Column], Column]:
    def log_ratio(summary: FeedSummary, floors: Column) -> Column:
        now, before = (np.log(summary.means[:, of] + floors) for of in (span, BEFORE))
        return np.asarray(now - before)

    return log_ratio


def _zero_days(summary: FeedSummary) -> Column:
    month = summary.states[:, -30:]
    known = (month != UNKNOWN).any(axis=1)
    return np.where(known, (month == SILENT).sum(axis=1), np.nan).astype(np.float32)


# Each gives [n, field].
_OF_FIELDS: dict[str, Callable[[FeedSummary, Column], Column]] = {
    "mean_30d": lambda summary, _: summary.means[:, MONTH],
    "change_7d": _change(WEEK),
    "change_30d": _change(MONTH),
    "latest": lambda summary, _: summary.latest,
}
_OF_ACTIVITY: dict[str, Callable[[FeedSummary | UsageSummary], Column]] = {
    "active_7d": lambda summary: summary.active_share[:, WEEK],
    "active_30d": lambda summary: summary.active_share[:, MONTH],
    "active_before": lambda summary: summary.active_share[:, BEFORE],
    "idle_days": lambda summary: summary.idle_days,
}
_OF_FEED: dict[str, Callable[[FeedSummary], Column]] = {
    **_OF_ACTIVITY,
    "usual_gap_days": lambda summary: usual_gaps(summary.states),
    "idle_over_gap": lambda summary: summary.idle_days / usual_gaps(summary.states),
    "days_at_zero": lambda summary: summary.idle_days,  # since it was last above
    "zero_days_30d": _zero_days,
}


class _Statistics(NamedTuple):
    of_fields: tuple[str, ...]
    of_feed: tuple[str, ...]


_BY_KIND: dict[FeedKind, _Statistics] = {
    "totals": _Statistics(("mean_30d", "change_7d", "change_30d"), tuple(_OF_ACTIVITY)),
    "sparse": _Statistics(
        ("mean_30d", "change_30d", "latest"),
        ("active_30d", "idle_days", "usual_gap_days", "idle_over_gap"),
    ),
    "level": _Statistics(
        ("mean_30d", "change_7d", "change_30d", "latest"), ("days_at_zero", "zero_days_30d")
    ),
}


def usage_inputs(feeds: Feeds) -> list[ModelInput]:
    of_any = (
        ModelInput(f"{ANY}.{name}", "derived", _activity_group(name)) for name in _OF_ACTIVITY
    )
    return [*(column for feed in feeds for column in _inputs(feed)), *of_any]


def usage_numbers(usage: UsageSummary, feeds: Feeds) -> dict[str, Column]:
    numbers = {f"{ANY}.{name}": compute(usage) for name, compute in _OF_ACTIVITY.items()}
    unknown = np.full(len(usage.as_of), np.nan, np.float32)
    for feed in feeds:
        names, statistics = _names(feed, feed.field_names, feed.kind), _BY_KIND[feed.kind]
        if (summary := usage.feeds.get(feed)) is None:
            numbers |= dict.fromkeys(names, unknown)
            continue
        floors = np.array([field.floor for field in feed.fields], np.float32)
        tables = [_OF_FIELDS[name](summary, floors) for name in statistics.of_fields]
        columns = [table[:, at] for at in range(len(floors)) for table in tables]
        columns += [_OF_FEED[name](summary) for name in statistics.of_feed]
        numbers.update(zip(names, columns, strict=True))
    return numbers


def _inputs(feed: Feed) -> Iterator[ModelInput]:
    statistics = _BY_KIND[feed.kind]
    for field in feed.fields:
        for name in statistics.of_fields:
            yield ModelInput(
                feed.input_name(field.name, name), "derived", field.group or feed.group
            )
    for name in statistics.of_feed:
        group = _activity_group(name) if feed.pattern_group else feed.group
        yield ModelInput(f"{feed.name}.{name}", "derived", group)


@cache
def _names(feed: Feed, *_declaration: object) -> list[str]:
    return [column.name for column in _inputs(feed)]


def _activity_group(statistic: str) -> str:
    return "silence" if statistic == "idle_days" else "active_days"
