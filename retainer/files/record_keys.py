"""What a single record is known by: its id, or else its content and time.

Keys are stored in profiles, so none of this may change between releases.
"""

import hashlib
from collections.abc import Iterable
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from retainer.profiles.changes import Records
from retainer.profiles.details import KEY_BYTES, UNKNOWN_AMOUNT
from retainer.schemas.feeds import Feed

# Further columns of clean records.
HASH, KNOWN_BY, READING_MS, KEY = "_hash", "_known_by", "_reading_ms", "_key"

Hashes = NDArray[np.uint64]


class KnownBy(IntEnum):
    ID = 0
    TIME = 1
    PLACE = 2  # it has neither, so only its file or its offset tells it from an equal one


def identify(amounts: pl.DataFrame, ids: pl.Series, instants_ms: pl.Series) -> list[pl.Series]:
    """The columns `HASH` and `KNOWN_BY`."""
    hashes = mixed(np.zeros(len(ids), np.uint64), instants_ms.fill_null(0).to_numpy())
    # An amount that is left out counts as zero, as one source may spell out what another omits.
    for number, column in enumerate(amounts.select(thousandths(pl.all()).fill_null(0))):
        values = column.to_numpy()
        hashes = np.where(values, mixed(hashes + np.uint64(number), values), hashes)
    known_by = np.where(instants_ms.is_null(), KnownBy.PLACE, KnownBy.TIME).astype(np.uint8)
    if ids.count():
        has_id = ids.is_not_null().to_numpy()
        hashes[has_id], known_by[has_id] = text_hashes(ids.drop_nulls().to_list()), KnownBy.ID
    return [pl.Series(HASH, hashes), pl.Series(KNOWN_BY, known_by)]


def placed(rows: pl.DataFrame, places: Hashes) -> pl.DataFrame:
    """Mixes where they stood into the hashes of records that have no id and no time."""
    hashes = rows[HASH].to_numpy()
    by_place = rows[KNOWN_BY].to_numpy() == KnownBy.PLACE
    return rows.with_columns(pl.Series(HASH, np.where(by_place, mixed(hashes, places), hashes)))


def keys_of(hashes: pl.Series, equals_before: NDArray[np.integer] | int = 0) -> pl.Series:
    return pl.Series(KEY, mixed(hashes.to_numpy(), equals_before) >> np.uint64(64 - 8 * KEY_BYTES))


def as_records(
    feed: Feed, rows: pl.DataFrame, who: NDArray[np.int32], origin: NDArray[np.object_]
) -> Records:
    amounts = rows.select(thousandths(pl.col(feed.field_names)).fill_null(UNKNOWN_AMOUNT))
    days, keys, times = (rows[name].to_physical().to_numpy() for name in ("date", KEY, READING_MS))
    return Records(who, days, keys, amounts.to_numpy(order="c"), times, origin)


def thousandths(amount: pl.Expr) -> pl.Expr:
    return (amount.cast(pl.Float64) * 1000).round().cast(pl.Int64, strict=False)


def text_hashes(texts: Iterable[str]) -> Hashes:
    encoded = (text.encode(errors="surrogateescape") for text in texts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in encoded)
    return np.frombuffer(digests, "<u8")


def mixed(hashes: Hashes, numbers: NDArray[np.integer] | int) -> Hashes:
    """SplitMix64's finaliser. Polars' own hashes may change with its version."""
    state = (hashes ^ np.asarray(numbers).astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(state ^ state >> np.uint64(31))
