"""Connections, hash tags and scans on a real Redis Cluster."""

import asyncio
from collections import Counter

import pytest
from redis.crc import key_slot

from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.store import scan
from retainer.store.commit import commit
from retainer.store.hash_tags import EVEN_TAGS
from retainer.store.refusals import SlotMigratingError
from retainer.store.state import RestartedError, read_state, start_offsets
from retainer.store.sweep import finish_page, take_page, unswept_buckets
from tests.redis_servers import OwnRedis, Proxy, redis_cluster, wait_for_cluster
from tests.store.steps import connect, once_available, prepare, recover, run, stored, write
from tests.store.test_failover import hiding_or_not

IDS = {str(number) for number in range(500)}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes


@pytest.fixture(autouse=True)
def empty(nodes):
    for node in nodes:
        node.client.flushall()


def in_cluster(action, nodes):
    return run(action, nodes[0].url, cluster=True)


def tags_in(nodes):
    return {key.decode().split(":")[1][1:-1] for node in nodes for key in node.client.keys("*")}


@pytest.mark.parametrize("query", ["", "?max_connections=3"])
@pytest.mark.parametrize("cluster", [False, True])
def test_any_number_of_calls_at_once(nodes, redis, cluster, query):
    offsets = {("calls", number): number for number in range(20 if cluster else 640)}

    async def action(redis):
        await start_offsets(redis, offsets)
        state = await read_state(redis)
        return {partition: state.offset(partition) for partition in offsets}

    url = (nodes[0] if cluster else redis).url + query
    assert run(action, url, cluster=cluster, key_prefix=f"many{len(query)}") == offsets


