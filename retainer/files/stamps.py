"""Takes timestamps apart, a column at a time: numbers, typed values and the clock in a text.

A stamp is `wall`, the milliseconds from 1970 to what its calendar and clock show; `timed`, which is
false for a bare date; and `offset`, its minutes east of UTC if it says.
"""

from functools import cache

import polars as pl

from retainer.files.date_words import CLOCK
from retainer.settings.dialect import DateUnit

DAY_MS = 86_400_000
STAMP = pl.Schema({"wall": pl.Int64(), "timed": pl.Boolean(), "offset": pl.Int64()})
FIRST_MS, LAST_MS = -719_162 * DAY_MS, 2_932_897 * DAY_MS - 1  # the years 1 and 9999

_SPREADSHEET_EPOCH = 25_569  # a spreadsheet's number for 1970-01-01
_PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
_PLAUSIBLE_SECONDS = 1e8, 4.2e9  # from 1970, either way: 3 to 133 years
_RANGES: dict[str, tuple[float, float]] = {
    "days": (10_000, 30_000),
    "spreadsheet": (30_000, 70_000),
} | {
    unit: (_PLAUSIBLE_SECONDS[0] * per_second, _PLAUSIBLE_SECONDS[1] * per_second)
    for unit, per_second in _PER_SECOND.items()
}
_MAX_CHARS = 100

_ISO = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
    r"(?:\.[0-9]{3,9})?(?:Z|[+-][0-9:]{2,5})?$"
)
_TIME = (
    r"(?i)^(?<before>.*?)(?:T|(?-u:\b))(?<hour>[01]?[0-9]|2[0-4]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9]|60)(?:[.,:](?<fraction>[0-9]+))?)?"
    r"\s*(?:(?<half>[AP])\.?M(?-u:\b)\.?)?(?<after>.*)$"
)
# Clocks without colons: a switch's 20260131235959, and Oracle's and Db2's 31-JAN-26 23.59.59.
_RESPELT = {
    r"^((?:19|20)[0-9]{6})[T_ -]?([0-9]{2})([0-9]{2})([0-9]{2})\.?([0-9]*)": "$1 $2:$3:$4.${5}0",
    r"^(20[0-9]{6})[T_ -]?([0-9]{2})([0-9]{2})($|[Z+-])": "$1 $2:$3$4",
    r"^([0-9]+[-/.][0-9A-Za-z]+[-/.][0-9]+)[ :_-]([0-9]{1,2})[.:]([0-9]{2})[.:]([0-9]{2})": (
        "$1 $2:$3:$4"
    ),
    r" 00:00:00(?:\.0+)? ([0-9]{1,2}:)": " $1",  # a date's cell and a time's, joined
}


def typed_stamps(cells: pl.Series) -> pl.DataFrame:
    """A column in a zone other than UTC has no offset here, and is for the caller to place."""
    zone = cells.dtype.time_zone if isinstance(cells.dtype, pl.Datetime) else None
    if isinstance(cells.dtype, pl.Datetime):
        wall = cells.to_physical() // {"ms": 1, "us": 10**3, "ns": 10**6}[cells.dtype.time_unit]
    else:
        wall = cells.to_physical().cast(pl.Int64) * DAY_MS
    return wall.to_frame("wall").with_columns(
        timed=cells.dtype != pl.Date, offset=pl.lit(0 if zone else None, pl.Int64)
    )


def counted_stamps(cells: pl.Series, unit: DateUnit | None) -> pl.DataFrame:
    """Bare numbers. Without a unit, it is told by their size."""
    if cells.dtype == pl.String and not unit and (padded := cells.str.starts_with("0")).any():
        cells = cells.set(padded.fill_null(False), None)  # 00010101 is no count of days
    whole = cells.cast(pl.Int64, strict=False)
    if cells.dtype == pl.String and whole.null_count() > cells.null_count():
        number = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    else:
        number = whole.cast(pl.Float64)
    frame = pl.DataFrame({"whole": whole, "number": number})
    # Only the units that can occur are computed: most columns have one.
    low, high = frame.select(low=pl.col("number").abs().min(), high=pl.col("number").abs().max())
    units: list[str] = [unit] if unit else []
    if not unit and number.count():
        units = [name for name, (a, b) in _RANGES.items() if low[0] <= b and high[0] >= a]
    readings = [pl.when(True if unit else fits).then(stamp) for fits, stamp in map(_count, units)]
    if not readings:
        return no_stamps(len(cells))
    return frame.select(pl.coalesce(readings).struct.unnest())


