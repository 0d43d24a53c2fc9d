"""The message type of each topic under given settings, and JSON Schemas generated from them."""

from typing import Any

import msgspec

from retainer.schemas.events import SOURCES, Erasure, event_type
from retainer.schemas.outputs import Alert, DeadLetter, OptOut, Score
from retainer.settings.root import Settings
from retainer.settings.servers import Topic

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def input_types(settings: Settings) -> dict[Topic, type[Any]]:
    types: dict[Topic, type[Any]] = {
        source: event_type(source, settings.attributes, settings.kafka.fields.get(source))
        for source in SOURCES
    }
    return types | {"erasures": Erasure}


def message_schemas(settings: Settings) -> dict[Topic, dict[str, Any]]:
    types = input_types(settings)
    types |= {"scores": Score, "alerts": Alert, "withheld": Alert, "dead-letters": DeadLetter}
    types["opt-outs"] = OptOut
    return {name: {"$schema": _DIALECT, **msgspec.json.schema(of)} for name, of in types.items()}
