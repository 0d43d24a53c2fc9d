"""Takes a user's files in: finds them, cleans them, gathers their rows, and keeps the account."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from retainer.files.daily_totals import DailyTotals
from retainer.files.dates import MONTHLY_TOTALS
from retainer.files.discovery import File, find_files, one_file
from retainer.files.fields import ID, STAMPS, check_layout, fields_of
from retainer.files.file_rows import FileRows
from retainer.files.record_keys import HASH
from retainer.files.report import Report, report_lines
from retainer.files.sources import sources_of
from retainer.profiles.volumes import FilledCounts
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import Feed
from retainer.settings.files import Layout
from retainer.settings.root import Settings

_OVERLAP_SHARE = 0.1  # exports that overlap disagree on fewer days than this; a call log on more


class Intake:
    def __init__(self, daily_totals: DailyTotals, settings: Settings) -> None:
        self._daily_totals, self._settings = daily_totals, settings
        self._assumed_totals: dict[str, File] = {}  # `rows` was not set for these
        self._readings: Counter[tuple[File, str]] = Counter()
        self._untimed: Counter[str] = Counter()
        self.report = Report()
        self.filled: FilledCounts = Counter()
        self.undated_attributes: set[str] = set()

    def read(self, paths: Sequence[Path]) -> None:
        for source, kind in self._settings.sources.items():
            for layout in self._settings.files.layouts(source):
                check_layout(kind, layout, fields_of(kind, self._settings.attributes), "files")
        plan = self._plan(paths)
        has_handsets = any(source == "handsets" for _, source, _ in plan)
        catalogue = self._catalogue() if has_handsets else None
        for file, source, layout in plan:
            self._read_file(file, source, layout, catalogue)
        if not len(self._daily_totals.ids()):
            where = ", ".join(map(str, paths))
            raise RetainerError(
                "\n".join([f"No usable rows in {where}.", *report_lines(self.report)])
            )
        for feed in self._settings.all_feeds:
            self._consolidate(feed)

    def _plan(self, paths: Sequence[Path]) -> list[tuple[File, str, Layout]]:
        plan, catalogue = [], self._settings.files.catalogue
        *others, last = order = list(self._settings.sources)
        how_to_tell = (
            f"Name it, or its folder, {', '.join(others)} or {last}, or `match` it under [files]."
        )
        for file in find_files(paths):
            if catalogue and file.path.resolve() == catalogue.path.resolve():
                continue
            sources = sources_of(file, self._settings)
            plan += [(file, source, layout) for source, layout in sources]
            if not sources and file.name == file.given:
                raise RetainerError(f"Cannot tell what {file} holds. {how_to_tell}")
            if not sources:
                why = how_to_tell if file.format else "Its ending is of no known format."
                self.report.notes.append(f"Skipped {file}. {why}")
        return sorted(plan, key=lambda step: order.index(step[1]))

    def _catalogue(self) -> pl.DataFrame | None:
        files = self._settings.files
        if files.catalogue is None:
            return None
        check_layout("catalogue", files.catalogue, fields_of("catalogue", {}), "files")
        layout = files.completed(files.catalogue)
        reader = FileRows(one_file(files.catalogue.path), "catalogue", layout, self._settings)
        self.report.files.append(reader.report)
        entries = list(reader.read())
        return pl.concat(entries) if entries else None

    def _read_file(
        self, file: File, source: str, layout: Layout, catalogue: pl.DataFrame | None
    ) -> None:
        kind = self._settings.sources[source]
        reader = FileRows(file, kind, layout, self._settings, len(self.report.files))
        reader.report.mapping = self._readings[file, source]
        self._readings[file, source] += 1
        self.report.files.append(reader.report)
        if layout.rows is None:
            self._assumed_totals.setdefault(source, file)
        for rows in reader.read(catalogue):
            self._daily_totals.add(source, rows, records=HASH in rows.columns)
            if rows["date"].has_nulls():
                undated = rows.filter(pl.col("date").is_null()).drop(ID, *STAMPS)
                self.undated_attributes |= {column.name for column in undated if column.count()}
        self._untimed[source] += reader.untimed

    def _consolidate(self, feed: Feed) -> None:
        days, notes = self._daily_totals.consolidate(feed), self.report.notes
        self.filled.update({(feed.key, day): count for day, count in days.items()})
        is_monthly = len(days) > 1 and all(to_date(day).day == 1 for day in days)
        if is_monthly and feed.kind == "totals" and feed.name in self._assumed_totals:
            raise RetainerError(f"{self._assumed_totals[feed.name]}: {MONTHLY_TOTALS}")
        if conflicts := self._daily_totals.days_in_conflict[feed]:
            self._remark_on(conflicts, days.total(), feed.name)
        if repeats := self._daily_totals.repeats[feed]:
            notes.append(
                f"{repeats:,} records of {feed.name} are repeats, or earlier readings of a "
                "session, and add nothing."
            )
        if untimed := self._untimed[feed.name]:
            notes.append(
                f"{untimed:,} records of {feed.name} have no record_id and no time of day. They "
                "count once for each file name, so they count twice if two files overlap."
            )

    def _remark_on(self, conflicts: int, days: int, feed: str) -> None:
        found = f"{conflicts:,} of {days:,} subscriber-days of {feed} have rows that differ"
        if feed in self._assumed_totals and conflicts > _OVERLAP_SHARE * days:
            raise RetainerError(
                f"{self._assumed_totals[feed]}: {found}. Under [files.{feed}] in retainer.toml, "
                'set rows = "events" to add them up, or rows = "totals" to keep the largest.'
            )
        self.report.notes.append(f"{found}; the largest totals were kept.")
