"""A second copy of all that keeps a subscriber from being contacted, outside their profile.

Each commit keeps it current. A profile that has expired, been deleted or been damaged starts
again from it.
"""

import asyncio
from collections.abc import AsyncIterator

import msgspec
import numpy as np

from retainer.profiles.batch import Profiles
from retainer.profiles.consent import Consent
from retainer.profiles.rule_state import RuleState
from retainer.schemas.days import NO_DAY
from retainer.store.connection import Connection
from retainer.store.scan import PAGE

KEY = "suppressions"


class Suppression(msgspec.Struct, array_like=True, omit_defaults=True):
    """Fields are stored by position: only ever append."""

    consent: Consent | None = None
    erased_through: int = NO_DAY
    alerts: dict[str, RuleState] = {}
    drawn_as: str | None = None

    def restore(self, profiles: Profiles, row: int) -> None:
        details = profiles.details[row]
        details.consent, details.alerts, details.drawn_as = self.consent, self.alerts, self.drawn_as
        profiles.fixed["erased_through"][row] = self.erased_through


_decode = msgspec.json.Decoder(Suppression).decode


def suppressions_to_write(profiles: Profiles) -> dict[int, str]:
    """By row, for those that may have changed. An empty text deletes one."""
    erased_through, texts = profiles.fixed["erased_through"], {}
    had = profiles.details.had("alerts") | profiles.details.had("consent")
    for row, details in zip(*profiles.details.opened(), strict=True):
        consent = details.consent if details.consent and details.consent.opted_out_ms else None
        alerts = {name: state for name, state in details.alerts.items() if state.fired_on > NO_DAY}
        if consent or alerts or erased_through[row] > NO_DAY:
            kept = Suppression(consent, int(erased_through[row]), alerts, details.drawn_as)
            texts[int(row)] = msgspec.json.encode(kept).decode()
        elif had[row]:
            texts[int(row)] = ""
    return texts


async def read_suppressions(
    redis: Connection, ids: list[str]
) -> tuple[dict[str, Suppression], list[str]]:
    """Those that there are. And whose profile's key holds something other than a string."""
    found: dict[str, Suppression] = {}
    mistyped: list[str] = []
    buckets = redis.buckets_of(ids)

    async def read(bucket: int) -> None:
        names = [ids[row] for row in np.flatnonzero(buckets == bucket).tolist()]
        for start in range(0, len(names), PAGE):
            some = names[start : start + PAGE]
            keys = [redis.key(bucket, KEY), *redis.profile_keys(bucket, some)]
            texts, odd = await redis.run("absent", keys, some)
            found.update({name: _decode(t) for name, t in zip(some, texts, strict=True) if t})
            mistyped.extend(some[at] for at in odd)

    await asyncio.gather(*map(read, np.unique(buckets).tolist()))
    return found, mistyped


async def suppressed_ids(redis: Connection) -> AsyncIterator[list[str]]:
    for bucket in redis.buckets:
        cursor = None
        while cursor != 0:
            cursor, page = await redis.call(
                "hscan", redis.key(bucket, KEY), cursor or 0, count=PAGE
            )
            if page:
                yield [name.decode() for name in page]
