"""The windows' arithmetic in NumPy: whole batches at a time, and sums as matrix products."""

import numpy as np

from retainer.features.activity import ACTIVE, SILENT, UNKNOWN
from retainer.features.usage import FeedSummary, UsageSummary
from retainer.profiles.codes import ABSENT, TOTALS, ZERO, encode
from retainer.schemas.contract import STEPS
from retainer.schemas.days import NO_DAY
from retainer.schemas.days import WINDOW_DAYS as DAYS

from .packed import FEEDS

_TOTALS_OR_ZERO = np.nan_to_num(TOTALS)
_ZERO = np.uint16(ZERO)
_POSITIONS = np.arange(DAYS)
_SPANS = np.stack([_POSITIONS >= DAYS - 7, _POSITIONS >= DAYS - 30, _POSITIONS < DAYS - 30], 1)
_STEPS = _POSITIONS[:, None] // (DAYS // STEPS) == np.arange(STEPS)
_SUMS = np.concatenate([_STEPS, _SPANS], axis=1).astype(np.float32)


def merge_events(profiles, feed, rows, days, totals):
    stored_codes, newest = profiles.fixed["codes"][:, feed], profiles.fixed["newest"][:, feed]
    ends = newest.copy()
    np.maximum.at(ends, rows, days)
    _shift_left(stored_codes, ends - newest, ABSENT)
    newest[:] = ends
    np.maximum.at(stored_codes, (rows, DAYS - 1 - (ends[rows] - days)), encode(totals))


def summarise(profiles, calendar, joined):
    count = len(profiles.ids)
    closed = np.array([feed.closed for feed in calendar], np.int32)
    ends = np.maximum(profiles.fixed["newest"], closed)
    stored_codes = profiles.fixed["codes"].copy()
    _shift_left(
        stored_codes.reshape(-1, DAYS, 4), (ends - profiles.fixed["newest"]).ravel(), ABSENT
    )

    joined = np.nan_to_num(joined, nan=NO_DAY).astype(np.int32)
    days = ends[:, :, None] + (_POSITIONS - DAYS + 1).astype(np.int32)
    theirs = days >= joined[:, None, None]
    zero = theirs & (days <= closed[:, None]) & (stored_codes[..., 0] == ABSENT)
    for feed, of_feed in enumerate(calendar):
        zero[:, feed] &= (days[:, feed] >= of_feed.begins) & ~np.isin(
            days[:, feed], of_feed.unhealthy
        )

    # Days last, for the reductions.
    codes = np.ascontiguousarray(stored_codes.transpose(0, 1, 3, 2))
    codes *= theirs[:, :, None]
    codes += (zero * _ZERO)[:, :, None]
    largest = codes.max(axis=2)
    _hide_partial(codes.reshape(-1, 4, DAYS), largest.reshape(-1, DAYS), (ends - closed).ravel())
    known = codes >= _ZERO
    values = _TOTALS_OR_ZERO.take(codes).reshape(-1, DAYS)
    with np.errstate(invalid="ignore", divide="ignore"):
        averages = (values @ _SUMS) / (known.reshape(-1, DAYS).astype(np.float32) @ _SUMS)
        # Codes order as totals do, and the two unknown ones wrap round to the top.
        low = TOTALS[(codes - _ZERO).min(axis=3) + _ZERO].reshape(-1, 1)
        spread = TOTALS[codes.max(axis=3)].reshape(-1, 1) - low
        steps = (averages[:, :STEPS] - low) * np.where(spread > 0, 1 / spread, np.float32(0))

        states = (largest > _ZERO).astype(np.int8) + (largest >= _ZERO) - 1
        aligned = states.copy()
        _shift_left(aligned.reshape(-1, DAYS), (ends.max(axis=1)[:, None] - ends).ravel(), UNKNOWN)
        either = np.where(aligned.max(axis=1) == ACTIVE, np.int8(ACTIVE), aligned.min(axis=1))
        states = np.concatenate([states, either[:, None]], axis=1)
        active, spans = states == ACTIVE, _SUMS[:, STEPS:]
        shares = (active.astype(np.float32) @ spans) / (
            (states != UNKNOWN).astype(np.float32) @ spans
        )
    last_active = np.where(active.any(axis=2), DAYS - active[..., ::-1].argmax(axis=2), 0)
    idle = ((states == SILENT) & (last_active[..., None] <= _POSITIONS)).sum(axis=2)
    idle = np.where((last_active == 0) & (idle == 0), np.nan, idle).astype(np.float32)
    sequences = steps.reshape(count, 2, 4, STEPS).transpose(1, 0, 3, 2)
    means = averages[:, STEPS:].reshape(count, 2, 4, 3).transpose(1, 0, 3, 2)
    feeds = {
        feed: FeedSummary(
            ends[:, n], states[:, n], sequences[n], means[n], None, shares[:, n], idle[:, n]
        )
        for n, feed in enumerate(FEEDS.values())
    }
    return UsageSummary(feeds, ends.max(axis=1), either, shares[:, 2], idle[:, 2])


def _hide_partial(codes, largest, open_days):
    """An open day shows no silence, and its totals count only from the closed week's mean up."""
    for days in np.unique(open_days[open_days > 0]):
        rows = np.flatnonzero(open_days == days)
        recent = codes[rows, :, -days - 7 :]
        totals, known = _TOTALS_OR_ZERO[recent], (recent[..., :7] >= _ZERO).sum(2, keepdims=True)
        counts = (known > 0) & (totals[..., 7:] * known >= totals[..., :7].sum(2, keepdims=True))
        codes[rows, :, -days:] = recent[..., 7:] * counts
        largest[rows, -days:] *= largest[rows, -days:] > _ZERO


def _shift_left(windows, by, filler):
    by = np.minimum(by, DAYS)
    for days in np.unique(by[by > 0]):
        rows = np.flatnonzero(by == days)
        windows[rows, : DAYS - days] = windows[rows, days:]
        windows[rows, DAYS - days :] = filler
