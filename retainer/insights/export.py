"""Everyone's current scores as a file for a campaign tool."""

import math
import shutil
from collections.abc import AsyncIterable, Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from retainer.alerts import policy
from retainer.alerts.decide import subject_of
from retainer.features.builder import build_features
from retainer.files.spill import Spill, open_spill
from retainer.files.spreadsheets import as_text
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import Calendar, last_closed
from retainer.schemas.contract import MODELS
from retainer.schemas.days import NO_DAY
from retainer.schemas.errors import RetainerError
from retainer.settings.rules import AlertPolicy

_ID = "subscriber_id"
_PARTS = 64  # rows are filed by id, so that repeats are found with one part in memory at a time
_FILED_TOGETHER = 200_000  # rows; a frame of a few dozen would be mostly overhead


async def export_scores(
    pages: AsyncIterable[Profiles], limits: AlertPolicy, calendar: Calendar, today: int, path: Path
) -> int:
    """Returns the number of rows. The file appears whole or not at all."""
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise RetainerError(f"Cannot tell the format of {path}: end it in .csv or .parquet.")
    if path.is_dir() or not path.parent.is_dir():
        why = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise RetainerError(f"Cannot write {path}: {why}.")
    path = path.resolve()  # a link keeps pointing at the export
    table_of = partial(score_table, limits=limits, calendar=calendar, today=today)
    with TemporaryDirectory(prefix=".export-", dir=path.parent) as staging, open_spill() as spill:
        await _gather(pages, table_of, spill)
        staged = Path(staging) / "scores"
        rows = write(_unique_parts(spill, table_of(Profiles.blank([]))), staged)
        if path.exists():
            shutil.copymode(path, staged)
        staged.replace(path)
    return rows


def score_table(
    profiles: Profiles, limits: AlertPolicy, calendar: Calendar, today: int
) -> pl.DataFrame:
    """A row for each profile that is not erased. What has no score yet is null."""
    profiles = profiles.where(profiles.holds_data() | profiles.damaged())
    fixed, features = profiles.fixed, build_features(profiles, calendar, {})
    scored, reads_usage = fixed["as_of"] != NO_DAY, fixed["table_only"] == 0
    history_days = features.history_days.astype(object)
    history_days[~reads_usage] = None
    subjects = [
        subject_of(profiles, row, limits, day, history_days[row])
        for row, day in enumerate(fixed["as_of"].tolist())
    ]
    # The score may be older than the records, if no worker has run since they came.
    known_through = np.minimum(fixed["as_of"], features.known_through)
    stale = policy.is_stale(limits, np.where(reads_usage, known_through, fixed["as_of"]), today)
    stale |= reads_usage & (last_closed(calendar) == NO_DAY)

    def column(name: str, values: np.ndarray, known: np.ndarray) -> pl.Series:
        return pl.Series(name, values.copy()).set(pl.Series(~known), None)

    tests = {
        "opted_out": policy.has_opted_out,
        "holdout": policy.in_holdout,
        "just_replaced": policy.has_just_replaced,
        "too_little_history": policy.has_too_little_history,
    }
    flags = {
        name: np.array([test(limits, subject) for subject in subjects], bool)
        for name, test in tests.items()
    }
    active = fixed["active"] == 1
    hindered = stale | flags["opted_out"] | flags["holdout"] | flags["too_little_history"]
    columns = [
        pl.Series(_ID, profiles.ids, pl.String),
        column("as_of", fixed["as_of"], scored).cast(pl.Date),
        pl.Series("contactable", scored & active & ~hindered),
        column("active", active, scored),
        pl.Series("opted_out", flags["opted_out"]),
        pl.Series("holdout", flags["holdout"]),
        column("just_replaced", flags["just_replaced"], scored),
    ]
    for model in MODELS:
        scores = profiles.scores_of(model)
        known = scored & (scores["version"] > 0)
        columns += [
            column(f"{model}_{name}", scores[name].astype(float).round(digits), known)
            for name, digits in (("probability", 7), ("percentile", 4))
        ]
        columns.append(column(f"{model}_version", scores["version"], known))
    table = pl.DataFrame(columns)
    if limits.value_attribute:
        values = pl.Series(
            [policy.value_of(limits, s.attribute) for s in subjects], dtype=pl.Float64
        )
        loss = (pl.col("churn_probability") * values).round(2).replace(math.nan, None)
        table = table.with_columns(expected_loss=loss)
    if limits.account_attribute:
        accounts = (subject.attribute(limits.account_attribute) for subject in subjects)
        texts = [account if isinstance(account, str) else None for account in accounts]
        table = table.with_columns(pl.Series("account", texts, pl.String))
    return table.with_columns(
        column("stale", stale, scored),
        column("too_little_history", flags["too_little_history"], scored),
    )


async def _gather(
    pages: AsyncIterable[Profiles], table_of: Callable[[Profiles], pl.DataFrame], spill: Spill
) -> None:
    waiting: list[pl.DataFrame] = []

    def file_waiting() -> None:
        rows = pl.concat(waiting).with_columns(part=pl.col(_ID).hash() % _PARTS)
        for (part,), some in rows.partition_by("part", as_dict=True, include_key=False).items():
            spill.add(part, some)
        waiting.clear()

    async for page in pages:
        waiting.append(table_of(page))
        if sum(map(len, waiting)) >= _FILED_TOGETHER:
            file_waiting()
    if waiting:
        file_waiting()


def _unique_parts(spill: Spill, no_rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The first has no rows, so that an export of nobody still has its columns."""
    yield no_rows
    for part in range(_PARTS):
        if frames := spill.read(part):
            yield pl.concat(frames).unique(_ID, keep="last").sort(_ID)
            spill.remove(part)


def _write_csv(parts: Iterator[pl.DataFrame], path: Path) -> int:
    rows = 0
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            as_text(part).write_csv(file, include_header=number == 0, float_scientific=False)
            rows += len(part)
    return rows


def _write_parquet(parts: Iterator[pl.DataFrame], path: Path) -> int:
    """Polars cannot append to Parquet, but it can stream several files into one."""
    rows, pieces = 0, []
    for number, part in enumerate(parts):
        pieces.append(path.with_name(f"{number}.parquet"))
        part.write_parquet(pieces[-1], compression="lz4")
        rows += len(part)
    pl.scan_parquet(pieces, glob=False, hive_partitioning=False).sink_parquet(path)
    return rows


_WRITERS = {".csv": _write_csv, ".parquet": _write_parquet}
