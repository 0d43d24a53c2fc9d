"""Merges attributes into a profile, and clears them when its number gets a new owner."""

from retainer.profiles.changes import AttributeUpdate
from retainer.profiles.details import Dated, Details
from retainer.schemas.attributes import JOINED, LEFT


def set_attributes(details: Details, update: AttributeUpdate) -> bool:
    """Returns whether anything changed."""
    stored, stamp = details.attributes, update.stamp
    left_before, changed = stored.get(LEFT), False
    if details.reissue and stamp[:2] < details.reissue[1:]:
        return False
    for name, value in update.values.items():
        offered = Dated(stamp[0], stamp[1], value, stamp[2])
        if name not in stored or _replaces(offered, stored[name]):
            stored[name], changed = offered, True
    # The row that names the new owner may clear `left`, and the one that sets it may come late.
    offered_left = Dated(stamp[0], stamp[1], update.values.get(LEFT))
    return note_reissue(details, left_before) | note_reissue(details, offered_left) | changed


def note_reissue(details: Details, left: Dated | None) -> bool:
    """If `joined` is after that `left`, drops the attributes and handsets of whoever left."""
    # Some systems write 1970 or 1900 for a line that has not left.
    if left is None or type(left.value) is not int or left.value <= 0:
        return False
    joined_on = details.day(JOINED)
    if joined_on is None or joined_on <= left.value:
        return False
    if details.reissue and details.reissue[0] > left.value:
        return False  # it is known already
    # An export may describe the earlier owner for as long as it gives their `left`.
    after_leaving = max((joined_on, 0), (left.day, left.at_ms + 1))
    since = min(after_leaving, details.attributes[JOINED][:2])
    details.reissue = (joined_on, *since)
    for name, dated in list(details.attributes.items()):
        if dated[:2] < since and name != LEFT:
            del details.attributes[name]
    details.keep_handsets_from(joined_on)
    return True


def _replaces(offered: Dated, stored: Dated) -> bool:
    if offered.stamp != stored.stamp:
        return offered.stamp > stored.stamp
    new, old = offered.value, stored.value
    if new is None or old is None:
        return new is not None
    # Another type means that the declaration has changed. Otherwise the values decide the tie,
    # or the order of arrival would.
    return type(new) is not type(old) or repr(new) > repr(old)
