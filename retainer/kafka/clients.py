"""What both Kafka libraries share: options from the settings, and errors that users can read.

kafka-python administers topics, looks up offsets and writes for the one-off commands. aiokafka
carries the streams: its record codec is compiled, and reads lz4, zstd and snappy with cramjam.
"""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import aiokafka.client
import kafka.errors
from aiokafka import errors
from aiokafka.protocol.metadata import MetadataRequest

from retainer.kafka.tls import tls_context
from retainer.kafka.token_providers import AiokafkaTokens
from retainer.schemas.errors import RetainerError, UnavailableError, not_configured
from retainer.settings.servers import KafkaSettings

REQUEST_TIMEOUT_S = 15

_REFUSALS = (
    errors.AuthenticationFailedError,
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    kafka.errors.AuthorizationError,
    kafka.errors.SaslAuthenticationFailedError,
)

# By default a broker creates any topic that a client asks about, with one partition and no
# compaction. aiokafka's consumer and producer have no option to forbid that.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


class MissingTopicError(UnavailableError):
    def __init__(self, settings: KafkaSettings, topics: Iterable[str]) -> None:
        fix = "A worker creates it when it starts" if settings.create_topics else "Create it"
        super().__init__(
            f"Kafka at {settings.servers} has no topic {', '.join(sorted(topics))}. "
            f"{fix}. If yours has another name, set that under [kafka.topics]."
        )


def client_options(settings: KafkaSettings, provider: type = AiokafkaTokens) -> dict[str, Any]:
    """For every client of either library, so that none connects less securely than the rest."""
    if settings.servers is None:
        raise not_configured("Kafka", "kafka.servers")
    transport = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.servers.split(",")],
        "client_id": "retainer",
        "security_protocol": f"SASL_{transport}" if settings.sasl else transport,
        "request_timeout_ms": REQUEST_TIMEOUT_S * 1000,
    }
    if settings.tls:
        options["ssl_context"] = tls_context(settings.tls, "kafka.tls")
    if sasl := settings.sasl:
        options["sasl_mechanism"] = sasl.mechanism
        if sasl.oauth:
            options["sasl_oauth_token_provider"] = provider(sasl.oauth, sasl.extensions)
        elif sasl.password is not None:
            options["sasl_plain_username"] = sasl.username
            options["sasl_plain_password"] = sasl.password.get_secret_value()
    return options


@contextmanager
def kafka_errors(settings: KafkaSettings) -> Iterator[None]:
    try:
        yield
    except _REFUSALS as error:
        raise RetainerError(f"Kafka at {settings.servers} refuses this user: {error}") from None
    except (errors.KafkaError, kafka.errors.KafkaError, OSError) as error:  # and TimeoutError
        cause = str(error) or "no answer in time"
        raise UnavailableError(f"Kafka at {settings.servers}: {cause}") from None


async def stop_consumer(consumer: Any) -> None:
    """Between two retries, aiokafka's `stop` raises a CancelledError that is not the caller's."""
    await asyncio.wait([asyncio.create_task(consumer.stop())])
    await consumer._client.close()
