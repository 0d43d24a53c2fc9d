"""The good rows of one file, and the account of the others."""

import hashlib
from collections.abc import Iterator
from functools import cached_property

import polars as pl

from retainer.files.batch import cell_text
from retainer.files.cleaner import Cleaned, Cleaner
from retainer.files.discovery import File
from retainer.files.fields import DIGEST, ID, Kind, kind_name
from retainer.files.formats import read_batches
from retainer.files.ids import REPEATED_HEADER, ROW_OF_TOTALS
from retainer.files.normalize import Problem
from retainer.files.record_keys import HASH, KNOWN_BY, READING_MS, KnownBy, placed, text_hashes
from retainer.files.record_sums import SET
from retainer.files.report import FileReport
from retainer.schemas.days import clock_ms
from retainer.schemas.feeds import Feed
from retainer.settings.files import Layout
from retainer.settings.root import Settings

_SHOWN_CHARS = 40


class FileRows:
    def __init__(
        self, file: File, kind: Kind, layout: Layout, settings: Settings, number: int = 0
    ) -> None:
        """`number` tells this reading of a file from all others of the history."""
        self.report = FileReport(file, kind_name(kind))
        self.untimed = 0  # records with neither an id nor a time of day
        self._file, self._kind, self._layout, self._number = file, kind, layout, number
        self._cleaner = Cleaner(str(file), kind, layout, settings)

    def read(self, catalogue: pl.DataFrame | None = None) -> Iterator[pl.DataFrame]:
        for batch in read_batches(self._file, self._layout):
            if batch.lines.is_empty():
                self.report.count(batch)
                continue
            cleaned = self._cleaner.clean(batch, clock_ms(), catalogue)
            rows, usable = cleaned.rows, cleaned.usable
            if (
                isinstance(self._kind, Feed)
                and (asked := rows["correction"].fill_null(False)).any()
            ):
                cleaned.grave.append(Problem("correction", "can only be sent through Kafka", asked))
                usable &= ~asked
            self._account_for(cleaned, len(batch.lines))
            yield self._finished(rows if usable.all() else rows.filter(usable))

    def _finished(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self._kind == "subscribers":
            return rows.with_columns(pl.lit(self._digest, pl.UInt64).alias(DIGEST))
        if not isinstance(self._kind, Feed):
            return rows
        kept = [ID, "date", *self._kind.field_names]
        if HASH not in rows.columns:
            return rows.select(kept)
        known_by = pl.col(KNOWN_BY)
        if untimed := int((rows[KNOWN_BY] == KnownBy.PLACE).sum()):
            self.untimed += untimed
            # By its name alone, so that it may grow, be moved or be compressed, and come again.
            name = self._file.name.name.lower().removesuffix(".gz")
            rows = placed(rows, text_hashes([name + self._partitions]))
        own_set = pl.when(known_by == KnownBy.TIME).then(self._number + 1)
        sets = own_set.when(known_by == KnownBy.PLACE).then(0).cast(pl.UInt32)
        return rows.select(*kept, HASH, READING_MS, sets.alias(SET))

    def _account_for(self, cleaned: Cleaned, read: int) -> None:
        report, batch, found = self.report, cleaned.batch, cleaned.columns
        labels = [name or f"column {at + 1}" for at, name in enumerate(batch.names)]
        report.columns |= {name: labels[at] for name, at in found.items()}
        report.unused_columns = [n for at, n in enumerate(labels) if at not in found.values()]
        report.read += read - len(batch.lines)
        report.filtered += read - len(batch.lines)
        is_data = pl.repeat(True, len(batch.lines), eager=True)
        for name, text, rows in cleaned.grave:
            if text in (REPEATED_HEADER, ROW_OF_TOTALS):
                report.furniture += int(rows.sum())
                is_data &= ~rows.fill_null(False)
            advice = (rows & is_data).any() and self._cleaner.advice(cleaned, name, text, rows)
            if advice and (note := f"Some dates cannot be read. {advice}") not in report.notes:
                report.notes.append(note)
        report.count(batch, _first_reasons(cleaned.grave, cleaned.cells))
        for name in dict.fromkeys(problem.field for problem in cleaned.minor):
            own = [problem for problem in cleaned.minor if problem.field == name]
            report.count_cells(batch, _first_reasons(own, cleaned.cells))

    @property
    def _partitions(self) -> str:
        return "".join(f"/{name}={value}" for name, value in self._file.partitions.items())

    @cached_property
    def _digest(self) -> int:
        """Tells the file when it comes again. Under another mapping it is another file."""
        with self._file.open() as stream:
            digest = hashlib.file_digest(stream, "sha256")  # type: ignore[call-overload]
        mapping = self._layout.model_dump_json(exclude_defaults=True) + self._partitions
        digest.update(mapping.encode(errors="surrogateescape"))
        return int.from_bytes(digest.digest()[:8])


def _first_reasons(problems: list[Problem], cells: dict[str, pl.Series]) -> pl.Series | None:
    """Null for a good row; None if all are good."""
    reasons = None
    for name, text, rows in problems:
        if rows.any():
            if reasons is None:
                reasons = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
            at = (rows & reasons.is_null()).arg_true()
            shown = pl.repeat("", len(at), eager=True)
            if name in cells:
                shown = (": " + cell_text(cells[name][at]).str.head(_SHOWN_CHARS)).fill_null("")
            reasons.scatter(at, f"{name} {text}" + shown)
    return reasons
