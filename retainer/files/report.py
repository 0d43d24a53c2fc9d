"""What became of each file's rows. Rejected rows are saved, so that none is dropped in silence."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import typer

from retainer.files.batch import Batch, Rejected, cell_text
from retainer.files.discovery import File
from retainer.files.spreadsheets import as_text
from retainer.schemas.errors import RetainerError
from retainer.schemas.text import printable
from retainer.settings.load import STATE_FOLDER

REJECTED_FOLDER = STATE_FOLDER / "rejected"

_TOLERATED_SHARE = 0.01
_MAX_REJECTED = 1_000_000  # then a file with hardly a good row is given up
_EXAMPLES = 5  # shown for each file
_SHOWN_FILES = 10  # with rejections or notes
_SCHEMA = pl.Schema({"line": pl.UInt64(), "reason": pl.String(), "row": pl.String()})


@dataclass
class FileReport:
    file: File
    source: str
    read: int = 0  # the next two are among these
    filtered: int = 0
    rejected: int = 0
    furniture: int = 0  # of the rejected: repeated headers and rows of totals, which lose nothing
    bad_cells: int = 0  # left out of rows that otherwise count
    examples: list[Rejected] = field(default_factory=list)
    saved_to: Path | None = None
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # the file's column for each field
    unused_columns: list[str] = field(default_factory=list)
    mapping: int = 0  # how many other mappings have read this file as this source

    @property
    def kept(self) -> int:
        return self.read - self.filtered - self.rejected

    def count(self, batch: Batch, reasons: pl.Series | None = None) -> None:
        """Counts a batch, and saves its broken rows and the rows that have a reason."""
        self.read += len(batch.lines) + len(batch.broken)
        self.notes += batch.notes
        rejected = pl.DataFrame(batch.broken, _SCHEMA, orient="row")
        if reasons is not None:
            rejected = pl.concat([rejected, _rejected_rows(batch, reasons)]).sort("line")
        if len(rejected):
            self.rejected += len(rejected)
            self._save(rejected)
            if self.rejected > max(_MAX_REJECTED, (1 - _TOLERATED_SHARE) * self.read):
                line, reason, _ = self.examples[0]
                raise RetainerError(
                    f"Cannot read {self.file}: over {_MAX_REJECTED:,} rows, and nearly all so far, "
                    f"were rejected. Line {line}: {reason}"
                )

    def count_cells(self, batch: Batch, reasons: pl.Series | None) -> None:
        """Saves the rows in which one column has a bad cell."""
        if reasons is not None:
            self.bad_cells += reasons.count()
            self._save(_rejected_rows(batch, reasons))

    def _save(self, rejected: pl.DataFrame) -> None:
        self.examples += map(Rejected._make, rejected[: _EXAMPLES - len(self.examples)].rows())
        is_first = self.saved_to is None
        # Files in different folders may share a name.
        tag = hashlib.sha256(Path(self.file.name).absolute().as_uri().encode()).hexdigest()[:8]
        tag += f"-{self.mapping + 1}" if self.mapping else ""
        self.saved_to = REJECTED_FOLDER / f"{self.file.name.name[:60]}.{self.source}.{tag}.csv"
        try:
            REJECTED_FOLDER.mkdir(0o700, parents=True, exist_ok=True)
            with self.saved_to.open("wb" if is_first else "ab") as saved:
                as_text(rejected).write_csv(saved, include_header=is_first)
        except OSError as error:
            raise RetainerError(f"Cannot save the rejected rows of {self.file}: {error}") from None


@dataclass
class Report:
    files: list[FileReport] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def read(self) -> int:
        return sum(file.read for file in self.files)

    @property
    def filtered(self) -> int:
        return sum(file.filtered for file in self.files)

    @property
    def rejected(self) -> int:
        return sum(file.rejected for file in self.files)

    def check_rejections(self) -> None:
        """Raises if a source has lost many rows. Another's millions must not hide that."""
        for source in dict.fromkeys(file.source for file in self.files):
            files = [file for file in self.files if file.source == source]
            lost = sum(file.rejected - file.furniture for file in files)
            offered = sum(file.read - file.filtered for file in files)
            if lost > _TOLERATED_SHARE * offered:
                raise RetainerError(
                    f"{lost:,} of {offered:,} rows of {source} were rejected, which is over "
                    f"{_TOLERATED_SHARE:.0%}. The others are in. Mend those in {REJECTED_FOLDER}, "
                    "and send the files again."
                )


def print_report(report: Report) -> None:
    """On standard error, so that a command's own output can be piped."""
    for line in report_lines(report):
        typer.echo(line, err=True)


def report_lines(report: Report) -> list[str]:
    sources = Counter(file.source for file in report.files)
    lines = [_summary([f for f in report.files if f.source == source]) for source in sources]
    remarkable = [file for file in report.files if file.saved_to or file.notes]
    remarkable.sort(key=lambda file: -file.rejected)
    for file in remarkable[:_SHOWN_FILES]:
        lines += _remarks(file)
    if len(remarkable) > _SHOWN_FILES:
        more = len(remarkable) - _SHOWN_FILES
        lines.append(f"{more:,} more files have notes, or rejected rows in {REJECTED_FOLDER}.")
    return [printable(line) for line in lines + report.notes]


def _summary(files: Sequence[FileReport]) -> str:
    total, where = Report(list(files)), f"{len(files):,} files" if files[1:] else files[0].file
    return (
        f"{files[0].source}: {total.read:,} rows read from {where}, "
        f"{total.filtered:,} filtered out, {total.rejected:,} rejected"
    )


def _remarks(file: FileReport) -> list[str]:
    lines = [f"{file.file}: {note}" for note in file.notes]
    if file.saved_to:
        cells = f", {file.bad_cells:,} bad cells left out" if file.bad_cells else ""
        lines.append(f"{file.file}: {file.rejected:,} rejected{cells}, saved in {file.saved_to}")
    return lines + [f"  line {row.line}: {row.reason}" for row in file.examples]


def _rejected_rows(batch: Batch, reasons: pl.Series) -> pl.DataFrame:
    bad = reasons.is_not_null()
    cells = pl.DataFrame(
        [cell_text(c).alias(str(n)) for n, c in enumerate(batch.cells.filter(bad))]
    )
    cell = pl.all().fill_null("")
    needs_quotes = cell.str.contains_any([batch.separator, '"', "\n"])
    quoted = pl.when(needs_quotes).then('"' + cell.str.replace_all('"', '""') + '"').otherwise(cell)
    row = cells.select(quoted.name.keep()).select(
        pl.concat_str(pl.all(), separator=batch.separator)
    )
    return pl.DataFrame([batch.lines.filter(bad), reasons.drop_nulls(), row.to_series()], _SCHEMA)
