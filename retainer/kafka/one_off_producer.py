"""The producer of commands that write a few messages and end, on kafka-python."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from kafka import KafkaProducer, errors

from retainer.kafka.admin import Admin
from retainer.kafka.clients import REQUEST_TIMEOUT_S
from retainer.kafka.producer import USUAL_LIMIT_BYTES, Message, Producer, partitioned
from retainer.kafka.threaded_client import ThreadedClient
from retainer.schemas.errors import RetainerError
from retainer.settings.servers import KafkaSettings

# It writes about 15,000 messages a second, and each delivery has a deadline.
_MESSAGES_AT_ONCE = 10_000


class OneOffProducer(Producer):
    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        build = partial(
            KafkaProducer,
            allow_auto_create_topics=False,
            max_request_size=USUAL_LIMIT_BYTES,
            max_block_ms=REQUEST_TIMEOUT_S * 1000,
        )
        self._writer = ThreadedClient(settings, build, lambda client: client.close(timeout=0))
        self._admin = Admin(settings)

    async def __aexit__(self, *_: object) -> None:
        self._writer.close()
        self._admin.close()

    async def deliver(
        self, topic: str, messages: Sequence[Message], timestamp_ms: int | None = None
    ) -> None:
        for start in range(0, len(messages), _MESSAGES_AT_ONCE):
            await super().deliver(topic, messages[start : start + _MESSAGES_AT_ONCE], timestamp_ms)

    async def _deliver(
        self, topic: str, messages: Sequence[Message], timestamp_ms: int | None
    ) -> None:
        count = len(await self._admin.partitions([topic]))

        def send(client: Any) -> None:
            receipts = [
                client.send(topic, value, key, partition=partition, timestamp_ms=timestamp_ms)
                for partition, its_messages in partitioned(messages, count).items()
                for key, value in its_messages
            ]
            for receipt in receipts:
                receipt.get(REQUEST_TIMEOUT_S)

        try:
            await self._writer.call(send)
        except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError) as error:
            raise RetainerError(f"A message is too large for the topic {topic}: {error}") from None
