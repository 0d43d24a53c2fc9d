"""Who has opted out, so that no list offers them, whether or not the servers answer."""

from collections.abc import Iterable, Mapping

from retainer.insights.database import Database
from retainer.profiles.consent import Consent


def record_consents(database: Database, consents: Mapping[str, Consent]) -> None:
    database.executemany(
        "INSERT INTO opt_outs VALUES (?, ?, ?) ON CONFLICT (subscriber_id) DO UPDATE SET "
        "opted_out_ms = max(opted_out_ms, excluded.opted_out_ms), "
        "opted_in_ms = max(opted_in_ms, excluded.opted_in_ms)",
        ((name, c.opted_out_ms, c.opted_in_ms) for name, c in consents.items()),
    )


def opted_out_ids(database: Database) -> set[str]:
    return {name for (name,) in database.execute("SELECT subscriber_id FROM opted_out")}


def opted_out_among(database: Database, ids: Iterable[str]) -> set[str]:
    query = "SELECT 1 FROM opted_out WHERE subscriber_id = ?"
    return {name for name in ids if database.execute(query, (name,)).fetchone()}
