"""Reads dates and timestamps, however they are spelt, as days in the operator's time zone."""

import re
from collections.abc import Mapping, Sequence
from zoneinfo import ZoneInfo

import polars as pl

from retainer.files.batch import Batch, cell_text
from retainer.files.date_words import CLOCK, Spelling, Zone, read_spelling, split_zone
from retainer.files.stamps import (
    DAY_MS,
    FIRST_MS,
    LAST_MS,
    counted_stamps,
    split_clock,
    to_instant,
    to_wall,
    typed_stamps,
)
from retainer.schemas.errors import RetainerError
from retainer.settings.dialect import FileDialect

MONTHLY_TOTALS = (
    "These are monthly totals, and daily ones are needed. `retainer table` takes monthly columns."
)

_WALL, _TIMED, _OFFSET = pl.col("wall"), pl.col("timed"), pl.col("offset")
_ADVISED_CELLS = 20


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
        self._file, self._months, self._whole_days, self._infer = file, months, whole_days, infer
        self._zone, self._unmarked = zone.key, (dialect.time_zone or zone).key
        self._day_first, self._format = dialect.day_first, dialect.date_format
        self._unit = dialect.date_unit
        self._parsed: list[tuple[pl.Series, pl.DataFrame]] = []
        if self._format:
            try:
                self._declared(pl.Series([""]), self._format)
            except pl.exceptions.PolarsError as error:
                raise RetainerError(f"Setting date_format: {error}") from None

    def parse(self, columns: Sequence[pl.Series], batch: Batch) -> list[pl.Series]:
        """Dates, and null for a cell that is none."""
        untyped = [cells for cells in columns if cells.dtype != pl.Date]
        parts = [self._split(cells) for cells in untyped]
        if self._infer and self._day_first is None:
            self._settle(untyped, [texts for _, texts in parts], batch)
        stamps = [self._joined(*part) for part in parts]
        self._parsed = list(zip(untyped, stamps, strict=True))  # instants_ms often follows
        days = iter(map(self._days, stamps))
        dates = [c if c.dtype == pl.Date else next(days).alias(c.name) for c in columns]
        if self._infer and self._whole_days:
            for cells, read in zip(columns, dates, strict=True):
                if not read.count() and self.advice(cells) == MONTHLY_TOTALS:
                    raise RetainerError(f"{self._file} has months for dates. {MONTHLY_TOTALS}")
        return dates

    def instants_ms(self, cells: pl.Series, dates: pl.Series) -> pl.Series:
        """The Unix time of cells that were read as `dates`. Null for a bare date."""
        if cells.dtype == pl.Date:
            return pl.Series(cells.name, dtype=pl.Int64).clear(len(cells))
        stamps = next((stamps for own, stamps in self._parsed if own is cells), None)
        if stamps is None:
            stamps = self._joined(*self._split(cells))
        is_timed = _TIMED & pl.lit(dates).is_not_null()
        return stamps.select(pl.when(is_timed).then(self._instant(stamps)).alias(cells.name))[:, 0]

    def times_ms(self, cells: pl.Series, dates: pl.Series) -> pl.Series:
        """The same, but null for midnight too, which is how a bare date is often written."""
        frame = pl.DataFrame({"ms": self.instants_ms(cells, dates), "date": dates})
        start = to_instant(pl.col("date").cast(pl.Int64) * DAY_MS, self._zone)
        return frame.select(pl.when(pl.col("ms") != start).then("ms")).to_series()

    def advice(self, cells: pl.Series) -> str:
        """For cells that could not be read: a sentence that names the setting that would help."""
        texts = cell_text(cells.drop_nulls().head(_ADVISED_CELLS))
        found = list(self._spellings(split_clock(texts)).values())
        if name := next((s.unknown_zone for s in found if s.unknown_zone and s.day_first), None):
            return f"Set time_zone to the zone that {name} stands for."
        if any(spelt.has_order and (spelt.day_first or spelt.month_first) for spelt in found):
            return "Set day_first to true or false."
        if found and all(spelt.month for spelt in found) and self._whole_days:
            return MONTHLY_TOTALS
        if texts.cast(pl.Float64, strict=False).count():
            return "Set date_unit or date_format to say what the number means."
        return "Set date_format to say how it is written."

    def _split(self, cells: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """The stamps that need no words read, and the other cells: `at`, `words` and `clock`."""
        if cells.dtype == pl.Datetime:
            return self._typed(cells), None
        if self._format or not cells.dtype.is_integer():
            cells = cell_text(cells)
        stamps = counted_stamps(cells, self._unit)
        if self._format:
            stamps = _either(self._declared(cells, self._format), stamps)
        if stamps["wall"].null_count() == cells.null_count():
            return stamps, None
        at = (stamps["wall"].is_null() & cells.is_not_null()).arg_true()
        texts = cell_text(cells if len(at) == len(cells) else cells.gather(at))
        return stamps, split_clock(texts).with_columns(at=at)

    def _typed(self, cells: pl.Series) -> pl.DataFrame:
        stamps = _in_range(typed_stamps(cells))
        zone = cells.dtype.time_zone if isinstance(cells.dtype, pl.Datetime) else None
        if zone and self._whole_days:  # only UTC's own midnight stands for a date
            local = to_wall(_WALL, zone)
            return stamps.with_columns(wall=local, offset=(local - _WALL) // 60_000)
        return stamps

    def _declared(self, cells: pl.Series, spelt: str) -> pl.DataFrame:
        fields = set(re.findall(r"%[-_0-9.:#]*(.)", spelt))
        is_utc = "s" in fields or re.search(r"Z$|UTC|GMT", re.sub("%.", "", spelt))
        texts, names = cells, cells.str.extract(r"([A-Za-z/_]+)$") if spelt[-2:] == "%Z" else None
        if names is not None:  # Polars would pass over the name
            texts, spelt = cells.str.replace(r"\s*[A-Za-z/_]+$", ""), spelt[:-2].rstrip()
        if fields >= {"d", "H"} and "M" not in fields:  # Polars wants both
            texts, spelt = texts + " 00", spelt + " %M"
        stamps = typed_stamps(texts.str.to_datetime(spelt, time_unit="us", strict=False))
        stamps = _in_range(stamps).with_columns(timed=not fields.isdisjoint("HIklTRXrsc+"))
        if names is not None:
            zones = {n: split_zone(n, self._home)[0] for n in names.drop_nulls().unique()}
            stamps = _in_zones(stamps, names, zones)
            return stamps.with_columns(wall=pl.when(_OFFSET.is_not_null()).then(_WALL))
        return stamps.with_columns(offset=_OFFSET.fill_null(0)) if is_utc else stamps

    @property
    def _home(self) -> tuple[str, ...]:
        return self._unmarked, self._zone

    def _spellings(self, texts: pl.DataFrame) -> dict[str, Spelling]:
        different = texts["words"].drop_nulls().unique(maintain_order=True)
        return {words: read_spelling(words, self._home) for words in different}

    def _settle(
        self, columns: list[pl.Series], texts: list[pl.DataFrame | None], batch: Batch
    ) -> None:
        days: list[tuple[pl.Series, pl.DataFrame, str]] = []
        months, unclear = days.copy(), days.copy()
        dotted = True
        for cells, own in zip(columns, texts, strict=True):
            if own is None:
                continue
            for words, spelt in self._spellings(own).items():
                if spelt.is_ambiguous:
                    unclear.append((cells, own, words))
                    dotted &= spelt.is_dotted
                elif spelt.day_first != spelt.month_first:
                    (days if spelt.day_first else months).append((cells, own, words))
        if days and months:
            doubt = min(days, months, key=len)
            why = "has day and month in another order than others"
        elif days or months or (unclear and dotted):
            self._day_first = not months
            return
        elif unclear:
            doubt, why = unclear, "could have the day or the month first"
        else:
            return
        cells, own, words = doubt[0]
        at = own.filter(words=words)["at"][0]
        raise RetainerError(
            f"{self._file}, line {batch.lines[at]}: {cells[at]!r} {why}. "
            "Set day_first = true or day_first = false under [files] in retainer.toml."
        )

    def _joined(self, stamps: pl.DataFrame, texts: pl.DataFrame | None) -> pl.DataFrame:
        if texts is None:
            return _in_range(stamps)
        spellings = self._spellings(texts)
        days = {
            words: spelt.day(self._day_first) or (spelt.month if self._months else None)
            for words, spelt in spellings.items()
        }
        day = _looked_up(texts["words"], days, pl.Date())
        read = texts.select(
            wall=pl.lit(day).cast(pl.Int64) * DAY_MS + pl.col("clock").fill_null(0),
            timed=pl.col("clock").is_not_null(),
            offset=pl.lit(None, pl.Int64),
        )
        zones = {words: spelt.zone for words, spelt in spellings.items() if CLOCK in words}
        read = _in_zones(read, texts["words"], zones)
        if len(read) < len(stamps):
            read = pl.DataFrame(c.clone().scatter(texts["at"], read[c.name]) for c in stamps)
        return _in_range(read)

    def _instant(self, stamps: pl.DataFrame) -> pl.Expr:
        marked = _WALL - 60_000 * _OFFSET
        if stamps["offset"].count() == len(stamps):
            return marked
        return pl.coalesce(marked, to_instant(_WALL, self._unmarked))

    def _days(self, stamps: pl.DataFrame) -> pl.Series:
        as_written = ~_TIMED
        if self._unmarked == self._zone:
            as_written |= _OFFSET.is_null()
        if self._whole_days:  # as pandas, Spark and Kafka Connect write a date
            as_written |= (_WALL % DAY_MS == 0) & (_OFFSET.fill_null(0) == 0)
        wall = _WALL
        if stamps["offset"].count() or self._unmarked != self._zone:
            moved = to_wall(self._instant(stamps), self._zone)
            wall = pl.when(as_written).then(_WALL).otherwise(moved)
        return stamps.select((wall // DAY_MS).cast(pl.Int32).cast(pl.Date)).to_series()


def _either(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    is_read = first["wall"].is_not_null()
    return pl.DataFrame(column.zip_with(is_read, second[column.name]) for column in first)


def _in_range(stamps: pl.DataFrame) -> pl.DataFrame:
    return stamps.with_columns(wall=pl.when(_WALL.is_between(FIRST_MS, LAST_MS)).then(_WALL))


def _looked_up(keys: pl.Series, known: Mapping[str, object], kind: pl.DataType) -> pl.Series:
    old, new = pl.Series(list(known), dtype=pl.String), pl.Series(list(known.values()), dtype=kind)
    return keys.replace_strict(old, new, default=None, return_dtype=kind).cast(kind)


def _in_zones(
    stamps: pl.DataFrame, keys: pl.Series, zones: Mapping[str, Zone | None]
) -> pl.DataFrame:
    """Gives each stamp the offset of its key's zone."""
    if fixed := {key: zone for key, zone in zones.items() if isinstance(zone, int)}:
        stamps = stamps.with_columns(offset=_looked_up(keys, fixed, pl.Int64()))
    for region in {zone for zone in zones.values() if isinstance(zone, str)}:
        is_there = pl.lit(keys.is_in([key for key, zone in zones.items() if zone == region]))
        offset = (_WALL - to_instant(_WALL, region)) // 60_000
        try:
            stamps = stamps.with_columns(offset=pl.when(is_there).then(offset).otherwise(_OFFSET))
        except pl.exceptions.PolarsError:  # a zone that is newer than Polars
            stamps = stamps.with_columns(wall=pl.when(~is_there).then(_WALL))
    return stamps
