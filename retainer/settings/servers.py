"""Settings that say where Kafka, Redis and the model server are, and how to talk to them."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from retainer.schemas.section import Section
from retainer.settings.registry import RegistrySettings
from retainer.settings.rules import TopicName
from retainer.settings.sasl import Sasl
from retainer.settings.tls import Tls

RECORDS = "records."  # and a feed's name: the topic of its single records
# Besides these, each feed has its topics.
FIXED_TOPICS = (
    "subscribers", "handsets", "erasures",
    "scores", "alerts", "withheld", "dead-letters", "opt-outs",
)  # fmt: skip

_HOST_PORT = r"[^\s,/]+:\d{1,5}"
_REDIS_URL = re.compile(
    r"rediss?://([^/?#\[\]]*@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\d*)?(\?[^@]*)?"
)
Addresses = Annotated[str, Field(pattern=rf"^{_HOST_PORT}(, *{_HOST_PORT})*$")]


class KafkaSettings(Section):
    servers: Addresses | None = None
    group: str = Field("retainer", min_length=1)
    topic_prefix: str = Field("retainer.", pattern=r"^[A-Za-z0-9._-]{0,200}$")
    topics: dict[str, TopicName] = {}
    fields: dict[str, dict[str, str]] = {}  # our field name -> theirs
    create_topics: bool = True
    partitions: int = Field(4, ge=1)  # of the topics that Retainer creates
    session_timeout_s: float = Field(30, ge=1)
    tls: Tls | None = None
    sasl: Sasl | None = None
    registry: RegistrySettings | None = None
    output_format: Literal["json", "avro"] = "json"  # of alerts and scores

    @model_validator(mode="after")
    def _check_credentials_are_encrypted(self) -> Self:
        if self.sasl and not self.tls and not self.sasl.without_tls:
            raise ValueError("sasl needs [kafka.tls], or sasl.without_tls = true")
        return self

    @model_validator(mode="after")
    def _check_avro_has_a_registry(self) -> Self:
        if self.output_format == "avro" and not self.registry:
            raise ValueError('output_format = "avro" needs [kafka.registry]')
        return self

    def topic(self, name: str) -> str:
        default = name if name in FIXED_TOPICS or name.startswith(RECORDS) else f"usage.{name}"
        return self.topics.get(name, self.topic_prefix + default)


class SentinelSettings(Section):
    """Its presence makes `redis.url` name a sentinel. The URL's user is still the primary's."""

    master_name: str = Field(min_length=1)
    servers: Addresses | None = None  # the other sentinels
    username: str | None = None  # of the sentinels themselves
    password: SecretStr | None = None

    @model_validator(mode="after")
    def _check_password(self) -> Self:
        if self.username and not self.password:
            raise ValueError("username needs a password")
        return self


class RedisSettings(Section):
    url: SecretStr | None = None  # secret, as it may hold a password
    cluster: bool = False
    key_prefix: str = Field("retainer", pattern=r"^[A-Za-z0-9._-]{1,64}$")
    tls: Tls | None = None
    sentinel: SentinelSettings | None = None

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr | None) -> SecretStr | None:
        # Strict, as a password with a bare / or # would pass for an address, and be shown as one.
        if url is not None and not _REDIS_URL.fullmatch(url.get_secret_value()):
            raise ValueError(
                "write it as redis://user:password@host:port or rediss://..., with any of "
                "/ ? # [ ] in the password percent-encoded"
            )
        return url

    @model_validator(mode="after")
    def _check_tls_is_used(self) -> Self:
        if self.tls and self.url and not self.url.get_secret_value().startswith("rediss://"):
            raise ValueError("[redis.tls] needs a url that starts with rediss://")
        return self

    @model_validator(mode="after")
    def _check_sentinel(self) -> Self:
        if self.sentinel and not self.url:
            raise ValueError("[redis.sentinel] needs a url that names one of the sentinels")
        if self.sentinel and self.cluster:
            raise ValueError("[redis.sentinel] and cluster = true exclude each other")
        return self


class ServingSettings(Section):
    address: str | None = None  # host:port, several with commas, or a gRPC target (dns:///...)
    models: Path = Path("models")  # the model repository
    timeout_s: float = Field(30, gt=0)
    tls: Tls | None = None
    server_tls: Tls | None = None  # of `retainer serve`; with ca_file, clients need a certificate

    @field_validator("server_tls")
    @classmethod
    def _check_certificate(cls, tls: Tls | None) -> Tls | None:
        if tls and not tls.cert_file:
            raise ValueError("needs cert_file and key_file")
        return tls
