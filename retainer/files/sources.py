"""Tells what a file holds: by a mapping that matches it, its name or folder, or its columns."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from retainer.files.discovery import File
from retainer.files.fields import fields_of, find_columns
from retainer.files.formats import read_batches
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import RECORDS
from retainer.settings.files import Layout
from retainer.settings.root import Settings


def sources_of(file: File, settings: Settings) -> list[tuple[str, Layout]]:
    """Several if mappings split the file between them; none if nothing tells."""
    matched = [
        (source, settings.files.completed(layout))
        for source in settings.sources
        for layout in settings.files.layouts(source)
        if _matches(file, layout)
    ]
    if matched or (file.format is None and file.name != file.given):
        return matched
    for part in (file.given.name, *file.name.relative_to(file.given).parts):
        if part.lower().startswith(RECORDS):
            named = _named([part[len(RECORDS) :]], settings)
            if named and RECORDS + named[0] in settings.record_feeds:
                return [(named[0], _as_records(one)) for one in _defaults(named[0], settings)]
    return [(s, layout) for s in _unmapped(file, settings) for layout in _defaults(s, settings)]


def _as_records(layout: Layout) -> Layout:
    return layout if layout.has_records else layout.model_copy(update={"rows": "events"})


def _unmapped(file: File, settings: Settings) -> list[str]:
    """Where names disagree, as in calls/data_0.parquet, the columns decide."""
    named = _named(file.name.relative_to(file.given).parts or [file.name.name], settings)
    around = _named([file.given.name, file.path.absolute().parent.name], settings)
    # A whole history often sits in a folder called `data`.
    hints = list(dict.fromkeys(named + [source for source in around if source != "data"]))
    if named:
        return hints if len(hints) == 1 else _by_columns(file, hints, [], settings) or hints[:1]
    # Any log with an id and a time, such as one of text messages, would pass for one of calls.
    guessable = [s for s in settings.sources if not _defaults(s, settings)[0].has_records]
    candidates = list(settings.sources) if file.path == file.given else [*guessable, *hints]
    return _by_columns(file, candidates, around, settings) or hints[:1]


def _matches(file: File, layout: Layout) -> bool:
    names = [PurePath(str(name).lower()) for name in (file.path.absolute(), file.name)]
    return any(name.match(pattern.lower()) for name in names for pattern in layout.match)


def _named(names: Iterable[str], settings: Settings) -> list[str]:
    """By how they start. `data_bundles.csv` is of the feed `data_bundles`, if there is one."""
    longest_first = sorted(settings.sources, key=len, reverse=True)
    # A digit may follow a letter, as in calls2026.csv.
    starts = "|".join(
        f"{source}(?![a-z{'0-9' * source[-1].isdigit()}])" for source in longest_first
    )
    found = (re.match(starts, re.sub(r"[\s-]", "_", name.lower())) for name in names)
    return list(dict.fromkeys(match[0] for match in found if match))


def _defaults(source: str, settings: Settings) -> list[Layout]:
    unmatched = [layout for layout in settings.files.layouts(source) if not layout.match]
    return [settings.files.completed(layout) for layout in unmatched or [Layout()]]


def _by_columns(
    file: File, candidates: Iterable[str], preferred: list[str], settings: Settings
) -> list[str]:
    """The source that uses the most of the file's columns, if there is just one."""
    fits = {source: _columns_used(file, source, settings) for source in candidates}
    best = [source for source, used in fits.items() if 0 < used == max(fits.values())]
    best = [source for source in best if source in preferred] or best
    return best if len(best) == 1 else []


def _columns_used(file: File, source: str, settings: Settings) -> int:
    kind = settings.sources[source]
    layout, fields = _defaults(source, settings)[0], fields_of(kind, settings.attributes)
    for batch in read_batches(file, layout):
        try:
            return len(find_columns(kind, layout, fields, batch, str(file)))
        except RetainerError:
            break
    return 0
