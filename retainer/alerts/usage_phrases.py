"""What there is to say about a subscriber's usage, in their own numbers."""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from retainer.alerts.facts import Facts, Interest, Phrase, amount, counted
from retainer.features.activity import ACTIVE, BEFORE, MONTH, UNKNOWN, WEEK
from retainer.schemas.feeds import Feed, FeedKind, Measure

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
    feed = next((feed for feed in facts.features.calendar if _measures(feed, group)), None)
    if feed is None and group not in _OF_ANY_USE:
        return None
    if facts.idle_days >= _LONG_IDLE_DAYS and (feed is None or feed.use):
        return _silence(facts)
    if new := _new_line(facts):
        return _silence(facts) if facts.idle_days >= _NOTABLE_IDLE_DAYS else new
    if feed is None:
        return _OF_ANY_USE[group](facts)
    own = _BY_KIND[feed.kind](facts, feed) if group == feed.group else None
    return own or _usage(facts, feed, _measures(feed, group))


def _new_line(facts: Facts) -> Phrase | None:
    """The days before its first use would make every average look low, and every use a rise."""
    days_ago = facts.days_since_first_use
    if days_ago >= _SPAN_DAYS[MONTH] - 1:
        return None
    when = f"{counted(days_ago, 'day')} ago" if days_ago else "today"
    return Phrase(f"first use on record {when}", _ACTIVITY)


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

    A fall is told, or else a low level; where the outcome is welcome, a rise or a high one.
    """
    topics, upwards = _topics(feed, measures[0].fields), facts.is_welcome
    known = [_Series.of(facts, feed, measure) for measure in measures]
    known = [series for series in known if not math.isnan(series.means[MONTH])]
    if not known:
        return Phrase(f"no figures for {measures[0].subject} in 30 days", topics, Interest.DULL)
    for series in known:
        if change := _change(facts, series):
            return Phrase(change, topics, Interest.NEWS, upwards)
    series = max(known, key=lambda series: series.means[MONTH] > 0)
    subject, level = series.measure.subject, f"at {series.rate(MONTH)}"
    if not series.means[MONTH]:
        return Phrase(_none_in(facts, series, MONTH), topics, Interest.DULL, more_use=False)
    if _is_unusual(facts, series, upwards):
        return Phrase(f"{subject} {'high' if upwards else 'low'} {level}", topics)
    return Phrase(f"{subject} {level}", topics, Interest.DULL)


def _none_in(facts: Facts, series: _Series, span: int) -> str:
    """For an average of zero, which leaves out unknown days and may leave out open ones."""
    feed, subject, days = series.feed, series.measure.subject, _SPAN_DAYS[span]
    places = [feed.field_names.index(name) for name in series.measure.fields]
    totals = facts.explained.daily_totals(feed, facts.row)[-days:, places]
    if (used := np.flatnonzero((totals > 0).any(axis=1))).size:
        return f"{subject} on only {len(used)} of the last {days} days"
    is_known = np.isfinite(totals).sum(axis=1) > 0
    if is_known[:-1].all():  # the last is often still open
        return f"no {subject} in {days} days"
    return f"no {subject} on {counted(int(is_known.sum()), 'recent day')}"


def _is_unusual(facts: Facts, series: _Series, upwards: bool) -> bool:
    """Whether it is high, or else low, among the subscribers that the version was validated on."""
    name = series.feed.input_name(series.measure.fields[-1], "mean_30d")
    reference, value = facts.description.references.get(name), facts.number(name)
    if reference is None or math.isnan(value):
        return False
    shares, at = reference.shares[:-1], bisect_right(reference.edges, value)
    return sum(shares[:at] if upwards else shares[at + 1 :]) > _UNUSUAL_SHARE * sum(shares)


def _change(facts: Facts, series: _Series) -> str | None:
    """The month, or the week where that says much more, against the days before.

    Only a fall, or only a rise where the outcome is welcome.
    """
    means, subject, sign = series.means, series.measure.subject, 1 if facts.is_welcome else -1
    usual = means[BEFORE]
    if not usual > 0:
        has_started = sign > 0 and usual == 0 and means[MONTH] > 0
        return f"{subject} up from none to {series.rate(MONTH)}" if has_started else None
    week, month = (sign * (means[span] / usual - 1) for span in (WEEK, MONTH))
    # A week without any use is the silence's to report.
    by_week = week > max(1.5 * month, 2 * _NOTABLE_CHANGE) and not facts.idle_days >= 7
    span, change = (WEEK, week) if by_week and series.feed.kind != "sparse" else (MONTH, month)
    within = f"in {_SPAN_DAYS[span]} days"
    if change < _NOTABLE_CHANGE:
        return None
    if means[span] == 0:
        return _none_in(facts, series, span)
    if change > _HUGE_CHANGE:
        return f"{subject} up from {series.amount(BEFORE)} to {series.rate(span)} {within}"
    if sign > 0:
        return f"{subject} up {change:.0%} {within}"
    return f"{subject} down {min(change, 0.99):.0%} {within}"


def _active_days(facts: Facts) -> Phrase:
    if facts.idle_days >= 7:
        return _silence(facts)
    usage = facts.features.usage
    shares = usage.active_share[facts.row].tolist()
    span = WEEK if shares[WEEK] < shares[MONTH] - 2 * _NOTABLE_CHANGE else MONTH
    days = usage.activity[facts.row, -_SPAN_DAYS[span] :]
    active, known = int((days == ACTIVE).sum()), int((days != UNKNOWN).sum())
    if not known:
        return Phrase("no figures for any use in 30 days", _ACTIVITY, Interest.DULL)
    out_of = f"the last {known} days" if known == len(days) else counted(known, "recent day")
    changed = abs(shares[span] - shares[BEFORE]) >= _NOTABLE_CHANGE
    changed = changed and round(shares[BEFORE] * known) != active
    text = f"active on {active} of {out_of}"
    if not changed:
        return Phrase(text, _ACTIVITY, Interest.DULL)
    usually = f"{text}, usually {shares[BEFORE] * known:.0f}"
    return Phrase(usually, _ACTIVITY, Interest.NEWS, shares[span] > shares[BEFORE])


def _less_use(text: str, topics: frozenset[str]) -> Phrase:
    return Phrase(text, topics, Interest.NEWS, more_use=False)


def _silence(facts: Facts) -> Phrase:
    if facts.idle_days >= _NOTABLE_IDLE_DAYS:
        return _less_use(f"no activity for {counted(facts.idle_days, 'day')}", _ACTIVITY)
    stopped = (_stopped(facts, feed) for feed in facts.features.calendar if feed.pattern_group)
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
    return _less_use(f"no {noun} for {counted(idle, 'day')}", _topics(feed, fields))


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
        return _less_use(f"{feed.noun} at zero for {counted(run, 'day')}", topics)
    if days >= _NOTABLE_IDLE_DAYS:
        return _less_use(f"{feed.noun} at zero on {days:.0f} of the last 30 days", topics)
    return None


_OF_ANY_USE = {"active_days": _active_days, "silence": _silence}
# What says more than a change in the averages, where it applies.
_BY_KIND: dict[FeedKind, Callable[[Facts, Feed], Phrase | None]] = {
    "totals": _lapsed,
    "sparse": _overdue,
    "level": _at_zero,
}
