"""Which version of each model scores now."""

import zlib
from dataclasses import dataclass, field

from retainer.features.inputs import why_unfeedable
from retainer.profiles.layout import FORMAT
from retainer.schemas.contract import (
    LIVE_LABEL,
    MODELS,
    SHADOW_LABEL,
    ModelName,
    Predictor,
    ServedVersion,
)
from retainer.schemas.errors import UnavailableError
from retainer.settings.root import Settings


@dataclass(frozen=True)
class Versions:
    live: dict[ModelName, ServedVersion] = field(default_factory=dict)
    shadow: dict[ModelName, ServedVersion] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)  # served, but not to be fed; and why

    def score_fingerprint(self, shared_inputs: object) -> int:
        """A fingerprint of all that a score depends on besides its profile. Never 0."""
        versions = sorted((model, served.identity) for model, served in self.live.items())
        return zlib.crc32(repr((FORMAT, shared_inputs, versions)).encode()) or 1


async def resolve_versions(
    predictor: Predictor, settings: Settings, before: Versions | None = None
) -> Versions:
    versions = Versions()
    for model in MODELS:
        for label, usable in ((LIVE_LABEL, versions.live), (SHADOW_LABEL, versions.shadow)):
            served = await predictor.resolve(model, label)
            if served is None:
                # A restarted server knows no models until it has loaded them.
                if label == LIVE_LABEL and before and model in before.live:
                    raise UnavailableError(f"The model server has stopped serving {model}")
            elif why := why_unfeedable(served.description, settings):
                versions.refused.append(f"{model} version {served.version} is refused: {why}")
            else:
                usable[model] = served
    return versions
