"""Every alert, sent or withheld: recorded once, found again, counted and erased."""

import datetime
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from retainer.insights.database import Database
from retainer.schemas.contract import ModelName
from retainer.schemas.days import to_day
from retainer.schemas.ids import stored_id
from retainer.schemas.outputs import Alert, WithheldReason

AlertStatus: TypeAlias = Literal["sent", WithheldReason]
Position: TypeAlias = tuple[int, int, int]  # raised_on, raised_ms, seq: the order of the feed

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Alert).decode


class AlertFilter(msgspec.Struct):
    """None admits all. The dates are inclusive, and of the day on which an alert was raised."""

    status: AlertStatus | None = None
    rule: str | None = None
    subscriber_id: str | None = None
    since: datetime.date | None = None
    until: datetime.date | None = None


class Found(NamedTuple):
    alerts: list[Alert]
    more_before: Position | None


class Tally(NamedTuple):
    rule: str
    model: ModelName
    status: AlertStatus


def record_alerts(database: Database, alerts: Iterable[Alert], country: str | None = None) -> None:
    """Leaves out those it has already, and those of the erased."""
    database.executemany(
        "INSERT OR IGNORE INTO alerts "
        "(alert_id, status, subscriber_id, rule, model, as_of, raised_on, raised_ms, message) "
        "SELECT :alert_id, :status, :id, :rule, :model, :as_of, :on, :ms, :message "
        "WHERE NOT EXISTS (SELECT 1 FROM erasures WHERE subscriber_id = :id AND through >= :as_of)",
        (_as_row(alert, country) for alert in alerts),
    )


def record_erasures(database: Database, days: Mapping[str, int]) -> None:
    database.executemany(
        "INSERT INTO erasures VALUES (?, ?) "
        "ON CONFLICT (subscriber_id) DO UPDATE SET through = max(through, excluded.through)",
        days.items(),
    )
    database.executemany("DELETE FROM alerts WHERE subscriber_id = ? AND as_of <= ?", days.items())


def erased_days(database: Database) -> dict[str, int]:
    return dict(database.execute("SELECT subscriber_id, through FROM erasures"))


def find_alerts(
    database: Database, wanted: AlertFilter, limit: int, before: Position | None = None
) -> Found:
    """Newest first. A list of sent alerts is a list to call, so it leaves out later opt-outs."""
    conditions: dict[str, tuple[Any, ...] | None] = {
        "status = ?": (wanted.status,) if wanted.status else None,
        "rule = ?": (wanted.rule,) if wanted.rule else None,
        "subscriber_id = ?": (wanted.subscriber_id,) if wanted.subscriber_id else None,
        "raised_on >= ?": (to_day(wanted.since),) if wanted.since else None,
        # One upper bound, as SQLite starts from only one.
        "(raised_on, raised_ms, seq) < (?, ?, ?)": before,
        "raised_on <= ?": (to_day(wanted.until),) if wanted.until and not before else None,
    }
    given = {condition: values for condition, values in conditions.items() if values}
    if wanted.status == "sent":
        given[
            "NOT EXISTS (SELECT 1 FROM opted_out WHERE subscriber_id = alerts.subscriber_id)"
        ] = ()
    # SQLite would rather walk an index that spares it sorting one subscriber's few alerts.
    index = "INDEXED BY sqlite_autoindex_alerts_1" if wanted.subscriber_id else ""
    rows = database.execute(
        f"SELECT raised_on, raised_ms, seq, message FROM alerts {index} "
        f"WHERE {' AND '.join(given) or 1} ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT ?",
        [*(value for values in given.values() for value in values), limit + 1],
    ).fetchall()
    alerts = [_decode(row[-1]) for row in rows[:limit]]
    return Found(alerts, rows[limit - 1][:3] if len(rows) > limit else None)


def count_alerts(database: Database, since: datetime.date = datetime.date.min) -> Counter[Tally]:
    rows = database.execute(
        "SELECT rule, model, status, sum(count) FROM alert_counts WHERE raised_on >= ? "
        "GROUP BY 1, 2, 3 HAVING sum(count)",
        (to_day(since),),
    )
    return Counter({Tally(*key): count for *key, count in rows})


def _as_row(alert: Alert, country: str | None) -> dict[str, Any]:
    return {
        "alert_id": alert.alert_id,
        "status": alert.withheld or "sent",
        "id": stored_id(alert.subscriber_id, country),
        "rule": alert.rule,
        "model": alert.model,
        "as_of": to_day(alert.as_of),
        "on": to_day(alert.raised_at.date()),
        "ms": int(alert.raised_at.timestamp() * 1000),
        "message": _encode(alert),
    }
