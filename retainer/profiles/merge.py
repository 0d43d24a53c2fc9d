"""Merges events into profiles. The result does not depend on their order or on repeats."""

from collections import Counter, defaultdict
from copy import copy
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from retainer.profiles.attributes import set_attributes
from retainer.profiles.batch import BLANK, Profiles
from retainer.profiles.calendar import EMPTY_CALENDAR, NOT_BEGUN, Calendar
from retainer.profiles.changes import Changes, ConsentUpdate, Usage
from retainer.profiles.consent import Consent
from retainer.profiles.count_records import Counted, RecordOutcome, count_records, is_remembered
from retainer.profiles.details import MAX_HANDSETS, Details, Handset, handset_identity
from retainer.profiles.merge_usage import MergedUsage, Outcome, merge_usage
from retainer.profiles.record_expiry import erase_records
from retainer.profiles.volumes import Volumes, volume_changes
from retainer.schemas.feeds import Feed

_T = TypeVar("_T", str, float)
_RECENCY = attrgetter("last_seen", "first_seen", "brand", "model")


@dataclass
class Merged:
    changed: NDArray[np.bool_]  # by profile
    outcomes: list[tuple[Feed, Usage, dict[int, MergedUsage]]] = field(default_factory=list)
    counted: dict[Feed, Counted] = field(default_factory=dict)
    new_consent: set[int] = field(default_factory=set)  # rows that opted out, or in again
    ignored_denials: list[int] = field(default_factory=list)  # a row for each `false`

    def volumes(self, rows: NDArray[np.bool_]) -> Volumes:
        """What these profiles' events added to each day's volumes."""
        volumes: Volumes = Counter()
        for _, usage, by_window in self.outcomes:
            for key, (_, before, after) in by_window.items():
                own = rows[usage.row] & (before != after)
                codes = (words[own, None].view(np.uint16) for words in (before, after))
                volumes.update(volume_changes(key, usage.day[own], *codes))
        return volumes

    def tally(self, rows: NDArray[np.bool_]) -> Counter[str]:
        """What became of these profiles' usage events, under keys such as "calls.too_old"."""
        tally: Counter[str] = Counter()
        for feed, usage, by_window in self.outcomes:
            outcomes, *others = (merged.outcomes for merged in by_window.values())
            for other in others:
                outcomes = np.where(outcomes == Outcome.REPEATED, other, outcomes)
            for outcome, count in enumerate(np.bincount(outcomes[rows[usage.row]]).tolist()):
                tally[f"{feed.name}.{Outcome(outcome).name.lower()}"] = count
        for feed, (records, outcomes, _, _) in self.counted.items():
            for outcome, count in enumerate(np.bincount(outcomes[rows[records.row]]).tolist()):
                tally[f"{feed.name}.records_{RecordOutcome(outcome).name.lower()}"] = count
        return +tally


def merge(profiles: Profiles, changes: Changes, calendar: Calendar = EMPTY_CALENDAR) -> Merged:
    """Changes `profiles`, which must be those of `changes.ids`, in place."""
    merged = Merged(np.zeros(len(profiles), bool))
    for row, day in changes.erasures:
        merged.changed[row] |= _erase(profiles, row, day)

    _merge_feeds(profiles, changes, calendar, merged)

    erased_through = profiles.fixed["erased_through"].tolist()
    _merge_consents(profiles, changes.consents, merged)
    for update in sorted(changes.attributes, key=attrgetter("stamp")):
        row = update.row
        if update.day > erased_through[row] and set_attributes(profiles.details[row], update):
            merged.changed[row] = True
    sightings = defaultdict(list)
    for row, handset in changes.sightings:
        if handset.last_seen > erased_through[row]:
            sightings[row].append(handset)
    for row, handsets in sightings.items():
        if _add_sightings(profiles.details[row], handsets):
            merged.changed[row] = True
    return merged


