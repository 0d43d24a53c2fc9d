"""`retainer check --topic`: the newest messages of an input topic, as they are understood."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from retainer.files.fields import kind_name
from retainer.files.preview import shown_row
from retainer.files.record_keys import KNOWN_BY, KnownBy
from retainer.kafka.cluster import Cluster
from retainer.kafka.decoder import Decoder, by_partition
from retainer.kafka.fetched import Decoded
from retainer.kafka.mapped import MappedReader, Understood
from retainer.kafka.topics import input_topics
from retainer.profiles.changes import Changes
from retainer.schemas.days import clock_ms
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import Feed
from retainer.schemas.text import printable
from retainer.settings.root import Settings

_NEWEST = 1000
_SHOWN = 5


async def preview_topic(cluster: Cluster, settings: Settings, name: str) -> list[str]:
    """Takes a topic's name in Kafka, or our short one. It changes nothing."""
    inputs = {
        topic: short for topic, short in input_topics(settings).items() if short != "erasures"
    }
    topic = name if name in inputs else next((t for t in inputs if inputs[t] == name), None)
    if topic is None:
        raise RetainerError(
            f"Nothing reads the topic {name!r}. Say what it holds in retainer.toml, as in "
            f'[messages.calls] with topic = "{printable(name)}".'
        )
    extents = await cluster.extents(await cluster.partitions([topic]))
    starts = {p: max(e.first, e.end - _NEWEST // len(extents)) for p, e in extents.items()}
    records = [record async for some in cluster.read(starts, until_end=True) for record in some]
    if not records:
        return [f"{topic} holds no messages."]
    decoder, decoded, now_ms = Decoder(settings), Decoded(Changes([])), clock_ms()
    await decoder.prepare(by_partition(records))
    sent = [
        (r, min(max(r.timestamp, 0), now_ms)) for r in sorted(records, key=lambda r: r.timestamp)
    ]
    found = dict(decoder.reader(topic).understand(decoded, sent, now_ms))

    ignored = "".join(f", {count:,} ignored ({why})" for why, count in decoded.ignored.items())
    refused = Counter(letter.reason for letter in decoded.dead_letters)
    lines = [
        f"{topic}: {len(records):,} newest messages{ignored}, {refused.total():,} dead letters"
    ]
    lines += [f"  {count:,} times: {reason}" for reason, count in refused.most_common(_SHOWN)]
    for reader in decoder.reader(topic).readers:
        lines += ["", *_mapping(reader, found.get(reader))]
    return [printable(line) for line in lines]


def _mapping(reader: MappedReader, found: Understood | None) -> Iterator[str]:
    name = kind_name(reader.kind)
    if found is None or not found.messages:
        yield f"{name}: none"
        return
    rows, seen = found.rows, {path for picked in found.picked for path in picked}
    yield f"{name}: {len(rows):,} messages of {rows['subscriber_id'].n_unique():,} subscribers"
    read = {field: path for field, path in reader.paths.items() if path in seen}
    yield "  reads: " + ", ".join(
        f if f == path else f"{f} from {path}" for f, path in read.items()
    )
    yield f"  of the fields: {', '.join(_paths(found.messages[-1].payload.fields))}"
    shown: Any = pl.exclude("^_.*$")
    if isinstance(reader.kind, Feed):
        shown = ["subscriber_id", "date", *reader.kind.field_names]
    yield from map(shown_row, rows.select(shown).tail(_SHOWN).iter_rows(named=True))
    if absent := [path for path in reader.mapped_paths if path not in seen]:
        yield f"  Warning: no message has {', '.join(absent)}."
    if KNOWN_BY in rows.columns and (untimed := (rows[KNOWN_BY] == KnownBy.PLACE).sum()):
        yield (
            f"  Warning: {untimed:,} have no record_id and no time of day. Each offset counts "
            "once, so a record that is produced twice counts twice."
        )


def _paths(fields: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in fields.items():
        yield from _paths(value, f"{prefix}{name}.") if isinstance(value, dict) else [prefix + name]
