"""The input messages, as msgspec types that validate while they decode."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import UNSET, Meta, UnsetType

from retainer.schemas.attributes import OPTED_IN, Attribute
from retainer.schemas.feeds import Feed

DESCRIPTIONS = ("subscribers", "handsets")  # the sources that are no feeds

MAX_ID_CHARS = 128
MAX_TEXT_CHARS = 256
MAX_NUMBER = 1e15  # a petabyte a day; a profile's cells reach a little further
MAX_MESSAGE_BYTES = 64 * 1024
EARLIEST_DATE = datetime.date(1970, 1, 1)

# What `retainer send` adds to messages, so that sending a file again changes nothing.
FROM_FILE = "from_file"  # of usage
RECORD_KEY = "record_hash"  # of single records: what the file knew it by
FILE_ORIGIN = "_file"  # of subscribers, where no attribute can have this name

RECORD_ID = "record_id"
CUMULATIVE = "cumulative"  # the record is a reading of a session's counters

SubscriberId = Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARS)]
DateOrTime = Annotated[str, Meta(description="A date, or a date and time, in ISO 8601")]
Amount = Annotated[float, Meta(ge=0, le=MAX_NUMBER)]
Level = Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARS)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_CHARS)]

_Field: TypeAlias = tuple[str, Any] | tuple[str, Any, Any]

_HANDSET_FIELDS: list[_Field] = [
    ("date", datetime.date),
    ("brand", Name),
    ("model", Name),
    ("network", Text | None, None),
    ("price", Amount | None, None),
    ("screen_inches", Amount | None, None),
]


class Erasure(msgspec.Struct):
    """Forget everything about a subscriber that is dated `date` or earlier."""

    subscriber_id: SubscriberId
    date: datetime.date


class FileOrigin(msgspec.Struct, frozen=True, array_like=True):
    """The file that a row of `subscribers` is from."""

    digest: Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
    usage_ends: Annotated[int, Meta(ge=0)] | None  # the day that its undated rows are given


def event_type(
    source: Feed | str,
    attributes: Mapping[str, Attribute],
    renamed: Mapping[str, str] | None = None,
) -> type[Any]:
    """The message type of one input topic. `renamed` maps our field names to the operator's."""
    return msgspec.defstruct(
        (source.name if isinstance(source, Feed) else source).capitalize(),
        [("subscriber_id", SubscriberId | int | float), *_fields(source, attributes)],
        rename=dict(renamed or {}),
        gc=False,
    )


def record_type(feed: Feed, renamed: Mapping[str, str] | None = None) -> type[Any]:
    """The plainest form of a message on `records.NAME`."""
    fields: list[_Field] = [("subscriber_id", SubscriberId | int), ("date", DateOrTime)]
    fields.append((RECORD_ID, Text | int | None, None))
    fields += [(name, Amount | None, None) for name in (*feed.field_names, *feed.directed)]
    fields += [("direction", Text | None, None)] * bool(feed.directed)
    fields.append((CUMULATIVE, bool, False))
    return msgspec.defstruct(f"{feed.name.capitalize()}Record", fields, rename=dict(renamed or {}))


def field_names(source: Feed | str, attributes: Mapping[str, Attribute]) -> list[str]:
    return ["subscriber_id", *(field[0] for field in _fields(source, attributes))]


def _fields(source: Feed | str, attributes: Mapping[str, Attribute]) -> list[_Field]:
    if isinstance(source, Feed):
        amount: Any = Level if source.is_level else Amount
        totals: list[_Field] = [(name, amount | None, None) for name in source.field_names]
        flags: list[_Field] = [("correction", bool, False), (FROM_FILE, bool, False)]
        return [("date", datetime.date), *totals, *flags]
    # Left out keeps the stored value; null makes it unknown.
    declared: list[_Field] = [
        (name, _value_type(name, attribute) | None | UnsetType, UNSET)
        for name, attribute in attributes.items()
    ]
    subscribers: list[_Field] = [("date", DateOrTime | None, None), *declared]
    return {"handsets": _HANDSET_FIELDS, "subscribers": subscribers}[source]


def _value_type(name: str, attribute: Attribute) -> Any:
    low = -MAX_NUMBER if attribute.min is None else attribute.min
    high = MAX_NUMBER if attribute.max is None else attribute.max
    return {
        "number": Annotated[float, Meta(ge=low, le=high)],
        "category": Text | Annotated[int, Meta(ge=-(2**53), le=2**53)],  # as in "star_level": 3
        "date": DateOrTime if name == OPTED_IN else datetime.date,
        "flag": bool,
        "text": Text,
    }[attribute.type]
