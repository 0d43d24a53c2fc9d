"""Reads dates and timestamps, however they are spelt, as days in the operator's time zone."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import polars as pl

from retainer.files.batch import Batch, cell_text
from retainer.schemas.errors import RetainerError
from retainer.settings.dialect import FileDialect

_TIME = (
    r"(?i)(?:T|\b)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    r"\s*(?<half>[AP]M)?\s*(?<utc>Z|UTC|GMT)?"
    r"(?:(?<sign>[+-])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?"
)
_WEEKDAY = r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_EITHER_ORDER = r"^([0-9]{1,2}) ([0-9]{1,2}) (?:[0-9]{2}){1,2}$"
# The shape of a date once its punctuation is spaces, and its format. %B also reads `Sep`.
_FORMATS = {
    r"^\d{4} \d\d? \d\d?$": "%Y %m %d",
    r"^\d{8}$": "%Y%m%d",
    r"^\d\d? \pL+ \d{4}$": "%d %B %Y",
    r"^\d\d? \pL+ \d\d$": "%d %B %y",
    r"^\d\d\pL{3}\d{4}$": "%d%B%Y",
    r"^\pL+ \d\d? \d{4}$": "%B %d %Y",
    r"^\d{4} \pL+ \d\d?$": "%Y %B %d",
}
_MONTH_FORMATS = {
    r"^\d{4} \d\d?$": "%Y %m",
    r"^\d{6}$": "%Y%m",
    r"^\d\d? \d{4}$": "%m %Y",
    r"^\pL+ \d{4}$": "%B %Y",
}
_COMPACT = r"^((?:19|20)[0-9]{6})T?([0-9]{2})([0-9]{2})([0-9]{2})$"  # a switch's 20260131235959
_DAY_MS = 86_400_000
_SPREADSHEET_EPOCH = 25_569  # a spreadsheet's number for 1970-01-01


class Dates:
    """Settles whether one file puts the day or the month first, from the first dates that tell."""

    def __init__(
        self,
        file: str,
        dialect: FileDialect,
        zone: ZoneInfo,
        *,
        months: bool,
        whole_days: bool = False,
        infer: bool = True,
    ) -> None:
        """With `months`, a bare month is its first day. With `whole_days`, rows are day totals.

        Without `infer`, each cell is read by itself, and an ambiguous one is null.
        """
        self._file, self._zone, self._months = file, zone.key, months
        self._day_first, self._format = dialect.day_first, dialect.date_format

    def parse(self, columns: Sequence[pl.Series], batch: Batch) -> list[pl.Series]:
        """Dates, and null for a cell that is none."""
        texts = {at: cell_text(c) for at, c in enumerate(columns) if not _is_typed(c)}
        spellings = {at: self._spellings(cells) for at, cells in texts.items()}
        if self._day_first is None and spellings:
            self._settle(pl.concat(spellings.values()), list(texts.values()), batch)
        return [
            self._looked_up(texts[at], spellings[at]) if at in texts else self._local(column)
            for at, column in enumerate(columns)
        ]

    def times_ms(self, cells: pl.Series, dates: pl.Series) -> pl.Series:
        """The Unix time of cells that were read as `dates`. Null for a bare date, or midnight."""
        cell, midnight = pl.col("cell"), pl.col("date").cast(pl.Datetime("ms"))
        start_ms = self._unix_ms(midnight)
        if cells.dtype == pl.Date:
            time_ms = start_ms
        elif _is_typed(cells):
            time_ms = self._typed_ms(cells)
        else:
            cells = cell_text(cells)
            compact = cell.str.replace(_COMPACT, "$1 $2:$3:$4")
            minutes, offset = _clock(compact)
            second = compact.str.extract_groups(_TIME).struct.field("second").str.replace(",", ".")
            clock_ms = (1000 * (60 * minutes + second.cast(pl.Float64).fill_null(0))).round()
            unix, serial = _numbers(cell)
            local_ms = pl.coalesce(clock_ms, (serial % 1 * _DAY_MS).round())
            time_ms = pl.coalesce(
                start_ms + (clock_ms - 60_000 * offset - start_ms) % _DAY_MS,
                self._unix_ms(midnight + pl.duration(milliseconds=local_ms)),
                (1000 * unix).round(),
            ).cast(pl.Int64)
            if self._format:
                declared = cells.str.to_datetime(self._format, strict=False)
                time_ms = pl.coalesce(self._typed_ms(declared), time_ms)
        frame = pl.DataFrame({"cell": cells, "date": dates})
        return frame.select(pl.when(time_ms != start_ms).then(time_ms)).to_series()

    def _typed_ms(self, cells: pl.Series) -> pl.Expr:
        is_zoned = isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone
        return pl.lit(cells).dt.epoch("ms") if is_zoned else self._unix_ms(pl.lit(cells))

    def _local(self, cells: pl.Series) -> pl.Series:
        if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
            cells = cells.dt.convert_time_zone(self._zone)
        return cells.dt.date()

    def _spellings(self, cells: pl.Series) -> pl.DataFrame:
        """Each different text, its date if `date_format` reads it, and its date part if not."""
        texts, text = cells.drop_nulls().unique(maintain_order=True).alias("text"), pl.col("text")
        declared = pl.lit(None, pl.Date)
        if self._format:
            try:
                declared = pl.lit(self._local(texts.str.to_datetime(self._format, strict=False)))
            except pl.exceptions.PolarsError as error:
                raise RetainerError(f"Setting date_format: {error}") from None
        frame = texts.to_frame().with_columns(declared=declared)
        written = pl.when(pl.col("declared").is_null()).then(text.str.replace(_TIME, " "))
        return frame.with_columns(written=written)

    def _settle(self, spellings: pl.DataFrame, columns: list[pl.Series], batch: Batch) -> None:
        parts = _words(pl.col("written")).str.extract_groups(_EITHER_ORDER).struct.unnest()
        found = spellings.unique("written", keep="first", maintain_order=True).select("text", parts)
        one, two = pl.col("1").cast(pl.Int8), pl.col("2").cast(pl.Int8)
        days, months = found.filter(one > 12, two <= 12), found.filter(two > 12, one <= 12)
        unclear = found.filter(one != two, one.is_between(1, 12), two.is_between(1, 12))
        dotted = unclear["text"].str.contains(r"^\d+\.\d+\.").all()  # no one writes m.d.y
        if len(days) and len(months):
            doubt, why = (
                min(days, months, key=len),
                "has day and month in another order than others",
            )
        elif len(days) or len(months) or (len(unclear) and dotted):
            self._day_first = months.is_empty()
            return
        elif len(unclear):
            doubt, why = unclear, "could have the day or the month first"
        else:
            return
        text = doubt["text"][0]
        line = pl.concat(batch.lines.filter(cells == text) for cells in columns)[0]
        raise RetainerError(
            f"{self._file}, line {line}: {text!r} {why}. "
            "Set day_first = true or day_first = false under [files] in retainer.toml."
        )

    def _looked_up(self, cells: pl.Series, spellings: pl.DataFrame) -> pl.Series:
        order = "%m %d" if self._day_first is False else "%d %m"
        formats = _FORMATS | (_MONTH_FORMATS if self._months else {})
        formats |= {r"^\d\d? \d\d? \d{4}$": f"{order} %Y", r"^\d\d? \d\d? \d\d$": f"{order} %y"}
        written = spellings.select(pl.col("written").unique()).with_columns(
            words=_words(pl.col("written"))
        )
        words = pl.col("words")
        dates = (
            pl.when(words.str.contains(shape)).then(words).str.to_date(spelt, strict=False)
            for shape, spelt in formats.items()
        )
        known = spellings.join(written.with_columns(day=pl.coalesce(dates)), "written", "left")
        known = known.select(
            "text", day=pl.coalesce("declared", self._zoned(), "day", self._counted())
        )
        return cells.replace_strict(known["text"], known["day"], default=None, return_dtype=pl.Date)

    def _zoned(self) -> pl.Expr:
        """The local day of a time that names its offset. Other times are local already."""
        minutes, offset = _clock(pl.col("text"))
        return self._at(60 * (pl.col("day").cast(pl.Int64) * 1440 + minutes - offset))

    def _counted(self) -> pl.Expr:
        """A bare number: Unix time, or a spreadsheet's count of days."""
        unix, serial = _numbers(pl.col("text"))
        return pl.coalesce(self._at(unix), serial.floor().cast(pl.Int32).cast(pl.Date))

    def _unix_ms(self, local: pl.Expr) -> pl.Expr:
        zoned = local.dt.replace_time_zone(self._zone, ambiguous="earliest", non_existent="null")
        return zoned.dt.epoch("ms")

    def _at(self, seconds: pl.Expr) -> pl.Expr:
        instant = (seconds * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        return instant.dt.convert_time_zone(self._zone).dt.date()


def _is_typed(cells: pl.Series) -> bool:
    return cells.dtype in (pl.Date, pl.Datetime)


def _clock(text: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The time of day and its offset from UTC, in minutes. Each is null where it is not given."""
    part = text.str.extract_groups(_TIME).struct.field
    hour, minute, hours, minutes = (
        part(name).cast(pl.Int64) for name in ("hour", "minute", "hours", "minutes")
    )
    after_noon = (part("half").str.to_uppercase() == "PM").cast(pl.Int64)
    hour = (hour % 12 + 12 * after_noon).fill_null(hour)
    offset = (60 * hours + minutes.fill_null(0)) * pl.when(part("sign") == "-").then(-1).otherwise(
        1
    )
    return 60 * hour + minute, pl.coalesce(offset, pl.when(part("utc").is_not_null()).then(0))


def _numbers(text: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """A bare number as Unix seconds, or as a spreadsheet's days since 1970; else null."""
    number = text.cast(pl.Float64, strict=False)
    seconds = pl.when(number >= 1e12).then(number / 1000).otherwise(number)
    return (
        pl.when(seconds.is_between(1e9, 1.9e9)).then(seconds),
        pl.when(number.is_between(30_000, 70_000)).then(number - _SPREADSHEET_EPOCH),
    )


def _words(written: pl.Expr) -> pl.Expr:
    words = written.str.replace(_WEEKDAY, "").str.replace(r"(?i)([0-9])(st|nd|rd|th)\b", "$1")
    words = words.str.replace(_COMPACT, "$1")
    words = words.str.replace(r"(?i)\bsept\b", "Sep")
    return words.str.replace_all(r"[\s,./年月日-]+", " ").str.strip_chars()
