"""What a served model version promises its callers.

Every input and output has the batch dimension B first, and B is at most `MAX_BATCH`.

Inputs of `PREDICT` and `EXPLAIN`:
    numbers             float32 [B, len(Description.numbers)]   NaN is unknown
    categories          string  [B, len(Description.categories)]   "" is unknown
and those of the following that `Description.tensors` names:
    calls, data         float32 [B, STEPS, 4]   scaled to [0, 1]; NaN where a step is unknown
    handset_categories  string  [B, HANDSET_SLOTS, 2]   brand and network
    handset_numbers     float32 [B, HANDSET_SLOTS, 2]   price and screen size
Slot 0 is the current handset. An empty slot has the brand "". An input of width 0 is left out.

Outputs:
    PREDICT   probability [B], percentile [B]
    EXPLAIN   effects [B, len(Description.groups)]: how far the logit falls when that group of
              inputs is reset to typical. MLT-DAE adds filled [B, len(Description.numbers)].
    RESUME    PREDICT for a caller that does some of the work. Text that `Description.vocabularies`
              covers is given as int32 codes. The sequences' summaries [B, summary_width] are
              further inputs and outputs, named by `summary_name`; one given as NaN is computed.
    DESCRIBE  description string [B], for the int32 input request [B]: a `Description` as JSON
"""

import datetime
import hashlib
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import msgspec
from msgspec import Struct

from retainer.schemas.predictions import PREDICTIONS

MODELS = tuple(PREDICTIONS)
if TYPE_CHECKING:
    ModelName: TypeAlias = str
else:  # so that settings, commands and messages refuse any other name
    ModelName = Literal[MODELS]

PREDICT = "serving_default"
RESUME = "resume"
EXPLAIN = "explain"
DESCRIBE = "describe"

LIVE_LABEL = "live"
SHADOW_LABEL = "shadow"

# Raise this when a derived input or a tensor changes its meaning: older versions are then refused.
FEATURE_VERSION = 1

MAX_BATCH = 1024
STEPS = 36
HANDSET_SLOTS = 5

InputKind: TypeAlias = Literal["derived", "number", "category", "date", "flag"]
Tensors: TypeAlias = dict[str, Any]  # NumPy arrays; strings are `str` in arrays of dtype object


class ModelInput(Struct, frozen=True):
    """A column that is derived from usage and handsets, or an attribute of the given type."""

    name: str
    kind: InputKind
    group: str  # the unit in which alerts are explained


class Reference(Struct):
    """How one input, or the probability, was distributed when the version was trained."""

    shares: list[float]  # per bin (or per category, then all others), and last the missing share
    edges: list[float] = []  # numbers: bin i holds edges[i-1] <= x < edges[i]
    categories: list[str] = []


class Description(Struct):
    model: ModelName
    feature_version: int
    numbers: list[ModelInput]
    categories: list[ModelInput]
    groups: list[str]
    tensors: list[str] = []
    summary_width: int = 0  # a version with neither this nor vocabularies has no RESUME
    vocabularies: dict[str, list[list[str]]] = {}  # see schemas.vocabulary
    metrics: dict[str, float] = {}
    references: dict[str, Reference] = {}  # by input name, and "probability"
    preset: str = "default"
    trained_through: datetime.date | None = None
    simulated: bool = False  # trained on simulated subscribers
    idle_ranks: list[list[int]] = []  # see features.idle_ranks

    @property
    def reads_usage(self) -> bool:
        """False for a model that was trained on a plain table."""
        return bool(self.tensors) or any(column.kind == "derived" for column in self.numbers)


class ServedVersion(Struct, dict=True):
    version: int
    description: Description

    @cached_property
    def identity(self) -> int:
        """Tells trainings apart, even where a rebuilt repository uses a number again."""
        described = msgspec.json.encode((self.version, self.description))
        return int.from_bytes(hashlib.sha256(described).digest()[:8])


def summary_name(feed: str) -> str:
    return f"{feed}_summary"


class Predictor(Protocol):
    """Calls models, over gRPC or in this process."""

    async def resolve(self, model: ModelName, label: str) -> ServedVersion | None:
        """The version that a label names now, or None if there is none."""

    async def call(
        self, model: ModelName, version: int, signature: str, inputs: Tensors
    ) -> Tensors:
        """Run a signature on any number of rows. Raises `UnavailableError` if it cannot now."""
