"""What there is to say about a subscriber's usage, in their own numbers."""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from retainer.alerts.facts import Facts, Phrase, amount, counted
from retainer.features.activity import ACTIVE, BEFORE, MONTH, UNKNOWN, WEEK
from retainer.schemas.feeds import Feed, FeedKind, Measure
from retainer.schemas.predictions import PREDICTIONS

_NOTABLE_CHANGE = 0.15
_NOTABLE_IDLE_DAYS = 3
_LONG_IDLE_DAYS = 14  # from here on, every fall in the month's usage only restates the silence
_HUGE_CHANGE = 9  # a percentage of next to nothing would mislead
_UNUSUAL_SHARE = 0.65  # a level is high or low if it is beyond this share of subscribers
_OVERDUE_GAPS = 1.5
_SPAN_DAYS = {WEEK: 7, MONTH: 30}

_ACTIVITY = frozenset({"activity"})


def usage_phrase(facts: Facts, group: str) -> Phrase | None:
    """None if the group is not one of usage."""
    feed = next((feed for feed in facts.features.feeds if _measures(feed, group)), None)
    if feed is None and group not in _OF_ANY_USE:
        return None
    if facts.idle_days >= _LONG_IDLE_DAYS and (feed is None or feed.use):
        return _silence(facts)
    if feed is None:
        return _OF_ANY_USE[group](facts)
    own = _BY_KIND[feed.kind](facts, feed) if group == feed.group else None
    return own or _usage(facts, feed, _measures(feed, group))


def _measures(feed: Feed, group: str) -> list[Measure]:
    fields = (field for field in feed.fields if (field.group or feed.group) == group)
    return feed.measures.get(group) or [Measure(field.title, (field.name,)) for field in fields]


def _topics(feed: Feed, fields: tuple[str, ...]) -> frozenset[str]:
    return frozenset(feed.field_named(name).group or feed.group for name in fields)


class _Series(NamedTuple):
    feed: Feed
    measure: Measure
    means: list[float]  # by span

    @classmethod
    def of(cls, facts: Facts, feed: Feed, measure: Measure) -> "_Series":
        """A sum that lacks a field in some span is unknown there, or it would be a fall."""
        summary = facts.features.usage.feeds.get(feed)
        places = [feed.field_names.index(name) for name in measure.fields]
        fields = summary.means[facts.row].T[places].tolist() if summary else []
        sent = [means for means in fields if not all(map(math.isnan, means))]
        return cls(feed, measure, list(map(sum, zip(*sent, strict=True))) or [math.nan] * 3)

    def amount(self, span: int) -> str:
        days = 30 if self.feed.kind == "sparse" else 1
        return amount(days * self.means[span], self.feed.field_named(self.measure.fields[0]).unit)

    def rate(self, span: int) -> str:
        per = {"totals": " a day", "sparse": " a month", "level": ""}[self.feed.kind]
        return self.amount(span) + per


def _usage(facts: Facts, feed: Feed, measures: list[Measure]) -> Phrase:
    """A group's effect may come from a change or from the level, and the model does not say which.

    A fall is told first and then a low level; where the outcome is welcome, a rise and a high one.
    """
    topics = _topics(feed, measures[0].fields)
    known = [_Series.of(facts, feed, measure) for measure in measures]
    known = [series for series in known if not math.isnan(series.means[MONTH])]
    if not known:
        return Phrase(f"no record of {measures[0].subject} in 30 days", topics, False)
    changes = [change for series in known if (change := _change(series, facts.idle_days))]
    upwards = PREDICTIONS[facts.description.model].is_welcome
    if changes and changes[0][1] == upwards:
        return Phrase(changes[0][0], topics)
    series = max(known, key=lambda series: series.means[MONTH] > 0)
    subject, level = series.measure.subject, f"at {series.rate(MONTH)}"
    if series.means[MONTH] and _is_unusual(facts, series, upwards):
        return Phrase(f"{subject} {'high' if upwards else 'low'} {level}", topics)
    steady = f"{subject} {level}" if series.means[MONTH] else f"no {subject} in 30 days"
    return Phrase(changes[0][0] if changes else steady, topics, False)


def _is_unusual(facts: Facts, series: _Series, upwards: bool) -> bool:
    """Whether it is high, or else low, among the subscribers that the version was validated on."""
    name = series.feed.input_name(series.measure.fields[-1], "mean_30d")
    reference, value = facts.description.references.get(name), facts.number(name)
    if reference is None or math.isnan(value):
        return False
    shares, at = reference.shares[:-1], bisect_right(reference.edges, value)
    return sum(shares[:at] if upwards else shares[at + 1 :]) > _UNUSUAL_SHARE * sum(shares)


