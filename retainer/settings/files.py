"""Settings that say how to read an operator's files."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    create_model,
    field_validator,
)

from retainer.schemas.events import DESCRIPTIONS
from retainer.schemas.feeds import SHIPPED_FEEDS
from retainer.schemas.section import Section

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


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore: TypeAlias = Annotated[tuple[_T, ...], BeforeValidator(_listed)]
Column: TypeAlias = PositiveInt | str  # a position, from 1, or a name


class FileDialect(Section):
    """How a file is written. What is left as None is read off the file."""

    encoding: str = "utf-8"
    header: bool = True
    separator: str | None = Field(None, pattern=r"^[\t -!#-~]$")
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    date_format: str | None = None
    null_values: OneOrMore[str] = ("NA", "N/A", "#N/A", "NULL", "NaN", "\\N")

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError("no such encoding; try utf-8, utf-16, cp1252 or gb18030") from None
        return encoding


class Limits(Section):
    min: float | None = None
    max: float | None = None


class Layout(FileDialect):
    """What the rows and columns of some files mean."""

    match: OneOrMore[Annotated[str, Field(min_length=1)]] = ()
    rows: Literal["totals", "events"] | None = None
    columns: dict[str, Column] = {}
    keep: dict[str, OneOrMore[str | int]] = {}
    drop: dict[str, OneOrMore[str | int]] = {}
    outgoing: OneOrMore[str | int] = ("out", "outgoing", "outbound", "o", "mo", "moc")
    incoming: OneOrMore[str | int] = ("in", "incoming", "inbound", "i", "mt", "mtc")
    scale: dict[str, PositiveFloat] = {}
    limits: dict[str, Limits] = {}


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
