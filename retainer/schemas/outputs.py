"""The messages that Retainer produces."""

import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import UNSET, Struct, UnsetType, defstruct
from msgspec.structs import replace

from retainer.schemas.contract import MODELS, ModelName

WithheldReason: TypeAlias = Literal[
    "opted_out",
    "too_little_history",
    "just_replaced",
    "alert_storm",
    "contact_cap",
    "daily_budget",
    "holdout",
]
DeadLetterKind: TypeAlias = Literal[
    "malformed",
    "invalid",
    "bad_date",
    "tombstone",
    "oversized",
    "bad_field",
    "no_known_field",
    "too_late",
    "too_many",
]


class ModelScore(Struct, gc=False):
    probability: float
    percentile: float  # 0 to 100, among the active lines that the version was validated on
    version: int


class _Score(Struct, gc=False, omit_defaults=True):
    subscriber_id: str
    as_of: datetime.date
    scored_at_ms: int  # rises with each score of one subscriber
    active: bool  # false for a line that is closed or long silent

    def of(self, model: ModelName) -> ModelScore | None:
        """None while that model is not served."""
        return getattr(self, model) or None


if TYPE_CHECKING:

    class Score(_Score):
        shadow: dict[ModelName, ModelScore] | None = None

else:
    Score = defstruct(
        "Score",
        [
            # A message from before a prediction was added lacks its field.
            *((model, ModelScore | None | UnsetType, UNSET) for model in MODELS),
            ("shadow", dict[ModelName, ModelScore] | None, None),  # candidates, which never alert
        ],
        bases=(_Score,),
        module=__name__,
        namespace={
            "__doc__": "Keyed by subscriber. A tombstone follows when the subscriber is erased "
            "or expires."
        },
    )


class Alert(Struct, omit_defaults=True):
    """On `alerts` it is to be acted on. On `withheld` it says why it must not be."""

    alert_id: str
    subscriber_id: str
    rule: str
    model: ModelName
    as_of: datetime.date
    raised_at: datetime.datetime
    probability: float
    percentile: float
    version: int
    priority: int
    reasons: list[str]
    missing_inputs: list[str]
    deliver_after: datetime.datetime | None = None
    expected_loss: float | None = None
    attributes: dict[str, Any] | None = None
    withheld: WithheldReason | None = None


class OptOut(Struct):
    """Someone's consent, each time that it changes. The latest of both times count."""

    subscriber_id: str
    opted_out_ms: int
    opted_in_ms: int  # 0 if there has been no opt-in


class DeadLetter(Struct):
    topic: str
    partition: int
    offset: int
    timestamp_ms: int
    kind: DeadLetterKind
    reason: str
    key: bytes | None  # base64 in JSON, like the value
    value: bytes | None
    truncated: bool  # key or value was cut to fit the topic

    def cut_to(self, size: int) -> "DeadLetter":
        """With at most that many of the original bytes."""
        key, value = self.key or b"", self.value or b""
        if len(key) + len(value) <= size:
            return self
        key = key[: size // 4]
        cut = {"key": self.key and key, "value": self.value and value[: size - len(key)]}
        return replace(self, **cut, truncated=True)
