"""Reads what a timestamp says besides its time of day: the date, and the zone."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

CLOCK = "\x1f"  # stands where the time of day was

Zone: TypeAlias = int | str  # minutes east of UTC, or a name such as Europe/Berlin

_WEEKDAY = re.compile(r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_MONTH = re.compile(
    r"(?i)\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b"
)
_EITHER_ORDER = re.compile(r"\d\d? \d\d? (\d\d){1,2}", re.ASCII)
# The shape of a date once its punctuation is spaces, and its format.
_FORMATS = {
    r"\d{4} \d\d? \d\d?": "%Y %m %d",
    r"\d{8}": "%Y%m%d",
    r"\d\d? [a-z]{3} \d{4}": "%d %b %Y",
    r"\d\d? [a-z]{3} \d\d": "%d %b %y",
    r"\d\d[a-z]{3}\d{4}": "%d%b%Y",
    r"\d\d[a-z]{3}\d\d": "%d%b%y",
    r"[a-z]{3} \d\d? \d{4}": "%b %d %Y",
    r"\d{4} [a-z]{3} \d\d?": "%Y %b %d",
}
_MONTH_FORMATS = {
    r"\d{4} \d\d?": "%Y %m",
    r"(19|20)\d{4}": "%Y%m",
    r"\d\d? \d{4}": "%m %Y",
    r"[a-z]{3} \d{4}": "%b %Y",
}
_NAME = r"[A-Za-z]+(?:/[A-Za-z0-9_+-]+)+|[A-Za-z]{1,5}\b"
# What follows an offset only repeats it: `+01:00[Europe/Paris]`, `+0100 CET`, `GMT+0100 (CET)`.
_OFFSET = re.compile(
    r"\s*(?:Z|UTC|GMT)?\s*([+-])([01]?[0-9])(?::?([0-5][0-9]))?(?![0-9])"
    r"(?:\s*(?:\[.*\]|\(.*\)|[A-Z]{3,5}$|[+-][0-9]+$))?"
)
_NAMED = re.compile(rf"\s*[\[(]?({_NAME})[\])]?(?:\[.*\])?")
# No other zone has their abbreviations. CST, PST, IST or BST mean something only in a known zone.
_UNMISTAKABLE = (
    *("Europe/Lisbon", "Europe/Berlin", "Europe/Athens", "Europe/Moscow"),
    *("Africa/Lagos", "Africa/Maputo", "Africa/Nairobi", "Africa/Johannesburg"),
    *("Asia/Karachi", "Asia/Jakarta", "Asia/Hong_Kong", "Asia/Seoul", "Asia/Tokyo"),
    *("America/New_York", "America/Denver", "Australia/Sydney", "Pacific/Auckland"),
)


class Spelling(NamedTuple):
    day_first: date | None = None
    month_first: date | None = None  # the same, unless the date is like 03/04/2026
    has_order: bool = False  # it is like that, or like 25/03/2026
    is_dotted: bool = False
    month: date | None = None  # the first day of a bare month
    zone: Zone | None = None
    unknown_zone: str | None = None

    @property
    def is_ambiguous(self) -> bool:
        return bool(self.day_first and self.month_first) and self.day_first != self.month_first

    def day(self, day_first: bool | None) -> date | None:
        if self.unknown_zone:
            return None
        if day_first is not None:
            return self.day_first if day_first else self.month_first
        if self.is_ambiguous and not self.is_dotted:  # no one writes m.d.y
            return None
        return self.day_first or self.month_first


@lru_cache(2**14)
def read_spelling(text: str, home: tuple[str, ...]) -> Spelling:
    """An abbreviation such as CST is looked up in the `home` zones first."""
    before, _, after = text.partition(CLOCK)
    zone, name, after = split_zone(after, home)
    words = _words(f"{before} {after}")
    found = Spelling(zone=zone, unknown_zone=name if zone is None else None)
    if _EITHER_ORDER.fullmatch(words):
        year = "%Y" if words[-4:].isdecimal() else "%y"
        return found._replace(
            day_first=_parsed(words, f"%d %m {year}"),
            month_first=_parsed(words, f"%m %d {year}"),
            has_order=True,
            is_dotted=bool(re.search(r"[0-9]\. ?[0-9]+\.", text)),
        )
    day, month = (_by_shape(words, formats) for formats in (_FORMATS, _MONTH_FORMATS))
    return found._replace(day_first=day, month_first=day, month=None if CLOCK in text else month)


def split_zone(text: str, home: tuple[str, ...]) -> tuple[Zone | None, str | None, str]:
    """The zone at the start of a text, its name if it has one, and the rest of the text."""
    if offset := _OFFSET.match(text):
        minutes = 60 * int(offset[2]) + int(offset[3] or 0)
        return -minutes if offset[1] == "-" else minutes, None, text[offset.end() :]
    named = _NAMED.match(text)
    if not named or _WEEKDAY.fullmatch(named[1]) or _MONTH.match(named[1]):
        return None, None, text
    name = named[1].upper()
    zone = _regions().get(name) if "/" in name else _abbreviations(home).get(name)
    return zone, named[1], text[named.end() :]


@cache
def _regions() -> dict[str, str]:
    return {name.upper(): name for name in available_timezones()}


@cache
def _abbreviations(home: tuple[str, ...]) -> dict[str, int]:
    found = dict.fromkeys(("Z", "UT", "UTC", "GMT"), 0)
    for name in (*home, *_UNMISTAKABLE):
        for month in (1, 7):
            when = datetime(2025, month, 1, tzinfo=ZoneInfo(name))
            minutes = (when.utcoffset() or timedelta()) // timedelta(minutes=1)
            found.setdefault(str(when.tzname()).upper(), minutes)
    return found


def _words(written: str) -> str:
    words = re.sub(r"(?i)([0-9])(st|nd|rd|th)\b", r"\1", _WEEKDAY.sub("", written))
    words = _MONTH.sub(lambda month: month[0][:3], words)
    return re.sub(r"[\s,./:*年月日-]+", " ", words).strip().lower()


def _by_shape(words: str, formats: dict[str, str]) -> date | None:
    fits = (spelt for shape, spelt in formats.items() if re.fullmatch(shape, words, re.ASCII))
    return next((_parsed(words, spelt) for spelt in fits), None)


def _parsed(words: str, spelt: str) -> date | None:
    with suppress(ValueError):
        return datetime.strptime(words, spelt).date()  # noqa: DTZ007
    return None