def test_new_tags_are_even_on_any_number_of_nodes():
    for count in range(1, 33):
        shares = Counter(key_slot(tag.encode()) * count // 16384 for tag in EVEN_TAGS)
        assert len(shares) == count
        assert max(shares.values()) - min(shares.values()) <= 1


def test_first_starts_that_race_agree_on_even_tags(nodes):
    async def start(number):
        async with connect(nodes[number % 3].url, cluster=True) as redis:
            await recover(redis), await write(redis, str(number))

    async def action(redis):
        await asyncio.gather(*map(start, range(6)))
        assert await stored(redis, *"012345") == list("012345")

    in_cluster(action, nodes)
    assert tags_in(nodes) == set(EVEN_TAGS)
    assert sorted(len(node.client.keys("*:state")) for node in nodes) == [10, 11, 11]


async def write_numbered_store(redis, buckets=range(32)):
    for bucket in buckets:
        await redis.call("hset", f"retainer:{{{bucket}}}:state", "begins", 1)
        await redis.call("set", f"retainer:{{{bucket}}}:p:old-{bucket}", "")


async def everyone(redis):
    return {name async for page in scan.all_ids(redis) for name in page}


def test_a_store_keeps_its_numbered_tags_though_redis_was_away_at_the_start(nodes):
    in_cluster(write_numbered_store, nodes)
    for node in nodes:
        node.client.save(), node.kill()

    async def action(redis):
        named_early = redis.profile_keys(7, ["old-7"])
        with pytest.raises(UnavailableError):
            await read_state(redis)
        for node in nodes:
            node.start(), node.wait()
        wait_for_cluster(nodes)
        assert await redis.call("mget", named_early) == [b""]
        assert (await read_state(redis)).marked
        assert await everyone(redis) == {f"old-{bucket}" for bucket in range(32)}
        await recover(redis), await write(redis, "new")

    in_cluster(action, nodes)
    assert tags_in(nodes) == set(map(str, range(32)))


def test_a_numbered_store_that_has_lost_a_node_is_not_taken_for_a_new_one(nodes):
    in_cluster(lambda redis: write_numbered_store(redis, [31]), nodes)
    assert in_cluster(everyone, nodes) == {"old-31"}


def test_a_reader_follows_a_store_that_is_emptied_and_filled_again(nodes):
    in_cluster(write_numbered_store, nodes)

    async def action(redis):
        assert (await read_state(redis)).marked
        for node in nodes:
            node.client.flushall()
        async with connect(nodes[0].url, cluster=True) as other:
            await recover(other)
        await read_state(redis)
        assert (await read_state(redis)).marked

    in_cluster(action, nodes)


def test_two_stores_under_one_prefix_are_refused(nodes):
    async def action(redis):
        await recover(redis), await write_numbered_store(redis, [0])

    in_cluster(action, nodes)
    with pytest.raises(RetainerError, match="two stores"):
        in_cluster(read_state, nodes)


class Migration:
    """Of the slot of this key, by the steps that `redis-cli --cluster reshard` takes."""

    def __init__(self, nodes, key):
        self.nodes, self.slot = nodes, key_slot(key.encode())
        self.source, self.target, _ = sorted(nodes, key=self._keys, reverse=True)
        self._set_slot(self.target, "IMPORTING", self.source)
        self._set_slot(self.source, "MIGRATING", self.target)

    def move(self, keys):
        self.source.client.migrate("127.0.0.1", self.target.port, keys, 0, 5000)

    def finish(self):
        self.move(self._keys(self.source))
        for node in (self.target, *self.nodes):
            self._set_slot(node, "NODE", self.target)

    def _keys(self, node):
        return node.client.execute_command("CLUSTER", "GETKEYSINSLOT", self.slot, 10_000)

    def _set_slot(self, node, state, other):
        name = other.client.execute_command("CLUSTER", "MYID")
        node.client.execute_command("CLUSTER", "SETSLOT", self.slot, state, name)


async def fill_first_bucket(redis, monkeypatch):
    monkeypatch.setattr(scan, "PAGE", 50)
    await recover(redis)
    for key in redis.profile_keys(0, sorted(IDS)):
        await redis.call("set", key, "")


async def swept(redis):
    """Yields pages as a worker takes them."""
    while 0 in unswept_buckets(await read_state(redis), 1):
        if page := await once_available(lambda: take_page(redis, 0, 1, "worker")):
            yield page.ids
            await finish_page(redis, page)


@pytest.mark.parametrize("pages", [scan.all_ids, swept])
@pytest.mark.parametrize("moved_first", ["profiles", "state", "all"])
def test_a_scan_misses_nobody_when_a_slot_migrates(nodes, monkeypatch, pages, moved_first):
    async def action(redis):
        await fill_first_bucket(redis, monkeypatch)
        scanning = pages(redis)
        found = {name for _ in range(5) for name in await anext(scanning)}
        migration = Migration(nodes, redis.key(0, "state"))
        if moved_first == "all":
            migration.finish()
        else:
            some = redis.profile_keys(0, sorted(IDS)[::2])
            migration.move(some if moved_first == "profiles" else [redis.key(0, "state")])
            with pytest.raises(SlotMigratingError):
                await scan.scan_ids(redis, 0, "0")
            asyncio.get_running_loop().call_later(1, migration.finish)
        return found | {name async for page in scanning for name in page}

    assert in_cluster(action, nodes) == IDS


@hiding_or_not
def test_a_scan_misses_nobody_when_redis_restarts(tmp_path, monkeypatch, replies):
    async def action(redis):
        await fill_first_bucket(redis, monkeypatch)
        scanning = scan.all_ids(redis)
        found = {name for _ in range(5) for name in await anext(scanning)}
        server.client.save(), server.restart()
        await once_available(lambda: redis.call("ping"))
        return found | {name async for page in scanning for name in page}

    with OwnRedis(tmp_path) as server, Proxy(server, replies=replies) as proxy:
        assert run(action, proxy.url) == IDS


def test_a_commit_waits_for_a_migration_and_never_follows_one(nodes):
    async def action(redis):
        await recover(redis), await write(redis, "a")
        state_key = redis.key(redis.buckets_of(["a"])[0], "state")
        migration = Migration(nodes, state_key)
        migration.move([state_key])
        await recover(redis)
        update = await prepare(redis, "a")
        with pytest.raises(SlotMigratingError):
            await commit(redis, update)
        migration.finish()
        await write(redis, "a")

        update = await prepare(redis, "a")
        Migration(nodes, state_key).finish()
        with pytest.raises(RestartedError):
            await commit(redis, update)

    in_cluster(action, nodes)
