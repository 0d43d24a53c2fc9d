"""Writes a simulated history folder, and replays it for the risks behind it."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from retainer.history.simulator.hazards import NOT_JOINED, Lives, live, risks
from retainer.history.simulator.population import Ints, People, draw_people
from retainer.history.simulator.prepaid import prepaid_rows
from retainer.history.simulator.records import attribute_rows, handset_rows
from retainer.history.simulator.single_calls import single_calls
from retainer.history.simulator.usage import Days
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.schemas.events import DESCRIPTIONS, RECORD_ID
from retainer.schemas.feeds import CALLS, SHIPPED_FEEDS

MARKER = "simulated.json"
MAX_SUBSCRIBERS = 100_000_000

_GROUP = 10_000  # subscribers drawn at a time; part of what a seed means
_PARTS = "*/simulated-*.parquet"
_FEEDS = tuple(feed.name for feed in SHIPPED_FEEDS)
_NEVER = 2**31 - 1


class _Run(msgspec.Struct):
    subscribers: int
    seed: int
    first_day: int
    last_day: int
    offers: dict[str, tuple[int, float]]


class _Group(NamedTuple):
    first_number: int
    ids: pl.Series
    people: People
    lives: Lives
    saved_from: Ints
    rngs: list[np.random.Generator]  # for usage, attributes, handsets and credit


def simulate(
    folder: Path,
    subscribers: int,
    seed: int = 0,
    *,
    last_day: int,
    days: int = 330,
    offers: Mapping[str, tuple[int, float]] | None = None,
    feeds: Collection[str] = _FEEDS,
    record_days: int = 0,
) -> None:
    """`offers` maps an id to (day, effect): from that day, loss is 1 - effect times as likely."""
    given = {key: (int(day), float(effect)) for key, (day, effect) in (offers or {}).items()}
    run = _Run(subscribers, seed, int(last_day) - days + 1, int(last_day), given)
    _check(run)
    try:
        _clear(folder)
        for group in _groups(run):
            _write_group(folder, group, run.first_day, feeds, days - record_days)
        (folder / MARKER).write_bytes(msgspec.json.encode(run))  # last: it also means complete
    except OSError as error:
        raise RetainerError(f"Cannot write to {folder}: {error}") from None


def true_risk(folder: Path, day: int) -> pl.DataFrame:
    """The 30-day chances of loss and replacement, given the hidden state at the end of `day`.

    A row for everyone who has joined by then. Those already gone have churn 1 and upgrade 0.
    """
    if not (folder / MARKER).exists():
        raise RetainerError(f"{folder} is not simulated, so its true risks are unknown.")
    run = msgspec.json.decode((folder / MARKER).read_bytes(), type=_Run)
    if not run.first_day <= day <= run.last_day:
        raise RetainerError(f"{to_date(day)} is outside the simulated history in {folder}.")
    return pl.concat(_group_risk(group, day - run.first_day) for group in _groups(run))


def _group_risk(group: _Group, day: int) -> pl.DataFrame:
    churn, upgrade = risks(group.people, group.lives, day, group.saved_from)
    frame = pl.DataFrame({"subscriber_id": group.ids, "churn": churn, "upgrade": upgrade})
    return frame.filter(group.lives.state[day] != NOT_JOINED)


def _check(run: _Run) -> None:
    if not 1 <= run.subscribers <= MAX_SUBSCRIBERS:
        raise RetainerError(f"Simulate between 1 and {MAX_SUBSCRIBERS:,} subscribers.")
    if run.seed < 0 or run.first_day > run.last_day:
        raise RetainerError("A simulation needs a seed of 0 or more, and at least one day.")
    if not all(0 <= effect <= 1 for _, effect in run.offers.values()):
        raise RetainerError("The effect of an offer must be between 0 and 1.")


def _clear(folder: Path) -> None:
    """Removes an earlier simulation, and nothing else."""
    ours = [folder / MARKER, *folder.glob(_PARTS)]
    for path in folder.rglob("[!.]*"):
        if path.is_file() and path not in ours:
            raise RetainerError(f"{folder} already holds {path.name}. Name a new or empty folder.")
    for path in ours:
        path.unlink(missing_ok=True)


def _groups(run: _Run) -> Iterator[_Group]:
    days = run.last_day - run.first_day + 1
    for first in range(0, run.subscribers, _GROUP):
        count = min(_GROUP, run.subscribers - first)
        for_people, for_lives, *rngs = np.random.default_rng([run.seed, first]).spawn(6)
        ids = "07" + pl.int_range(first, first + count, eager=True).cast(str).str.zfill(9)
        people = draw_people(for_people, count, days)
        offered, effect = np.array([run.offers.get(key, (0, 0)) for key in ids]).T
        works = for_people.random(count) < effect
        saved_from = np.where(works, offered - run.first_day, _NEVER).astype(np.int64)
        lives = live(for_lives, people, days, saved_from)
        yield _Group(first, ids, people, lives, saved_from, rngs)


def _write_group(
    folder: Path, group: _Group, first_day: int, feeds: Collection[str], records_from: int
) -> None:
    for_usage, for_attributes, for_handsets, for_credit = group.rngs
    people, lives = group.people, group.lives
    days = Days(for_usage, people, lives, first_day)
    topups, balance = prepaid_rows(for_credit, people, lives, days.level)
    sources = {
        "calls": days.calls(),  # these three draw from one generator, in this order
        "data": days.data(),
        "sms": days.sms(),
        "topups": topups,
        "balance": balance,
        "subscribers": attribute_rows(for_attributes, people, lives, first_day, group.first_number),
        "handsets": handset_rows(for_handsets, people, lives),
    }
    sources = {source: sources[source] for source in (*feeds, *DESCRIPTIONS)}
    date = (pl.col("day") + first_day).cast(pl.Date)
    dates = dict.fromkeys(sources, date)
    if CALLS.name in sources and records_from < len(lives.state):
        calls, is_recent = sources[CALLS.name], pl.col("day") >= records_from
        single = single_calls(for_credit, calls.filter(is_recent))
        sources[CALLS.name] = calls.filter(~is_recent)
        sources[CALLS.records_name] = single.with_row_index(RECORD_ID)
        dates[CALLS.records_name] = date.cast(pl.Datetime("ms")) + pl.duration(seconds="second")
    for source, rows in sources.items():
        rows.select(
            group.ids.gather(rows["who"]).alias("subscriber_id"),
            dates[source].alias("date"),
            pl.exclude("who", "day", "second"),
        ).write_parquet(
            folder / source / f"simulated-{group.first_number // _GROUP:05}.parquet",
            compression="lz4",
            statistics=False,
            mkdir=True,
        )
