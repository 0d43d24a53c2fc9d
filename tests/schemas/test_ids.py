import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from retainer.schemas.errors import RetainerError
from retainer.schemas.ids import BadIdError, canonical_id, canonical_ids, other_spellings, stored_id
from retainer.settings.load import parse_settings

NUMBER = "447700900001"


@pytest.mark.parametrize(
    "given",
    [
        f" {NUMBER}\t", f"\u202a{NUMBER}\u202c\xa0", f"{NUMBER}\0\0", f"{NUMBER}\n", f"{NUMBER}.0",
        f"{NUMBER}.000", f"{NUMBER},00", f"'{NUMBER}", f'="{NUMBER}"', f"b'{NUMBER}'",
        f" '{NUMBER}.0 ", "4.47700900001E11", "4,47700900001e+11", int(NUMBER), float(NUMBER),
    ],
)  # fmt: skip
def test_what_programs_add_to_an_id_is_dropped(given):
    assert canonical_id(given) == NUMBER
    assert canonical_ids(["a", given], None) == ["a", NUMBER]


@pytest.mark.parametrize("name", ["007", "+44", "4e11", "1.5", "10.0.0.0", "O'Neil", "a\nb", "A b"])
def test_other_ids_stay_as_they_are(name):
    assert canonical_id(name) == canonical_id(name, "GB") == name


@pytest.mark.parametrize(
    "given", ["4.477E+11", "4,477E+11", "4E+11", "4.4770090001E11", "8.944123456789012E15", 8.9e18]
)
def test_a_rounded_id_is_refused(given):
    with pytest.raises(BadIdError, match="rounded"):
        canonical_id(given)


@pytest.mark.parametrize(
    "spelling",
    [
        "07700900123", "7700900123", "447700900123", "+447700900123", "00447700900123",
        "07700 900 123", "+44 (0)7700-900123", "+4407700900123", "tel:+447700900123", 447700900123,
        "7700900123.0", "'07700900123", " 447700900123",
    ],
)  # fmt: skip
def test_a_country_makes_every_spelling_one_number(spelling):
    assert canonical_id(spelling, "GB") == "+447700900123"


def test_a_visitors_number_keeps_its_own_country():
    assert {canonical_id(n, "GB") for n in ("33612345678", "0033612345678")} == {"+33612345678"}


@pytest.mark.parametrize(
    "country",
    [
        "AR",
        "AU",
        "BD",
        "BR",
        "CN",
        "DE",
        "EG",
        "ES",
        "FR",
        "GB",
        "ID",
        "IN",
        "IT",
        "JP",
        "KE",
        "MX",
        "NG",
        "PH",
        "PK",
        "PL",
        "RU",
        "TR",
        "US",
        "VN",
        "ZA",
    ],
)
def test_the_usual_spellings_of_a_mobile_number_in_large_markets(country):
    number = phonenumbers.example_number_for_type(country, PhoneNumberType.MOBILE)
    formats = (PhoneNumberFormat.E164, PhoneNumberFormat.NATIONAL, PhoneNumberFormat.INTERNATIONAL)
    e164, national, international = (phonenumbers.format_number(number, f) for f in formats)
    digits = "".join(filter(str.isdecimal, national))
    spellings = (e164, e164[1:], national, digits, international, str(number.national_number))
    assert {canonical_id(spelling, country) for spelling in spellings} == {e164}


@given(st.text("0123456789+-.,'\" =Eeb", max_size=16), st.sampled_from([None, "GB", "AR", "DE"]))
def test_an_id_is_respelt_only_once(text, country):
    once = stored_id(text, country)
    assert stored_id(once, country) == once


@given(st.lists(st.integers(10**9, 10**10 - 1), unique=True))
def test_different_numbers_stay_different(numbers):
    assert [canonical_id(f"0{n}", "GB") for n in numbers if str(n)[:6] != "180020"] == [
        f"+44{n}" for n in numbers if str(n)[:6] != "180020"
    ]


def test_spellings_are_suspected_only_of_phone_numbers():
    assert {"07700900123", "7700900123", "447700900123"} <= other_spellings("+447700900123")
    assert other_spellings("01") == other_spellings("line-447700900123") == set()


def test_a_country_is_checked():
    assert parse_settings({"country": "gb"}).country == "GB"
    with pytest.raises(RetainerError, match=r"country: .*GB"):
        parse_settings({"country": "UK"})
