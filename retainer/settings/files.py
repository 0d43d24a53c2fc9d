"""Settings that say how to read an operator's files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self, TypeAlias, TypeVar

from pydantic import (
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from retainer.schemas.events import DESCRIPTIONS
from retainer.schemas.feeds import SHIPPED_FEEDS
from retainer.schemas.section import Section
from retainer.settings.dialect import FileDialect, OneOrMore
from retainer.settings.rules import TopicName

EXAMPLE = """\
# How to read your own files; `retainer check DIR` previews the result. See docs/files.md.
# [files]
# encoding = "cp1252"
# day_first = true                # 01/02/2026 is in February
#
# [files.calls]                   # also any other feed, subscribers and handsets
# match = "cdr_*.csv"
# rows = "events"                 # one row per call; "totals" is one per day
# columns = { subscriber_id = "MSISDN", date = "Start", direction = "Type", seconds = 5 }
# drop = { Type = ["Missed"] }
# scale = { seconds = 60 }        # the file has minutes
# limits = { seconds = { max = 86400 } }
"""

_T = TypeVar("_T")
Column: TypeAlias = PositiveInt | str  # a position, from 1, or a name


class Limits(Section):
    min: float | None = None
    max: float | None = None


class Layout(FileDialect):
    """What the rows and columns of some files mean."""

    match: OneOrMore[Annotated[str, Field(min_length=1)]] = ()
    rows: Literal["totals", "events", "sessions"] | None = None
    columns: dict[str, Column | Annotated[list[Column], Field(min_length=1, max_length=8)]] = {}
    keep: dict[str, OneOrMore[str | int]] = {}
    drop: dict[str, OneOrMore[str | int]] = {}
    outgoing: OneOrMore[str | int] = ("out", "outgoing", "outbound", "o", "mo", "moc")
    incoming: OneOrMore[str | int] = ("in", "incoming", "inbound", "i", "mt", "mtc")
    scale: dict[str, PositiveFloat | list[PositiveFloat]] = {}
    limits: dict[str, Limits] = {}

    @model_validator(mode="after")
    def _check_scales(self) -> Self:
        for name, scale in self.scale.items():
            if len(_each(scale)) != len(self.columns_of(name) or [name]):
                raise ValueError(f"scale.{name} needs one factor for each of its columns")
        return self

    @property
    def has_records(self) -> bool:
        return self.rows in ("events", "sessions")

    def columns_of(self, field: str) -> list[Column]:
        return _each(self.columns.get(field, []))

    def scales_of(self, field: str) -> list[float]:
        return _each(self.scale.get(field, []))


def _each(value: _T | list[_T]) -> list[_T]:
    return value if isinstance(value, list) else [value]


class MessageMapping(Layout):
    """What the messages of one of the operator's topics mean."""

    topic: TopicName
    deletes: Literal["ignore", "erase"] = "ignore"

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.match:
            raise ValueError("match is for files; choose among messages with keep and drop")
        if any(isinstance(one, int) for name in self.columns for one in self.columns_of(name)):
            raise ValueError("columns: the fields of a message have names, and no positions")
        return self


class Catalogue(Layout):
    path: Path


class _Files(FileDialect):
    """Any other key is an operator's own feed; `Settings` checks that it is declared."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, OneOrMore[Layout]]

    catalogue: Catalogue | None = None

    def layouts(self, source: str) -> tuple[Layout, ...]:
        found: tuple[Layout, ...] = dict(self).get(source, ())
        return found

    def completed(self, layout: Layout) -> Layout:
        """The layout, with this section's dialect wherever it gives none of its own."""
        unset = FileDialect.model_fields.keys() - layout.model_fields_set
        return layout.model_copy(update={name: getattr(self, name) for name in unset})


if TYPE_CHECKING:
    FileSettings = _Files
else:  # as fields, variables can set them too
    _SOURCES = (*(feed.name for feed in SHIPPED_FEEDS), *DESCRIPTIONS)
    FileSettings = create_model(
        "FileSettings", __base__=_Files, **dict.fromkeys(_SOURCES, (OneOrMore[Layout], ()))
    )
