"""The message type of each topic under given settings, and JSON Schemas generated from them."""

from typing import Any

import msgspec

from retainer.schemas.events import Erasure, event_type, record_type
from retainer.schemas.outputs import Alert, DeadLetter, OptOut, Score
from retainer.settings.root import Settings

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def input_types(settings: Settings) -> dict[str, type[Any]]:
    types = {
        name: event_type(source, settings.attributes, settings.kafka.fields.get(name))
        for name, source in settings.sources.items()
    }
    for name, feed in settings.record_feeds.items():
        types[name] = record_type(feed, settings.kafka.fields.get(name))
    return types | {"erasures": Erasure}


def message_schemas(settings: Settings) -> dict[str, dict[str, Any]]:
    types = input_types(settings)
    types |= {"scores": Score, "alerts": Alert, "withheld": Alert, "dead-letters": DeadLetter}
    types["opt-outs"] = OptOut
    return {name: {"$schema": _DIALECT, **msgspec.json.schema(of)} for name, of in types.items()}
