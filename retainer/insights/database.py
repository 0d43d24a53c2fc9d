"""The SQLite file that keeps what Kafka and Redis forget. Several processes may share it."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import TypeAlias

from retainer.schemas.errors import RetainerError
from retainer.store.state import Partition

Database: TypeAlias = sqlite3.Connection

FILE_NAME = "insights.sqlite"
_FORMAT = 2  # each format so far only adds tables, which schema.sql does where they are missing
_LOCK_TIMEOUT_S = 30


@contextmanager
def open_database(folder: Path) -> Iterator[Database]:
    """For one thread. Writers wrap each step in `with database:`, which is a transaction."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it names subscribers
    path = folder / FILE_NAME
    try:
        with closing(sqlite3.connect(path, _LOCK_TIMEOUT_S)) as database:
            _prepare(database, path)
            yield database
    except sqlite3.DatabaseError as error:
        raise RetainerError(f"Cannot use {path}: {error}") from None


def _prepare(database: Database, path: Path) -> None:
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > _FORMAT:
        raise RetainerError(f"{path} was written by a newer release. Upgrade Retainer.")
    # A power cut may lose the last transactions, and their offsets with them: they are read again.
    database.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
    if found < _FORMAT:
        schema = (files(__package__) / "schema.sql").read_text(encoding="utf-8")
        database.execute("PRAGMA journal_mode = WAL")
        database.executescript(f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {_FORMAT}; COMMIT")


def read_offsets(database: Database) -> dict[Partition, int]:
    rows = database.execute("SELECT topic, part, next FROM offsets")
    return {(topic, part): offset for topic, part, offset in rows}


def write_offsets(database: Database, offsets: Mapping[Partition, int]) -> None:
    database.executemany(
        "INSERT INTO offsets (topic, part, next) VALUES (?, ?, ?) "
        "ON CONFLICT (topic, part) DO UPDATE SET next = excluded.next",
        [(*partition, offset) for partition, offset in offsets.items()],
    )


def skip_missed(database: Database, partition: Partition, first: int) -> None:
    """Moves on to the first record that Kafka still has, and counts those passed over."""
    database.execute(
        "INSERT INTO offsets VALUES (?, ?, ?, ?) ON CONFLICT (topic, part) DO UPDATE "
        "SET missed = missed + excluded.next - next, next = excluded.next "
        "WHERE next < excluded.next",
        (*partition, first, first),
    )


def missed_warning(database: Database) -> str | None:
    (missed,) = database.execute("SELECT sum(missed) FROM offsets").fetchone()
    if not missed:
        return None
    return (
        f"Kafka deleted up to {missed:,} alerts before they were recorded, so they are left out. "
        "Keep the dashboard running, or run `retainer outcomes` within the topics' retention."
    )
