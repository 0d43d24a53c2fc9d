"""The ways in which other people's programs produce."""

import json
import random
from functools import partial

from aiokafka import AIOKafkaProducer

from tests.deployment import call_event

CODECS = (None, "gzip", "snappy", "lz4", "zstd")
PLACEMENTS = ("murmur2", "no key", "any partition")
ABORTED = "aborted"  # the subscriber who exists in aborted transactions only


async def produce(deployment, events, number):
    """Slice after slice, this goes through every codec, placement, and transactions."""
    placement, in_transaction = PLACEMENTS[number % len(PLACEMENTS)], number % 4 == 1
    new_producer = partial(
        AIOKafkaProducer,
        bootstrap_servers=deployment.settings.kafka.servers,
        compression_type=CODECS[number % len(CODECS)],
        enable_idempotence=True,
        transactional_id=deployment.topic("calls") if in_transaction else None,
        linger_ms=5,
    )
    producer, chance = new_producer(), random.Random(number)

    async def send(events):
        for name, value in events:
            topic, key, partition = deployment.topic(name), None, None
            if placement == "murmur2":
                key = value[:32]
            elif placement == "any partition":
                partition = chance.choice(sorted(await producer.partitions_for(topic)))
            sent.append(await producer.send(topic, value, key, partition))
        for delivery in sent:
            await delivery

    sent = []
    async with producer:
        if not in_transaction:
            await send(events)
            return
        await producer.begin_transaction()
        await send([("calls", json.dumps(call_event(ABORTED)).encode()), ("calls", b"aborted")])
        await producer.abort_transaction()
        async with producer.transaction():
            await send(events)
    # A broker that is killed before it has written the commit markers can end up aborting the
    # transaction, and the stream would not be the fixed one. A new producer waits for them.
    async with new_producer():
        pass