@cache
def _count(unit: str) -> tuple[pl.Expr, pl.Expr]:
    """Whether a number is plausible in that unit, and its stamp."""
    whole, number, unmarked = pl.col("whole"), pl.col("number"), pl.lit(None, pl.Int64)
    if unit not in _PER_SECOND:
        days = number - (_SPREADSHEET_EPOCH if unit == "spreadsheet" else 0)
        wall = (days * DAY_MS).round().cast(pl.Int64, strict=False)
        fits = number.is_between(*_RANGES[unit], closed="left")
        return fits, pl.struct(wall=wall, timed=number % 1 != 0, offset=unmarked)
    per_second = _PER_SECOND[unit]
    # Rounded to microseconds first: the float 0.123 may be a little less than that.
    wall = (number * (1e6 / per_second)).round().cast(pl.Int64, strict=False) // 1000
    if per_second > 1000:
        wall = pl.coalesce(whole // (per_second // 1000), wall)
    fits = number.abs().is_between(*_RANGES[unit])
    if unit == "milliseconds":  # 202601312359 is not meant as a day in 1976
        fits &= ~number.is_between(2e11, 2.1e11) | (number % DAY_MS == 0)
    return fits, pl.struct(wall=wall, timed=pl.lit(True), offset=pl.lit(0, pl.Int64))


def no_stamps(rows: int) -> pl.DataFrame:
    return STAMP.to_frame().clear(rows)


def split_clock(texts: pl.Series) -> pl.DataFrame:
    """`clock`, in milliseconds from midnight, and the `words` around it, which seldom differ."""
    frame, text = texts.to_frame("text"), pl.col("text")
    if texts.str.contains(_ISO).all():  # several times quicker than taking groups
        hour, minute, second = (text.str.slice(at, 2).cast(pl.Int64) for at in (11, 14, 17))
        rest = text.str.slice(19)
        thousandths = text.str.slice(20, 3).cast(pl.Int64, strict=False)
        ms = pl.when(rest.str.starts_with(".")).then(thousandths).otherwise(0)
        words = text.str.slice(0, 10) + CLOCK + rest.str.strip_chars_start(".0123456789")
        return frame.select(words=words, clock=_ms(hour, minute, second, ms))
    for pattern, respelt in _RESPELT.items():
        text = text.str.replace(pattern, respelt)
    frame = frame.select(text=pl.when(pl.col("text").str.len_bytes() <= _MAX_CHARS).then(text))
    frame = frame.with_columns(pl.col("text").str.extract_groups(_TIME).struct.unnest())
    hour, minute, second = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "second"))
    after_noon = pl.col("half").is_in(["P", "p"]).cast(pl.Int64)
    hour = (hour % 12 + 12 * after_noon).fill_null(hour)
    ms = (pl.col("fraction") + "00").str.head(3).cast(pl.Int64)
    words = pl.coalesce(pl.col("before") + CLOCK + pl.col("after"), "text")
    return frame.select(words=words, clock=_ms(hour, minute, second, ms))


def _ms(hour: pl.Expr, minute: pl.Expr, second: pl.Expr, ms: pl.Expr) -> pl.Expr:
    return ((hour * 60 + minute) * 60 + second.fill_null(0)) * 1000 + ms.fill_null(0)


def to_instant(wall: pl.Expr, zone: str) -> pl.Expr:
    """A time that a change of the clocks repeats or skips is read by the clocks before it."""
    if zone == "UTC":
        return wall

    def placed(ms: pl.Expr) -> pl.Expr:
        local = ms.cast(pl.Datetime("ms"))
        zoned = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return zoned.dt.epoch("ms")

    return pl.coalesce(placed(wall), placed(wall - DAY_MS) + DAY_MS)


def to_wall(instant: pl.Expr, zone: str) -> pl.Expr:
    if zone == "UTC":
        return instant
    zoned = instant.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    return zoned.dt.replace_time_zone(None).dt.epoch("ms")
