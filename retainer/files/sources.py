"""Tells what a file holds: by a mapping that matches it, its name or folder, or its columns."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from retainer.files.discovery import File
from retainer.files.fields import fields_of, find_columns
from retainer.files.formats import read_batches
from retainer.schemas.errors import RetainerError
from retainer.schemas.events import SOURCES, Source
from retainer.settings.files import Layout
from retainer.settings.root import Settings


def sources_of(file: File, settings: Settings) -> list[tuple[Source, Layout]]:
    """Several if mappings split the file between them; none if nothing tells."""
    matched = [
        (source, settings.files.completed(layout))
        for source in SOURCES
        if (layout := _first_match(file, getattr(settings.files, source)))
    ]
    if matched or (file.format is None and file.name != file.given):
        return matched
    return [(source, _default_layout(source, settings)) for source in _unmapped(file, settings)]


def _unmapped(file: File, settings: Settings) -> list[Source]:
    """Where names disagree, as in calls/data_0.parquet, the columns decide."""
    named = _named(file.name.relative_to(file.given).parts or [file.name.name])
    around = _named([file.given.name, file.path.absolute().parent.name])
    # A whole history often sits in a folder called `data`.
    hints = list(dict.fromkeys(named + [source for source in around if source != "data"]))
    if named:
        return hints if len(hints) == 1 else _by_columns(file, hints, [], settings) or hints[:1]
    # Any log with an id and a time, such as one of text messages, would pass for one of calls.
    guessable = [s for s in SOURCES if _default_layout(s, settings).rows != "events"]
    candidates = SOURCES if file.path == file.given else [*guessable, *hints]
    return _by_columns(file, candidates, around, settings) or hints[:1]


def _first_match(file: File, layouts: Iterable[Layout]) -> Layout | None:
    names = [PurePath(str(name).lower()) for name in (file.path.absolute(), file.name)]
    for layout in layouts:
        if any(name.match(pattern.lower()) for name in names for pattern in layout.match):
            return layout
    return None


def _named(names: Iterable[str]) -> list[Source]:
    first_words = (re.split("[^a-z]", name.lower())[0] for name in names)
    return list(dict.fromkeys(s for word in first_words for s in SOURCES if s == word))


def _default_layout(source: Source, settings: Settings) -> Layout:
    unmatched = (layout for layout in getattr(settings.files, source) if not layout.match)
    return settings.files.completed(next(unmatched, Layout()))


def _by_columns(
    file: File, candidates: Iterable[Source], preferred: list[Source], settings: Settings
) -> list[Source]:
    """The source that uses the most of the file's columns, if there is just one."""
    fits = {source: _columns_used(file, source, settings) for source in candidates}
    best = [source for source, used in fits.items() if 0 < used == max(fits.values())]
    best = [source for source in best if source in preferred] or best
    return best if len(best) == 1 else []


def _columns_used(file: File, source: Source, settings: Settings) -> int:
    layout, fields = _default_layout(source, settings), fields_of(source, settings.attributes)
    for batch in read_batches(file, layout):
        try:
            return len(find_columns(source, layout, fields, batch, str(file)))
        except RetainerError:
            break
    return 0
