"""Subscriber ids: every spelling of one, from any file, message or command, becomes the same."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from retainer.schemas.errors import RetainerError
from retainer.schemas.events import MAX_ID_CHARS

# Most ids need no tidying. Python's and Polars' expressions both read this.
PLAIN_ID = rf"\+?[0-9A-Za-z_-]{{1,{MAX_ID_CHARS - 1}}}"
ROUNDED = "was rounded by a spreadsheet or a float"

_PLAIN = re.compile(PLAIN_ID)
_PLAIN_LINES = re.compile(rf"(?:{PLAIN_ID}\n)*+{PLAIN_ID}")
# White space, and the invisible marks that come with a copied phone number.
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + (
    "\0\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\ufeff"
)
_WRAPPED = re.compile(
    r"""'([^']*)'|'(.+)|="(.*)"|b'([^\\']*)'|(\+?[0-9]+)[.,]0+""", re.DOTALL
)  # quotes, a spreadsheet's two guards, Python's printed bytes, decimal zeros
# With a fraction or a sign, since 4e11 may well be hexadecimal.
_SCIENTIFIC = re.compile(r"[0-9](?:[.,]([0-9]+)[eE]\+?|[eE]\+)([0-9]{1,3})")
_EXACT_DIGITS = 15  # that a float, or a spreadsheet's cell, always keeps
_PHONE_NUMBER = re.compile(r"(?:tel:)?[+(]*[0-9][0-9\s()./-]{5,30}")
_BLOCK_DIGITS = 4
LEAST_NATIONAL_DIGITS = 7


class BadIdError(ValueError):
    """Its message goes after the field's name, as in "is blank"."""


def canonical_id(given: str | int | float, country: str | None = None) -> str:
    """With a country, a phone number comes back in E.164. Any other id is only tidied."""
    if isinstance(given, str):
        text = given if _PLAIN.fullmatch(given) else _tidied(given)
    else:
        text = _digits(given)
    if not text:
        raise BadIdError("is blank")
    if len(text) > MAX_ID_CHARS:
        raise BadIdError(f"has over {MAX_ID_CHARS} characters")
    if country is None or not _PHONE_NUMBER.fullmatch(text):
        return text
    # Parsing costs as much as scoring does, and the last digits never decide how a number is read.
    block, last = text[:-_BLOCK_DIGITS], text[-_BLOCK_DIGITS:]
    if len(text) < 2 * _BLOCK_DIGITS or not last.isdecimal():
        return _e164(text, country)
    return _e164(block + "0" * _BLOCK_DIGITS, country)[:-_BLOCK_DIGITS] + last


def canonical_ids(given: list[Any], country: str | None) -> list[str]:
    """The same for many, at a fraction of the cost where none needs tidying."""
    if country is None:
        with suppress(TypeError):  # a number among them
            lines = "\n".join(given)
            if lines.count("\n") == len(given) - 1 and _PLAIN_LINES.fullmatch(lines):
                return given
    return [canonical_id(one, country) for one in given]


def typed_id(text: str, country: str | None) -> str:
    """For an id that a person gives to a command or a page."""
    try:
        return canonical_id(text, country)
    except BadIdError as error:
        raise RetainerError(f"{text[:40]!r} is not an id: it {error}.") from None


def stored_id(text: str, country: str | None) -> str:
    """For an id that was accepted once, perhaps under other rules. It is never refused."""
    try:
        return canonical_id(text, country)
    except BadIdError:
        return text


def other_spellings(subscriber_id: str) -> set[str]:
    """Shorter or plainer ways to write it, if it is a phone number of any country."""
    if not _PHONE_NUMBER.fullmatch(subscriber_id):
        return set()
    digits = re.sub("[^0-9]", "", subscriber_id).lstrip("0")
    if len(digits) < LEAST_NATIONAL_DIGITS:
        return set()
    spellings = {prefix + digits for prefix in ("", "0", "+")}
    return (spellings | set(_national_spellings(digits))) - {subscriber_id}


def several_spellings(one: str, other: str) -> str:
    return (
        f"{one} and {other} look like one number in several spellings (a leading zero, a country "
        "code), and count as different people, also for an opt-out. Set `country` in retainer.toml."
    )


def is_country(code: str) -> bool:
    import phonenumbers

    return code in phonenumbers.SUPPORTED_REGIONS


def _tidied(text: str) -> str:
    if len(text) > 8 * MAX_ID_CHARS:
        return text  # too long however it is padded
    while wrapped := _WRAPPED.fullmatch(text := text.strip(_PADDING)):
        text = wrapped[wrapped.lastindex or 0]
    if scientific := _SCIENTIFIC.fullmatch(text):
        decimals, exponent = len(scientific[1] or ""), int(scientific[2])
        if decimals < exponent or exponent >= _EXACT_DIGITS:
            raise BadIdError(ROUNDED)
        return _digits(Decimal(text.replace(",", ".")))
    return text


def _digits(number: int | float | Decimal) -> str:
    if isinstance(number, float) and not abs(number) < 10**_EXACT_DIGITS:
        raise BadIdError(ROUNDED)
    if number != int(number):
        raise BadIdError("is a number with a fraction")
    return str(int(number))


@lru_cache(2**16)
def _e164(text: str, country: str) -> str:
    import phonenumbers

    def parsed(number: str) -> phonenumbers.PhoneNumber | None:
        try:
            found = phonenumbers.parse(number, country)
        except phonenumbers.NumberParseException:
            return None
        # By its length alone: ranges are opened faster than the library learns of them.
        verdict = phonenumbers.is_possible_number_with_reason(found)
        return found if verdict == phonenumbers.ValidationResult.IS_POSSIBLE else None

    number, with_plus = parsed(text), parsed(f"+{text}")
    if with_plus and phonenumbers.is_valid_number(with_plus):
        # Where lengths vary, as in Germany, 4915123456789 would also pass for a national number.
        is_own = with_plus.country_code == phonenumbers.country_code_for_region(country)
        is_mobile = (
            number and phonenumbers.number_type(number) == phonenumbers.PhoneNumberType.MOBILE
        )
        if number is None or (is_own and not is_mobile):
            number = with_plus
    if number is None:
        return text
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


def _national_spellings(digits: str) -> Iterator[str]:
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    for length in (1, 2, 3):
        national = digits[length:].removeprefix("0")
        if int(digits[:length]) in COUNTRY_CODE_TO_REGION_CODE and (
            len(national.lstrip("0")) == len(national) >= LEAST_NATIONAL_DIGITS
        ):
            yield from (national, f"0{national}")
