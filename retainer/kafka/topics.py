"""The topics that a deployment needs, and how they must be configured."""

from collections.abc import Mapping
from typing import Any

from retainer.schemas.feeds import SEQUENCES, Feed
from retainer.settings.files import MessageMapping
from retainer.settings.root import Settings
from retainer.settings.servers import KafkaSettings

_DAY_MS = str(86_400_000)
# Each compacted topic, and what is lost if it is not.
COMPACTED: dict[str, str] = {
    "scores": "an erased subscriber's scores stay in it, and a silent one's expire",
    "erasures": "erasures expire, and a restore or backfill brings those subscribers back",
    "opt-outs": "opt-outs expire, and those subscribers may be contacted again",
}


def input_topics(settings: Settings) -> dict[str, str]:
    """Each one's short name, by the name that it has in Kafka."""
    names = (*settings.sources, *settings.record_feeds, "erasures")
    return {settings.kafka.topic(name): name for name in names} | {
        t: t for t in settings.mapped_topics
    }


def optional_topics(settings: Settings) -> set[str]:
    """Built-in ones that the settings never mention: a cluster may do without them."""
    kafka = settings.kafka
    mentioned = {*SEQUENCES, *settings.feeds, *kafka.topics, *kafka.fields}
    names = (*(feed.name for feed in settings.all_feeds), *settings.record_feeds)
    return {kafka.topic(name) for name in names if name not in mentioned}


def urgent_topics(settings: Settings) -> set[str]:
    """Those that may hold an opt-out or an erasure."""
    return {settings.kafka.topic("erasures")} | {
        topic
        for topic in input_topics(settings)
        for kind, mapping in mappings_of(topic, settings)
        if kind == "subscribers" or mapping.deletes == "erase"
    }


def mappings_of(topic: str, settings: Settings) -> list[tuple[Feed | str, MessageMapping]]:
    """What its messages are read as, and how."""
    name, kinds = input_topics(settings)[topic], settings.sources | settings.record_feeds
    if topic in settings.mapped_topics or name not in kinds:
        theirs = settings.messages.items()
        return [(kinds[source], one) for source, own in theirs for one in own if one.topic == topic]
    columns: Any = settings.kafka.fields.get(name, {})
    rows: Any = "events" if name in settings.record_feeds else "totals"
    return [(kinds[name], MessageMapping(topic=topic, rows=rows, columns=columns))]


def topic_configs(settings: Settings) -> dict[str, dict[str, str]]:
    """Every topic, with the configs that Retainer creates it with."""
    kafka = settings.kafka
    names = (*settings.alert_topics, *map(kafka.topic, settings.topic_names))
    configs: dict[str, dict[str, str]] = {name: {} for name in names}
    for name in COMPACTED:
        configs[kafka.topic(name)]["cleanup.policy"] = "compact"
    # An erased subscriber's older scores go when the topic is compacted; this has it done daily.
    configs[kafka.topic("scores")] |= {"max.compaction.lag.ms": _DAY_MS, "segment.ms": _DAY_MS}
    return configs


def compaction_problems(settings: KafkaSettings, policies: Mapping[str, str]) -> list[str]:
    """`policies` holds the cleanup.policy of each topic for which it is known."""
    problems = []
    for name, harm in COMPACTED.items():
        topic = settings.topic(name)
        policy = policies.get(topic, "compact")
        parts = {part.strip() for part in policy.split(",")}
        may_expire = name == "scores"  # the profiles hold them too
        if "compact" not in parts or ("delete" in parts and not may_expire):
            problems.append(
                f"The topic {topic} has cleanup.policy={policy}, so {harm}. Run: kafka-configs.sh "
                f"--bootstrap-server {(settings.servers or '').replace(' ', '')} --alter "
                f"--topic {topic} --add-config cleanup.policy=compact"
            )
    return problems
