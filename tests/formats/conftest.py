import asyncio
import os

import pytest

from retainer.kafka.formats import MessageFormats
from retainer.settings.servers import KafkaSettings
from tests.registry import Producers, Registry


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def producers():
    """On the stand-in, unless RETAINER_TEST_REGISTRY has the address of a registry to write to."""
    if url := os.environ.get("RETAINER_TEST_REGISTRY"):
        yield Producers(url)
    else:
        with Registry() as registry:
            yield registry


@pytest.fixture(scope="module")
def formats(producers):
    return MessageFormats(KafkaSettings(registry={"url": producers.url}))


@pytest.fixture(scope="module")
def read(formats):
    def read(value, as_key=False):
        asyncio.run(formats.prepare([value]))
        return formats.read_key(value) if as_key else formats.read(value)

    return read
