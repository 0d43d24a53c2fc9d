"""Reads the stored profiles of earlier releases."""

import msgspec
import numpy as np

from retainer.profiles.attributes import note_reissue
from retainer.profiles.consent import Consent, opt_out_ms
from retainer.profiles.details import Dated, Details
from retainer.profiles.layout import ENTRY, FORMAT, HEAD, SCORE
from retainer.schemas.attributes import JOINED, LEFT
from retainer.schemas.days import NO_DAY, WINDOW_DAYS
from retainer.schemas.feeds import WINDOW_FIELDS
from retainer.schemas.values import Moment
from retainer.settings.root import Settings
from retainer.settings.rules import RISE_DAYS

_LAST_DAY = 2_932_896  # 9999-12-31
_decode = msgspec.msgpack.Decoder(Details).decode


FORMAT_2 = np.dtype(
    [
        *HEAD.descr[: HEAD.descr.index(("changed_on", "<i4"))],
        ("newest", "<i4", 2),  # of calls and data, whose keys are 0 and 1
        ("probability", "<f4", 2),
        ("percentile", "<f4", 2),
        ("version", "<i8", 2),
        ("trail", "<f2", (2, RISE_DAYS)),
        ("changed_on", "<i4"),
        ("rings", "<u2", (2, WINDOW_DAYS, WINDOW_FIELDS)),
    ]
)
_SHARED = [name for name in HEAD.names or () if name in (FORMAT_2.names or ())]


def upgraded(value: bytes) -> bytes | None:
    """A value of format 2 in today's layout. None for anything else.

    Format 2 has no checksum, so it is trusted only once all of it has been decoded.
    """
    if int.from_bytes(value[:2], "little") != 2:
        return None
    try:
        details = _decode(value[FORMAT_2.itemsize :])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    old = np.frombuffer(value, FORMAT_2, 1)[0]
    newest = old["newest"].tolist()
    days = (int(old["as_of"]), int(old["erased_through"]), *newest)
    if not all(day == NO_DAY or 0 <= day <= _LAST_DAY for day in days):
        return None
    used = [key for key, day in enumerate(newest) if day != NO_DAY]
    head, scores = np.zeros((), HEAD), np.zeros(2, SCORE)
    for name in _SHARED:
        head[name] = old[name]
    for name in ("version", "probability", "percentile", "trail"):
        scores[name] = old[name]
    head["format"], head["score_count"], head["window_count"] = FORMAT, len(scores), len(used)
    entries = np.array([(key, newest[key], WINDOW_FIELDS) for key in used], ENTRY)
    parts = (head, scores, entries, old["rings"][used])
    return b"".join(part.tobytes() for part in parts) + msgspec.msgpack.encode(details)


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
    details.corrections = [(*made[:3], min(made[3], now_ms)) for made in details.corrections]
    for name, dated in details.attributes.items():
        if dated.at_ms > now_ms and not dated.sent_ms:
            details.attributes[name] = dated._replace(at_ms=now_ms)
    return msgspec.msgpack.encode(details) != before
