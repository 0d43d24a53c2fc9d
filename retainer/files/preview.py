"""What `retainer check` says of a history: its columns, its days, and whether its ids match up."""

from collections.abc import Iterator

import polars as pl

from retainer.files.fields import ID
from retainer.files.history import History
from retainer.schemas.days import WINDOW_DAYS, to_date
from retainer.schemas.events import DESCRIPTIONS
from retainer.schemas.feeds import SEQUENCES
from retainer.schemas.ids import LEAST_NATIONAL_DIGITS, other_spellings, several_spellings
from retainer.schemas.text import printable

_SHOWN_ROWS = 3


def preview(history: History) -> list[str]:
    sources = dict.fromkeys([*SEQUENCES, *(feed.name for feed in history.feeds), *DESCRIPTIONS])
    ids = {source: history.ids_in(source) for source in sources}
    lines = [f"{history.subscriber_count:,} {'simulated ' * history.simulated}subscribers"]
    for source in sources:
        lines += ["", *_source(history, source, len(ids[source]))]
    remarks = [*_id_remarks(ids), *_spelling_remarks(history.ids()), *_undated_remarks(history)]
    return [printable(line) for line in [*lines, "", *remarks]]


def _source(history: History, source: str, subscribers: int) -> Iterator[str]:
    if not subscribers:
        yield f"{source}: none"
        return
    days, is_feed = sorted(history.rows_by_day(source)), source not in DESCRIPTIONS
    span = f"{to_date(days[0])} to {to_date(days[-1])}" if days else "undated"
    gaps = f", rows on {len(days):,} of those {days[-1] - days[0] + 1:,} days" if days else ""
    yield f"{source}: {subscribers:,} subscribers, {span}{gaps * is_feed}"
    if is_feed and (old := history.rows_before(source, days[-1] - WINDOW_DAYS + 1)):
        yield f"  {old:,} rows are older than its last {WINDOW_DAYS} days: only training uses them"
    files = [file for file in history.report.files if file.source == source]
    read = (n if n == own else f"{n} from {own}" for f in files for n, own in f.columns.items())
    yield f"  reads: {', '.join(dict.fromkeys(read))}"
    if unused := dict.fromkeys(name for file in files for name in file.unused_columns):
        yield f"  ignores: {', '.join(unused)}"
    newest = days[-1] if is_feed else None
    for row in next(history.messages(source, newest)).head(_SHOWN_ROWS).iter_rows(named=True):
        yield shown_row(row)


def shown_row(row: dict[str, object]) -> str:
    cells = (f"{name}={_shown(cell)}" for name, cell in row.items() if cell is not None)
    return f"  such as: {' '.join(cells)}"


def _shown(cell: object) -> str:
    return f"{cell:.12g}" if isinstance(cell, float) else str(cell)


def _id_remarks(ids: dict[str, pl.Series]) -> Iterator[str]:
    """Each source against the first that has rows."""
    (base, known), *others = ((source, found) for source, found in ids.items() if len(found))
    for source, found in others:
        strangers = found.filter(~found.is_in(known.implode()))
        absent = known.filter(~known.is_in(found.implode()))
        if strangers.is_empty() and absent.is_empty():
            yield f"Ids in {source} and {base} are the same."
            continue
        example = f" (such as {strangers[0]})" if len(strangers) else ""
        yield (
            f"Ids in {source}: {len(found) - len(strangers):,} also in {base}, "
            f"{len(strangers):,} not{example}; {len(absent):,} of those in {base} are absent."
        )
        pairs = _loosely(strangers).join(_loosely(absent), "loose", maintain_order="left")
        if len(pairs):
            yield (
                f"  Warning: {len(pairs):,} differ only in case, punctuation or leading zeros, as "
                f"{pairs[ID][0]} and {pairs[f'{ID}_right'][0]} do. They count as different people."
            )


def _spelling_remarks(ids: pl.Series) -> Iterator[str]:
    """Within sources as well as between them."""
    endings = ids.str.replace_all("[^0-9]", "").str.tail(LEAST_NATIONAL_DIGITS)
    alike = set(ids.filter(endings.is_duplicated() & (endings != "")))
    pairs = sorted(
        {(*sorted((one, two)),) for one in alike for two in other_spellings(one) & alike}
    )
    if pairs:
        count = len({spelling for pair in pairs for spelling in pair})
        yield f"Warning: {several_spellings(*pairs[0])} {count:,} ids are like that."


def _loosely(ids: pl.Series) -> pl.DataFrame:
    loose = ids.str.to_lowercase().str.replace_all(r"\.0$|\W", "").str.strip_chars_start("0")
    return (
        ids.to_frame().with_columns(loose=loose).unique("loose", keep="first", maintain_order=True)
    )


def _undated_remarks(history: History) -> Iterator[str]:
    if unusable := history.ignored_by_training():
        yield (
            f"Training ignores undated values of {', '.join(unusable)}: they are today's. "
            "Date the rows, or declare an attribute `unchanging`."
        )
