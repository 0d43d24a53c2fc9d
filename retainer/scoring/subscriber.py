"""One subscriber's profile in readable form, for `retainer profile`, the API and the dashboard."""

import datetime
import math
from collections.abc import Iterator

from msgspec import Struct

from retainer.features.usage import daily_totals, window_ends
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar
from retainer.profiles.details import Handset
from retainer.schemas.attributes import readable
from retainer.schemas.days import NO_DAY, WINDOW_DAYS, to_date
from retainer.schemas.errors import RetainerError
from retainer.schemas.outputs import Score
from retainer.scoring.scores import score_messages
from retainer.settings.rules import AlertPolicy


class Window(Struct):
    """A value per day from `first_day` to `last_day`. None is unknown."""

    first_day: datetime.date
    last_day: datetime.date
    totals: dict[str, list[float | None]]


class HandsetView(Struct):
    brand: str
    model: str
    first_seen: datetime.date
    last_seen: datetime.date
    network: str | None
    price: float | None
    screen_inches: float | None


class SubscriberView(Struct):
    subscriber_id: str
    score: Score | None
    attributes: dict[str, bool | float | str | None]
    handsets: list[HandsetView]  # the current one first
    last_alerted: dict[str, datetime.date]  # by rule; the holdout group's alerts count
    usage: dict[str, Window]
    opted_out: bool


def view_subscriber(
    profile: Profiles, calendar: Calendar, limits: AlertPolicy
) -> SubscriberView | None:
    """Of the first profile in the batch. None if it is blank or erased."""
    if profile.damaged()[0]:
        raise RetainerError(
            f"The profile of {profile.ids[0]!r} is damaged, and has been set aside. "
            "Run `retainer repair DIR`."
        )
    if not profile.holds_data()[0]:
        return None
    details, flag = profile.details[0], limits.opt_out_attribute
    attributes = {name: readable(details.attribute(name)) for name in details.attributes}
    if (opted_out := details.opted_out(flag)) is not None:
        attributes[flag] = readable(opted_out)
    return SubscriberView(
        profile.ids[0],
        score_messages(profile)[0],
        dict(sorted(attributes.items())),
        [_handset(handset) for handset in details.handsets],
        {rule: to_date(at.fired_on) for rule, at in details.alerts.items() if at.fired_on > NO_DAY},
        dict(_windows(profile, calendar)),
        opted_out is True,
    )


def _handset(stored: Handset) -> HandsetView:
    seen = to_date(stored.first_seen), to_date(stored.last_seen)
    return HandsetView(
        stored.brand, stored.model, *seen, stored.network, stored.price, stored.screen_inches
    )


def _windows(profile: Profiles, calendar: Calendar) -> Iterator[tuple[str, Window]]:
    for feed, totals in daily_totals(profile, calendar).items():
        last_day = int(window_ends(profile, feed, calendar[feed])[0])
        # A line on contract has no top-ups to show, whereas no calls are worth seeing.
        is_theirs = feed.kind == "totals" or profile.windows[feed.key].newest[0] > NO_DAY
        if last_day > NO_DAY and is_theirs:
            series = ([None if math.isnan(x) else x for x in one] for one in totals[0].T.tolist())
            named = dict(zip(feed.field_names, series, strict=True))
            yield feed.name, Window(to_date(last_day - WINDOW_DAYS + 1), to_date(last_day), named)
