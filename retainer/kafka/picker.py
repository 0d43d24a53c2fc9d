"""Picks a mapping's fields out of messages, as the cells of a batch."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from retainer.schemas.values import is_unicode, plain_name

KEY, TIMESTAMP = "$key", "$timestamp"  # as fields of every message
_ABSENT = object()


class Picker:
    """Names match as a file's columns do. A dot leads into a nested object."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = list(paths)
        self.reads_key = any(path.partition(".")[0] == KEY for path in self._paths)
        self.reads_timestamp = TIMESTAMP in self._paths
        # Most messages of a topic have the same names.
        self._plan = lru_cache(2**10)(self._plan_for)

    def pick(self, fields: dict[str, Any]) -> dict[str, Any]:
        """By path. A field that the message lacks is left out."""
        direct, nested = self._plan(tuple(fields))
        picked = {path: fields[name] for path, name in direct}
        for path, name, rest in nested:
            value = fields[name]
            for step in rest:
                own = _own_name(step, tuple(value)) if isinstance(value, dict) else None
                value = _ABSENT if own is None else value[own]
            if value is not _ABSENT:
                picked[path] = value
        return picked

    def _plan_for(
        self, names: tuple[str, ...]
    ) -> tuple[list[tuple[str, str]], list[tuple[str, str, list[str]]]]:
        direct, nested = [], []
        # A name that one path has exactly is not another's in a different spelling.
        free = tuple(name for name in names if name not in self._paths)
        for path in self._paths:
            first, *rest = path.split(".")
            if (name := path if path in names else _own_name(path, free)) is not None:
                direct.append((path, name))
            elif rest and (name := _own_name(first, names)) is not None:
                nested.append((path, name, rest))
        return direct, nested


@lru_cache(2**12)
def _own_name(wanted: str, names: tuple[str, ...]) -> str | None:
    if wanted in names:
        return wanted
    plain = None if wanted.startswith("$") else plain_name(wanted)
    return next((n for n in names if not n.startswith("$") and plain_name(n) == plain), None)


def unusable(picked: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The paths whose values cannot be cells, and why."""
    for path, value in picked.items():
        if type(value) is str:
            if not is_unicode(value):
                yield path, "is not UTF-8"
        elif isinstance(value, dict | list):
            yield path, "holds several values"
