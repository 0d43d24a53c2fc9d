"""Reads the stored profiles of earlier releases."""

import msgspec
import numpy as np

from retainer.profiles.attributes import note_reissue
from retainer.profiles.consent import Consent, opt_out_ms
from retainer.profiles.details import Dated, Details
from retainer.profiles.layout import ADDED_IN_3, FIXED, FORMAT, SIZE
from retainer.schemas.attributes import JOINED, LEFT
from retainer.schemas.days import NO_DAY
from retainer.schemas.values import Moment
from retainer.settings.root import Settings

_LAST_DAY = 2_932_896  # 9999-12-31
_decode = msgspec.msgpack.Decoder(Details).decode


def upgraded(value: bytes) -> bytes | None:
    """A value of format 2 in today's layout. None for anything else.

    Format 2 has no checksum, so it is trusted only once all of it has been decoded.
    """
    if int.from_bytes(value[:2], "little") != 2:
        return None
    added = ADDED_IN_3.stop - ADDED_IN_3.start
    try:
        details = _decode(value[SIZE - added :])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    record = b"".join(
        (
            FORMAT.to_bytes(2, "little"),
            value[2 : ADDED_IN_3.start],
            bytes(added),
            value[ADDED_IN_3.start : SIZE - added],
        )
    )
    fixed = np.frombuffer(record, FIXED)[0]
    days = (int(fixed["as_of"]), int(fixed["erased_through"]), *fixed["newest"].tolist())
    if not all(day == NO_DAY or 0 <= day <= _LAST_DAY for day in days):
        return None
    return record + msgspec.msgpack.encode(details)


def update_details(details: Details, settings: Settings, now_ms: int) -> bool:
    """Applies what merging does today to details that were merged without it. True if it had to."""
    before = msgspec.msgpack.encode(details)
    flag = details.attributes.get(settings.alerts.opt_out_attribute)
    if flag and flag.value is True:
        made_ms = opt_out_ms(Moment(flag.day), now_ms, settings.time_zone)
        details.consent = (details.consent or Consent()).after("opt_out", min(made_ms, now_ms))

    left, joined = details.attributes.get(LEFT), details.attributes.get(JOINED)
    if left and joined:
        # Daily exports restate both, so a stamp that they share does not date the change of owner.
        note_reissue(details, Dated(0, 0, left.value) if left.stamp == joined.stamp else left)

    # A fast clock's timestamp would hold its value against all that follows.
    details.corrections = [(*cell[:3], min(cell[3], now_ms)) for cell in details.corrections]
    for name, dated in details.attributes.items():
        if dated.at_ms > now_ms and not dated.sent_ms:
            details.attributes[name] = dated._replace(at_ms=now_ms)
    return msgspec.msgpack.encode(details) != before
