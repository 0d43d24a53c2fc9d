"""Tables from files: finding the columns that were asked for, and reading dates."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path

import polars as pl

from retainer.files.batch import Batch
from retainer.files.dates import Dates
from retainer.files.tables import Table
from retainer.settings.root import Settings
from retainer.training.table.layout import TableError

_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|\pL{3,9})[-/. ](\d\d){1,2})($|[ T])"
_DATES_SHARE = 0.9
_LOOKED_AT = 1000


def column_called(table: Table, name: str) -> str | None:
    """The file's own spelling of a name. Letter case and punctuation may differ."""
    at = _batch(table).position(name)
    return None if at is None else table.frame.columns[at]


def find_columns(table: Table, names: Iterable[str], path: Path) -> dict[str, str]:
    found = {name: column_called(table, name) for name in names}
    # One column cannot stand in for another whose name differs only in its punctuation.
    lacking = [name for name, own in found.items() if own is None or (own != name and own in found)]
    if lacking:
        close = get_close_matches(lacking[0], table.frame.columns, 1) if len(lacking) == 1 else []
        shown = ", ".join(lacking[:10]) + (f" and {len(lacking) - 10} more" * (len(lacking) > 10))
        hint = f" Is it {close[0]}?" if close and close[0] not in found else ""
        raise TableError(f"{path} has no column {shown}.{hint}")
    return {name: own for name, own in found.items() if own is not None}


def looks_like_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String or not cells.count():
        return False
    some = cells.drop_nulls().head(_LOOKED_AT)
    return bool(some.str.contains(_DATE).sum() >= _DATES_SHARE * len(some))


def with_dates(
    table: Table, names: Collection[str], path: Path, settings: Settings
) -> pl.DataFrame:
    """Those columns as dates. A cell that is no date becomes unknown, with a note in the report."""
    reader = Dates(str(path), settings.files, settings.time_zone, months=False)
    texts = [table.frame[name] for name in names]
    dates = [
        days.alias(name)
        for name, days in zip(names, reader.parse(texts, _batch(table)), strict=True)
    ]
    for cells, days in zip(texts, dates, strict=True):
        if len(unread := (days.is_null() & cells.is_not_null()).arg_true()):
            table.report.notes.append(
                f"{cells.name}: {len(unread):,} cells are no date and count as unknown, such as "
                f"{str(cells[unread[0]])[:40]!r} on line {table.lines[unread[0]]}. "
                + reader.advice(cells.gather(unread))
            )
    return table.frame.with_columns(dates)


def _batch(table: Table) -> Batch:
    return Batch(table.frame.columns, table.frame, table.lines)