def _merge_feeds(profiles: Profiles, changes: Changes, calendar: Calendar, merged: Merged) -> None:
    def merge_totals(feed: Feed, usage: Usage, lowers: NDArray[np.bool_] | None = None) -> None:
        closed = calendar.get(feed, NOT_BEGUN).closed
        outcomes = merge_usage(profiles, feed, usage, closed, merged.changed, lowers)
        merged.outcomes.append((feed, usage, outcomes))

    fed = {feed: usage for feed, usage in changes.usage.items() if len(usage.row)}
    profiles.windows.make_room(key for feed in (*fed, *changes.records) for key in feed.windows)
    # Records first: totals would make them look too late.
    for feed, records in changes.records.items():
        closed = calendar.get(feed, NOT_BEGUN).closed
        counted = count_records(profiles, feed, records, closed, changes.counting)
        merged.changed[counted.records.row[counted.outcomes == RecordOutcome.COUNTED]] = True
        merged.counted[feed] = counted
        merge_totals(feed, counted.totals, counted.lowers)
    for feed, sums in changes.sums.items():
        merge_totals(feed, sums.where(~is_remembered(profiles, feed, sums)))
    for feed, usage in fed.items():
        merge_totals(feed, usage)


def _merge_consents(profiles: Profiles, updates: list[ConsentUpdate], merged: Merged) -> None:
    """No erasure refuses these, and no date."""
    for row, _, statement, at_ms in updates:
        details = profiles.details[row]
        before = details.consent or Consent()
        if statement == "denial":
            merged.ignored_denials += [row] * before.is_opted_out
        elif (after := before.after(statement, at_ms)) != before:
            details.consent, merged.changed[row] = after, True
            # Daily exports repeat an opt-out under a new date, which is no news.
            is_repeat = before.is_opted_out and before.opted_in_ms == after.opted_in_ms
            if after.has_ever_opted_out and not is_repeat:
                merged.new_consent.add(row)


def _add_sightings(details: Details, sightings: list[Handset]) -> bool:
    handsets: dict[tuple[str, str], Handset] = {}
    for seen in details.handsets + list(map(copy, sightings)):
        known = handsets.get(identity := handset_identity(seen.brand, seen.model))
        handsets[identity] = _combined(known, seen) if known else seen
    before = details.handsets
    details.handsets = sorted(handsets.values(), key=_RECENCY, reverse=True)[:MAX_HANDSETS]
    if details.reissue:
        details.keep_handsets_from(details.reissue[0])
    return details.handsets != before


def _combined(one: Handset, other: Handset) -> Handset:
    return Handset(
        min(one.brand, other.brand),
        min(one.model, other.model),
        min(one.first_seen, other.first_seen),
        max(one.last_seen, other.last_seen),
        _greater(one.network, other.network),
        _greater(one.price, other.price),
        _greater(one.screen_inches, other.screen_inches),
    )


def _greater(one: _T | None, other: _T | None) -> _T | None:
    return other if one is None else one if other is None else max(one, other)


def _erase(profiles: Profiles, row: int, day: int) -> bool:
    """Forgets all that is dated `day` or earlier, but an opt-out, and refuses it from now on."""
    old = profiles.fixed[row].copy()
    if day <= old["erased_through"]:
        return False
    profiles.fixed[row] = BLANK
    record = profiles.fixed[row]
    record["erased_through"] = day
    record["revision"], record["scored_at_ms"] = old["revision"], old["scored_at_ms"]
    profiles.windows.erase(row, day)

    details = profiles.details[row]
    details.attributes = {name: at for name, at in details.attributes.items() if at[0] > day}
    details.keep_handsets_from(day + 1)
    if details.reissue and details.reissue[0] <= day:
        details.reissue = None
    if details.consent and not details.consent.has_ever_opted_out:
        details.consent = None
    details.alerts = {rule: state for rule, state in details.alerts.items() if state.fired_on > day}
    details.corrections = [made for made in details.corrections if made[1] > day]
    details.summaries, details.drawn_as = b"", None
    erase_records(details, day)
    return True
