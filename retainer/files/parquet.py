"""Reads Parquet, and gives its own types the meaning that their writers intend."""

import os
import uuid
from collections.abc import Iterator
from functools import cache
from zoneinfo import available_timezones

import polars as pl

from retainer.files.batch import Batch, cell_text
from retainer.files.discovery import File
from retainer.files.limits import BATCH_BYTES, BATCH_CELLS, check_packing, check_width
from retainer.files.parquet_footer import Footer, read_footer

_ROWS = 2_000_000  # at a time
# Runs and dictionaries let a few bytes stand for any number of values, of any length.
_PER_BYTE = 10_000
_LIST_ITEMS = 100  # for each row, on average

# pandas writes zones such as +05:30, at which Polars would panic. The values are UTC in any case.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
pl.Config.reload_env_vars()

_zones = cache(available_timezones)


def read_parquet(file: File) -> Iterator[Batch]:
    source, size = file.whole(), file.path.stat().st_size
    footer = read_footer(source)
    check_width(footer.columns)
    check_packing(footer.unpacked_bytes, size)
    if footer.values > max(BATCH_CELLS, min(_PER_BYTE * size, _most_values(footer))):
        raise ValueError(
            f"it has over {_PER_BYTE:,} values for each byte, or over {_LIST_ITEMS} for each cell."
        )
    scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    step = min(_ROWS, max(1, 4 * BATCH_CELLS * footer.rows // max(1, footer.values)))
    text_bytes = 0
    for start in range(0, footer.rows, step):
        columns = [
            leaf for top in scan.slice(start, step).collect() for leaf in _leaves(top, top.name)
        ]
        own_bytes = sum(_text_bytes(cells) for _, cells in columns)
        text_bytes += own_bytes
        if text_bytes > max(BATCH_BYTES, _PER_BYTE * size):
            raise ValueError(f"its text is over {_PER_BYTE:,} times the size of the file.")
        cells = pl.DataFrame(
            _meant(cells, name, footer).alias(str(at)) for at, (name, cells) in enumerate(columns)
        )
        lines = pl.int_range(start + 1, start + 1 + len(cells), dtype=pl.UInt64, eager=True)
        rows = len(cells) // (own_bytes // BATCH_BYTES + 1) + 1
        for at in range(0, len(cells), rows):
            yield Batch([name for name, _ in columns], cells.slice(at, rows), lines.slice(at, rows))


def _most_values(footer: Footer) -> int:
    return _LIST_ITEMS * footer.rows * footer.columns


def _leaves(cells: pl.Series, name: str) -> Iterator[tuple[str, pl.Series]]:
    """A struct's fields are named by their path, as in `party.msisdn`."""
    if isinstance(cells.dtype, pl.BaseExtension):
        cells = cells.ext.storage()
    if cells.dtype == pl.Struct:
        for field in cells.struct.unnest():
            yield from _leaves(field, f"{name}.{field.name}")
    else:
        yield name, cells


def _text_bytes(cells: pl.Series) -> int:
    if cells.dtype in (pl.Categorical, pl.Enum):
        lengths = cells.cat.len_bytes()
    elif cells.dtype in (pl.String, pl.Binary):
        lengths = cells.cast(pl.Binary).bin.size()
    else:
        return 0
    return int(lengths.cast(pl.UInt64).sum())


def _meant(cells: pl.Series, name: str, footer: Footer) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime):
        counts, zone = cells.to_physical(), cells.dtype.time_zone
        if name in footer.int96:  # Polars gives this for any year outside 1678 to 2261
            counts = counts.set(counts.eq_missing(2**63 - 1), None)
        if name in footer.int96 or (zone and zone not in _zones()):
            return counts.cast(pl.Datetime(cells.dtype.time_unit, "UTC"))
    elif cells.dtype == pl.Binary and name in footer.uuids:
        return pl.Series([cell and str(uuid.UUID(bytes=cell)) for cell in cells], dtype=pl.String)
    elif cells.dtype == pl.Binary:  # Impala and old Hive do not mark their text
        return cell_text(cells)
    return cells
