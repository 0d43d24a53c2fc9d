"""One day's events in the orders that are timed. A load is a frame of rows per feed."""

import polars as pl

ID = "subscriber_id"
WARM_UP_SHARE = 25  # one subscriber in so many is used only to warm a contender up


def split_warm_up(events):
    warms = pl.col(ID).hash(1) % WARM_UP_SHARE == 0
    return [{feed: rows.filter(keep) for feed, rows in events.items()} for keep in (warms, ~warms)]


def side_by_side(events):
    """Subscribers with an event on both feeds, in the same order on each."""
    both = events["calls"].join(events["data"], on=ID).select(ID)
    return {feed: _shuffled(rows.join(both, on=ID)) for feed, rows in events.items()}


def far_apart(events):
    """A subscriber's two events are half the load apart, so each needs a score of its own."""
    calls, data = _shuffled(events["calls"]), _shuffled(events["data"])
    return {"calls": calls, "data": pl.concat([data[len(data) // 2 :], data[: len(data) // 2]])}


def one_each(events):
    """One event per subscriber, so that an alert names the event that caused it."""
    calls = events["calls"].filter(pl.col(ID).hash(2) % 2 == 0)
    return {
        "calls": _shuffled(calls),
        "data": _shuffled(events["data"].join(calls, on=ID, how="anti")),
    }


def sample(events, subscribers):
    """All the events of about that many subscribers."""
    everyone = len(subscribers_in(events))
    chosen = pl.col(ID).hash(3) % everyone < subscribers
    return {feed: rows.filter(chosen) for feed, rows in events.items()}


def subscribers_in(events):
    return pl.concat([rows[ID] for rows in events.values()]).unique().to_list()


def _shuffled(rows):
    return rows.sort(pl.col(ID).hash(0))
