"""How one value of an attribute is read from a message. Files share the words and limits."""

import datetime
import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from retainer.schemas.attributes import Attribute, AttributeValue, category_text
from retainer.schemas.days import start_ms, to_day
from retainer.schemas.events import MAX_NUMBER, MAX_TEXT_CHARS

FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
EXPECTED = {"number": "a number", "date": "a date", "flag": "true or false"}


class BadValueError(ValueError):
    """Its message goes after the field's name, as in "is not a number"."""


class Moment(NamedTuple):
    day: int
    time_ms: int | None = None  # Unix time, if a time of day was given


@lru_cache(2**12)
def plain_name(name: str) -> str:
    """The form in which the names of fields and columns are compared."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_gap(value: object) -> bool:
    """As an empty cell of a file, it says nothing."""
    return not value.strip() if isinstance(value, str) else value != value


def read_value(attribute: Attribute, value: object, zone: datetime.tzinfo) -> AttributeValue:
    if value is None:
        return None
    if attribute.type == "date":
        return read_moment(value, zone).day
    return _READERS[attribute.type](attribute, value)


def read_moment(value: Any, zone: datetime.tzinfo) -> Moment:
    """A time without an offset is local. Midnight is how a bare date is often written."""
    try:
        when = datetime.datetime.fromisoformat(value.strip())
        when = when.astimezone(zone) if when.tzinfo else when.replace(tzinfo=zone)
        day, time_ms = to_day(when.date()), round(when.timestamp() * 1000)
    except (AttributeError, ValueError, OverflowError):
        raise BadValueError(f"is not {EXPECTED['date']}") from None
    return Moment(day, None if time_ms == start_ms(day, zone) else time_ms)


def read_flag(value: object) -> bool | None:
    return FLAGS.get(str(value).strip().lower()) if isinstance(value, str | int | float) else None


def _flag(_: Attribute, value: object) -> bool:
    if (flag := read_flag(value)) is None:
        raise BadValueError(f"is not {EXPECTED['flag']}")
    return flag


def _number(attribute: Attribute, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if math.isnan(number):
        raise BadValueError(f"is not {EXPECTED['number']}")
    if number < (low := -MAX_NUMBER if attribute.min is None else attribute.min):
        raise BadValueError(f"is below {low:g}")
    if number > (high := MAX_NUMBER if attribute.max is None else attribute.max):
        raise BadValueError(f"is above {high:g}")
    return number


def _text(attribute: Attribute, value: object) -> str:
    if type(value) not in (str, int, float):
        raise BadValueError("is not text")
    text = str(value)
    if len(text) > MAX_TEXT_CHARS:
        raise BadValueError(f"has over {MAX_TEXT_CHARS} characters")
    if not is_unicode(text):
        raise BadValueError("is not UTF-8")
    return text if attribute.type == "text" and isinstance(value, str) else category_text(text)


def is_unicode(text: str) -> bool:
    """False where bytes that were no UTF-8 have been kept as surrogates."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


_READERS: dict[str, Callable[[Attribute, Any], AttributeValue]] = {
    "number": _number,
    "flag": _flag,
    "category": _text,
    "text": _text,
}
