"""How a file, or the text in a message, is written."""

import io
from typing import Annotated, Literal, TypeAlias, TypeVar
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, field_validator

from retainer.schemas.section import Section

_T = TypeVar("_T")


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore: TypeAlias = Annotated[tuple[_T, ...], BeforeValidator(_listed)]
DateUnit: TypeAlias = Literal[
    "days", "seconds", "milliseconds", "microseconds", "nanoseconds", "spreadsheet"
]


class FileDialect(Section):
    """How a file is written. What is left as None is read off the file."""

    encoding: str = "utf-8"
    header: bool = True
    separator: str | None = Field(None, pattern=r"^[\x01\t -!#-~]$")
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    date_format: str | None = None
    date_unit: DateUnit | None = None  # of dates that are bare numbers
    time_zone: ZoneInfo | None = None  # of times that name none, if it is not the operator's
    null_values: OneOrMore[str] = ("NA", "N/A", "#N/A", "NULL", "NaN", "\\N")

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError("no such encoding; try utf-8, utf-16, cp1252 or gb18030") from None
        return encoding
