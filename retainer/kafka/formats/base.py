"""What all formats share: their protocol, their result and their limits."""

from typing import Any, NamedTuple, Protocol, TypeAlias

from retainer.kafka.rejections import RejectedError

MAX_DEPTH = 64  # objects and lists within each other
MAX_BINARY_BYTES = 2**20

Repeated: TypeAlias = tuple[tuple[str, Any], ...]
Document: TypeAlias = tuple[Any, Repeated]  # a plain Python value, still in any envelope


class Payload(NamedTuple):
    fields: dict[str, Any]  # the row itself, out of any envelope; nested objects are dicts
    is_delete: bool = False  # then `fields` is the row as it was
    repeated: Repeated = ()  # fields that a later one of the same name hides


class Format(Protocol):
    def decode(self, body: bytes) -> Document:
        """Pure. Raises only `RejectedError`."""


class BadSchemaError(Exception):
    """A format cannot be built from this schema."""


def too_deep() -> RejectedError:
    return RejectedError("oversized", f"It is nested more than {MAX_DEPTH} deep")


def check_binary_size(body: bytes) -> None:
    if len(body) > MAX_BINARY_BYTES:
        raise RejectedError("oversized", f"It is {len(body):,} bytes long, too long to decode")
