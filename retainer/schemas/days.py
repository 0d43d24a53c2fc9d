"""Calendar days as integers: days since 1970-01-01, as NumPy and Polars count them."""

from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache

WINDOW_DAYS = 180
HORIZON_DAYS = 30  # how far ahead both models look
LONG_SILENT_DAYS = 30  # a line that is silent for this long is lost

# Before any real day, yet far enough from the int32 limit to do arithmetic on.
NO_DAY = -1_000_000_000

_EPOCH = date(1970, 1, 1).toordinal()


def to_day(when: date) -> int:
    return when.toordinal() - _EPOCH


def to_date(day: int) -> date:
    return date.fromordinal(int(day) + _EPOCH)


def day_at(timestamp_s: float, zone: tzinfo) -> int:
    return to_day(datetime.fromtimestamp(timestamp_s, zone))


def today(zone: tzinfo) -> int:
    return to_day(datetime.now(zone))


def start_of(day: int, zone: tzinfo) -> datetime:
    return datetime.combine(to_date(day), time(), zone)


@lru_cache(2**12)
def start_ms(day: int, zone: tzinfo) -> int:
    return int(start_of(day, zone).timestamp()) * 1000


def clock_ms() -> int:
    return int(datetime.now(UTC).timestamp() * 1000)
