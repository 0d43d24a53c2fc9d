"""Reads an output topic for people and scripts."""

from collections.abc import AsyncIterator

import msgspec

from retainer.kafka.cluster import Cluster
from retainer.kafka.formats.output_reader import OutputReader
from retainer.kafka.formats.wire import is_framed
from retainer.schemas.days import to_date
from retainer.schemas.ids import stored_id
from retainer.schemas.outputs import Alert, Score
from retainer.settings.root import Settings
from retainer.stream.erasures import read_erasures


class _Dated(msgspec.Struct):
    as_of: str = ""


async def tail(
    cluster: Cluster, settings: Settings, name: str, *, from_start: bool, until_end: bool
) -> AsyncIterator[list[bytes]]:
    """Messages as JSON, less tombstones and what Kafka still holds of erased subscribers."""
    topics = settings.alert_topics if name == "alerts" else [settings.kafka.topic(name)]
    extents = await cluster.extents(await cluster.partitions(topics))
    starts = {p: extent.first if from_start else extent.end for p, extent in extents.items()}
    erasures = await read_erasures(cluster, settings) if from_start else {}
    erased = {subscriber: str(to_date(day)) for subscriber, day in erasures.items()}

    def is_shown(key: bytes | None, value: bytes) -> bool:
        name = erased and stored_id((key or b"").decode(errors="replace"), settings.country)
        through = erased.get(name or "")
        return through is None or msgspec.json.decode(value, type=_Dated).as_of > through

    reader = OutputReader[Alert | Score](Score if name == "scores" else Alert, settings)

    def as_json(value: bytes) -> bytes | None:
        if not is_framed(value):
            return value
        ours = reader.read(value)
        return msgspec.json.encode(ours) if ours else None

    async for records in cluster.read(starts, until_end=until_end):
        await reader.prepare(record.value for record in records)
        lines = ((record.key, as_json(record.value)) for record in records if record.value)
        yield [line for key, line in lines if line and is_shown(key, line)]
