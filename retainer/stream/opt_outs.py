"""The compacted `opt-outs` topic is the record of consent that no loss of Redis can undo."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from retainer.kafka.cluster import Cluster
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes, ConsentUpdate
from retainer.profiles.consent import Consent
from retainer.schemas.ids import stored_id
from retainer.schemas.outputs import OptOut
from retainer.settings.root import Settings
from retainer.store.commit import Update, merge_quietly
from retainer.store.connection import Connection
from retainer.store.scan import PAGE

_decode = msgspec.json.Decoder(OptOut).decode


def consents_in(records: Iterable[Any], country: str | None) -> dict[str, Consent]:
    consents: dict[str, Consent] = {}
    for record in records:
        with suppress(ValueError, TypeError, RecursionError):  # not one of ours
            found = _decode(record.value)
            name = stored_id(found.subscriber_id, country)
            known = consents.get(name, Consent()).after("opt_out", found.opted_out_ms)
            consents[name] = known.after("opt_in", found.opted_in_ms)
    return consents


async def restore_opt_outs(redis: Connection, cluster: Cluster, settings: Settings) -> None:
    async def as_known(update: Update) -> None:
        update.merged.new_consent.clear()  # the topic has them

    async for records in cluster.read_all([settings.kafka.topic("opt-outs")]):
        for start in range(0, len(records), PAGE):
            consents = consents_in(records[start : start + PAGE], settings.country)
            changes = Changes(list(consents))
            for row, consent in enumerate(consents.values()):
                changes.consents += ConsentUpdate.restoring(row, consent)
            await merge_quietly(redis, changes, EMPTY_CALENDAR, as_known)
