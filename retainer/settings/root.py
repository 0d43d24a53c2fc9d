"""All settings, as one validated object."""

import keyword
from functools import cached_property
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator

from retainer.schemas.attributes import DEFAULT_ATTRIBUTES, JOINED, LEFT, OPTED_IN, Attribute
from retainer.schemas.days import WINDOW_DAYS
from retainer.schemas.events import DESCRIPTIONS, field_names, record_type
from retainer.schemas.feeds import Feed
from retainer.schemas.ids import is_country
from retainer.schemas.section import Section
from retainer.settings.dashboard import DashboardSettings
from retainer.settings.dialect import OneOrMore
from retainer.settings.feeds import FeedSettings, Name, declared_feeds
from retainer.settings.files import FileSettings, MessageMapping
from retainer.settings.rules import DEFAULT_RULES, AlertPolicy, Rule, check_rules
from retainer.settings.servers import FIXED_TOPICS, KafkaSettings, RedisSettings, ServingSettings
from retainer.settings.training import TrainingSettings

RuleName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class WorkerSettings(Section):
    grace_hours: float = Field(6, ge=0)  # after midnight, before yesterday may close
    close_every_s: float = Field(10, gt=0)  # how often a worker looks for days to close
    overdue_after_s: float = Field(180, gt=0)  # waiting events or an open day are then a problem
    expire_after_days: int = Field(365, ge=WINDOW_DAYS)
    stop_timeout_s: float = Field(20, gt=0)
    http_host: str = "127.0.0.1"  # metrics and probes
    http_port: int = Field(0, ge=0, le=65535)  # 0 takes a free one


class RecordSettings(Section):
    late_days: int = Field(7, ge=1, le=60)  # a single record may come this long after its day


class Settings(Section):
    time_zone: ZoneInfo = ZoneInfo("UTC")
    country: str | None = None  # subscriber ids are phone numbers of this country
    kafka: KafkaSettings = KafkaSettings()
    redis: RedisSettings = RedisSettings()
    serving: ServingSettings = ServingSettings()
    worker: WorkerSettings = WorkerSettings()
    dashboard: DashboardSettings = DashboardSettings()
    attributes: dict[str, Attribute] = DEFAULT_ATTRIBUTES
    feeds: dict[Name, FeedSettings] = {}
    rules: dict[RuleName, Rule] = DEFAULT_RULES
    alerts: AlertPolicy = AlertPolicy()
    files: FileSettings = FileSettings()
    messages: dict[str, OneOrMore[MessageMapping]] = {}  # by source
    records: RecordSettings = RecordSettings()
    training: TrainingSettings = TrainingSettings()

    @field_validator("attributes")
    @classmethod
    def _add_to_defaults(cls, declared: dict[str, Attribute]) -> dict[str, Attribute]:
        for name, attribute in declared.items():
            if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
                raise ValueError(f"'{name}' must be letters, digits and _, starting with a letter")
            if name in ("subscriber_id", "date"):
                raise ValueError(f"'{name}' is a field of every event, and cannot be an attribute")
            if name in (JOINED, LEFT, OPTED_IN) and attribute.type != "date":
                raise ValueError(f"'{name}' must stay a date")
        fixed = {name: DEFAULT_ATTRIBUTES[name] for name in (LEFT, OPTED_IN)}
        return DEFAULT_ATTRIBUTES | declared | fixed

    @field_validator("files", mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: object, info: ValidationInfo) -> object:
        if isinstance(given, dict) and "feeds" in info.data:
            for key in given.keys() - FileSettings.model_fields.keys() - info.data["feeds"].keys():
                raise ValidationError.from_exception_data(
                    "files", [{"type": "extra_forbidden", "loc": (key,), "input": None}]
                )
        return given

    @field_validator("country")
    @classmethod
    def _check_country(cls, code: str | None) -> str | None:
        if code is not None and not is_country(code := code.strip().upper()):
            raise ValueError('write it as two letters from ISO 3166, such as "GB" or "NG"')
        return code

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        check_rules(self.rules, self.alerts, self.attributes)
        for setting, given, known in (
            ("kafka.topics", self.kafka.topics, self.topic_names),
            ("kafka.fields", self.kafka.fields, [*self.sources, *self.record_feeds]),
            ("messages", self.messages, list(self.sources)),
        ):
            if unknown := given.keys() - known:
                raise ValueError(f"{setting}: '{min(unknown)}' is none of {', '.join(known)}")
        others = [self.kafka.topic(name) for name in self.topic_names if name != "alerts"]
        others += self.mapped_topics
        topics = others + self.alert_topics
        if shared := [topic for topic in topics if topics.count(topic) > 1]:
            raise ValueError(f"kafka.topics: '{shared[0]}' cannot carry two kinds of message")
        for source, renamed in self.kafka.fields.items():
            if feed := self.record_feeds.get(source):
                ours = list(record_type(feed).__struct_fields__)
            else:
                ours = field_names(self.sources[source], self.attributes)
            if unknown := renamed.keys() - ours:
                raise ValueError(f"kafka.fields.{source}: no field is called '{min(unknown)}'")
            if len({renamed.get(name, name) for name in ours}) < len(ours):
                raise ValueError(f"kafka.fields.{source}: two fields would have the same name")
        return self

    @cached_property
    def all_feeds(self) -> tuple[Feed, ...]:
        return declared_feeds(self.feeds)

    @cached_property
    def sources(self) -> dict[str, Feed | str]:
        """All that files and input topics can hold, by name."""
        return {feed.name: feed for feed in self.all_feeds} | {n: n for n in DESCRIPTIONS}

    @property
    def record_feeds(self) -> dict[str, Feed]:
        """Those that add up, by the name of their single records."""
        return {feed.records_name: feed for feed in self.all_feeds if not feed.is_level}

    @property
    def mapped_topics(self) -> list[str]:
        return sorted({one.topic for mappings in self.messages.values() for one in mappings})

    @property
    def topic_names(self) -> list[str]:
        return [*(feed.name for feed in self.all_feeds), *self.record_feeds, *FIXED_TOPICS]

    @property
    def alert_topics(self) -> list[str]:
        """Every topic that alerts go to: the common one, and the rules' own."""
        own = {rule.topic for rule in self.rules.values() if rule.topic}
        return sorted(own | {self.kafka.topic("alerts")})
