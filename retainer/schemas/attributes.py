"""Subscriber attributes: how they are declared, and the ones declared by default."""

import re
from typing import Literal, TypeAlias

from pydantic import model_validator

from retainer.schemas.days import to_date
from retainer.schemas.section import Section

AttributeType: TypeAlias = Literal["number", "category", "date", "flag", "text"]

# As stored: a number is a float, a date a day (int), a flag a bool, the rest text. None is unknown.
AttributeValue: TypeAlias = bool | int | float | str | None

JOINED = "joined"
LEFT = "left"
OPTED_IN = "opted_in"
# A model takes these only where the settings say so, and no alert gives one as a reason.
PROTECTED = frozenset({"gender"})

# A whole number that has been through a float. Python's and Polars' expressions both read this.
DECIMAL_ZEROS = r"^([+-]?[0-9]+)(?:\.0+|,00?)$"
_DECIMAL_ZEROS = re.compile(DECIMAL_ZEROS)


class Attribute(Section):
    type: AttributeType
    unchanging: bool = False  # today's value was true in the past too, so training may use it
    model_input: bool | None = None  # unless it is set: all but `text` and the PROTECTED
    min: float | None = None
    max: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_type_name(cls, declared: object) -> object:
        return {"type": declared} if isinstance(declared, str) else declared


DEFAULT_ATTRIBUTES = {
    # Age moves too slowly to tell a model anything about the months that it is trained on.
    "age": Attribute(type="number", unchanging=True, min=0, max=130),
    "gender": Attribute(type="category", unchanging=True),
    JOINED: Attribute(type="date", unchanging=True),
    LEFT: Attribute(type="date", model_input=False),  # it is the churn label
    "plan": Attribute(type="category"),
    "star_level": Attribute(type="category"),
    "favourite_app": Attribute(type="category"),
    "lines": Attribute(type="number", min=0),
    "contract_end": Attribute(type="date"),
    "monthly_revenue": Attribute(type="number", min=0),
    "plan_discount": Attribute(type="number", min=0),
    "opted_out": Attribute(type="flag", model_input=False),
    OPTED_IN: Attribute(type="date", model_input=False),
    "account_id": Attribute(type="text"),
}


def category_text(text: str) -> str:
    """`4.0` is the category `4`."""
    return _DECIMAL_ZEROS.sub(r"\1", text)


def category_key(text: str) -> str:
    """The form in which categories, brands and handset models are compared."""
    return category_text(text.strip()).casefold()


def readable(value: AttributeValue) -> bool | float | str | None:
    """A stored value as messages show it: a date in ISO form."""
    return to_date(value).isoformat() if type(value) is int else value