def _change(series: _Series, idle_days: float) -> tuple[str, bool] | None:
    """The month, or the week where that says much more, against the days before. True is up."""
    means, subject = series.means, series.measure.subject
    usual = means[BEFORE]
    if not usual > 0:
        started = f"{subject} up from none to {series.rate(MONTH)}"
        return (started, True) if usual == 0 and means[MONTH] > 0 else None
    week, month = (means[span] / usual - 1 for span in (WEEK, MONTH))
    # A week without any use is the silence's to report.
    by_week = abs(week) > max(1.5 * abs(month), 2 * _NOTABLE_CHANGE) and not idle_days >= 7
    span, change = (WEEK, week) if by_week and series.feed.kind != "sparse" else (MONTH, month)
    within = f"in {_SPAN_DAYS[span]} days"
    if means[span] == 0:
        return f"no {subject} {within}", False
    if change > _HUGE_CHANGE:
        before, now = series.amount(BEFORE), series.rate(span)
        return f"{subject} up from {before} to {now} {within}", True
    if abs(change) < _NOTABLE_CHANGE:
        return None
    direction = "up" if change > 0 else "down"
    return f"{subject} {direction} {abs(max(change, -0.99)):.0%} {within}", change > 0


def _active_days(facts: Facts) -> Phrase:
    if facts.idle_days >= 7:
        return _silence(facts)
    usage = facts.features.usage
    shares = usage.active_share[facts.row].tolist()
    span = WEEK if shares[WEEK] < shares[MONTH] - 2 * _NOTABLE_CHANGE else MONTH
    days = usage.activity[facts.row, -_SPAN_DAYS[span] :]
    active, known = int((days == ACTIVE).sum()), int((days != UNKNOWN).sum())
    if not known:
        return Phrase("no record of use in 30 days", _ACTIVITY, False)
    out_of = f"the last {known} days" if known == len(days) else counted(known, "recent day")
    changed = abs(shares[span] - shares[BEFORE]) >= _NOTABLE_CHANGE
    changed = changed and round(shares[BEFORE] * known) != active
    usually = f", usually {shares[BEFORE] * known:.0f}" if changed else ""
    return Phrase(f"active on {active} of {out_of}{usually}", _ACTIVITY, changed)


def _silence(facts: Facts) -> Phrase:
    if facts.idle_days >= _NOTABLE_IDLE_DAYS:
        return Phrase(f"no activity for {counted(facts.idle_days, 'day')}", _ACTIVITY)
    stopped = (_stopped(facts, feed) for feed in facts.features.feeds if feed.pattern_group)
    return next(filter(None, stopped), None) or _active_days(facts)


def _stopped(facts: Facts, feed: Feed) -> Phrase | None:
    """Someone who has never used a feed has not stopped using it."""
    summary = facts.features.usage.feeds.get(feed)
    if summary is None or not (summary.active_share[facts.row] > 0).any():
        return None
    if not (idle := float(summary.idle_days[facts.row])) >= _NOTABLE_IDLE_DAYS:
        return None
    fields = feed.use or feed.field_names
    noun = feed.noun if len(fields) == len(feed.fields) else feed.field_named(fields[0]).title
    return Phrase(f"no {noun} for {counted(idle, 'day')}", _topics(feed, fields))


def _lapsed(facts: Facts, feed: Feed) -> Phrase | None:
    """Only where the silence is long for this line."""
    idle, share = (facts.number(f"{feed.name}.{name}") for name in ("idle_days", "active_before"))
    return _stopped(facts, feed) if idle >= 7 and idle * share >= _OVERDUE_GAPS else None


def _overdue(facts: Facts, feed: Feed) -> Phrase | None:
    idle, gap = (facts.number(f"{feed.name}.{name}") for name in ("idle_days", "usual_gap_days"))
    if math.isnan(gap):
        return _stopped(facts, feed) if idle >= 30 else None
    if idle >= _OVERDUE_GAPS * gap and (stopped := _stopped(facts, feed)):
        return stopped._replace(text=f"{stopped.text}, usually every {counted(gap, 'day')}")
    return None


def _at_zero(facts: Facts, feed: Feed) -> Phrase | None:
    run, days = (facts.number(f"{feed.name}.{name}") for name in ("days_at_zero", "zero_days_30d"))
    topics = frozenset({feed.group})
    if run >= _NOTABLE_IDLE_DAYS:
        return Phrase(f"{feed.noun} at zero for {counted(run, 'day')}", topics)
    if days >= _NOTABLE_IDLE_DAYS:
        return Phrase(f"{feed.noun} at zero on {days:.0f} of the last 30 days", topics)
    return None


_OF_ANY_USE = {"active_days": _active_days, "silence": _silence}
# What says more than a change in the averages, where it applies.
_BY_KIND: dict[FeedKind, Callable[[Facts, Feed], Phrase | None]] = {
    "totals": _lapsed,
    "sparse": _overdue,
    "level": _at_zero,
}
