"""The words and names that files and messages share. `files/cleaner.py` applies them."""

import re
from functools import lru_cache
from typing import NamedTuple

FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
EXPECTED = {"number": "a number", "date": "a date", "flag": "true or false"}


class Moment(NamedTuple):
    day: int
    time_ms: int | None = None  # Unix time, if a time of day was given


@lru_cache(2**12)
def plain_name(name: str) -> str:
    """The form in which the names of fields and columns are compared."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_unicode(text: str) -> bool:
    """False where bytes that were no UTF-8 have been kept as surrogates."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)
