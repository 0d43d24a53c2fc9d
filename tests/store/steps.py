"""A worker's steps on Redis, one at a time."""

import asyncio

from retainer.profiles.merge import merge
from retainer.schemas.errors import UnavailableError
from retainer.settings.servers import RedisSettings
from retainer.store.commit import Update, commit
from retainer.store.connection import Connection
from retainer.store.profiles import read_profiles
from retainer.store.state import mark, mark_recovered, read_state
from tests.builders import TODAY, changes


def connect(url, **settings):
    return Connection(RedisSettings(url=url, **settings))


def run(action, url, **settings):
    async def connected():
        async with asyncio.timeout(90), connect(url, **settings) as redis:
            return await action(redis)

    return asyncio.run(connected())


async def recover(redis):
    await mark(redis, TODAY)
    await mark_recovered(redis, await read_state(redis))


async def prepare(redis, subscriber):
    """All of a batch before its commit."""
    event = changes([(TODAY, [1] * 4)], subscriber=subscriber)
    profiles, state = await read_profiles(redis, event.ids), await read_state(redis)
    state.check({})
    update = Update.of(profiles, merge(profiles, event))
    update.servers = state.servers
    return update


async def write(redis, subscriber):
    await commit(redis, await prepare(redis, subscriber))


async def stored(redis, *ids):
    found = (await read_profiles(redis, list(ids))).holds_data()
    return [name for name, present in zip(ids, found, strict=True) if present]


async def once_available(step):
    while True:
        try:
            return await step()
        except UnavailableError:
            await asyncio.sleep(0.05)
