"""Keeps the ids in the dashboard's store spelt as `country` has them."""

from retainer.insights.alert_log import erased_days, record_erasures
from retainer.insights.database import Database
from retainer.insights.opt_outs import record_consents
from retainer.profiles.consent import Consent
from retainer.schemas.ids import stored_id


def respell_ids(database: Database, country: str | None) -> None:
    """An alert's own message keeps the id that it was sent with."""
    if database.execute("SELECT country FROM spelling").fetchall() == [(country or "",)]:
        return
    database.create_function(
        "respelt", 1, lambda name: stored_id(name, country), deterministic=True
    )
    with database:
        database.execute(
            "UPDATE OR IGNORE alerts SET subscriber_id = respelt(subscriber_id) "
            "WHERE subscriber_id != respelt(subscriber_id)"
        )
        for name, day in erased_days(database).items():
            record_erasures(database, {stored_id(name, country): day})
        for name, *times in database.execute("SELECT * FROM opt_outs").fetchall():
            record_consents(database, {stored_id(name, country): Consent(*times)})
        database.execute("DELETE FROM spelling")
        database.execute("INSERT INTO spelling VALUES (?)", (country or "",))
