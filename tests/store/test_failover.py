"""No commit passes between a loss of writes and the recovery, however Redis is run."""

import asyncio
from contextlib import ExitStack

import pytest

from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.store.commit import commit, merge_quietly
from retainer.store.state import RestartedError, read_state, refuse_eviction
from tests.builders import TODAY, changes
from tests.redis_servers import OwnRedis, Proxy
from tests.store.steps import connect, once_available, prepare, recover, run, stored, write

HIDDEN_IDS = {b"run_id:": b"xxx_xx:", b"master_replid:": b"xxxxxx_xxxxxx:"}
hiding_or_not = pytest.mark.parametrize("replies", [{}, HIDDEN_IDS], ids=["ids", "no ids"])


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def first(stack, tmp_path):
    return stack.enter_context(OwnRedis(tmp_path / "first"))


@pytest.fixture
def second(stack, tmp_path, first):
    server = stack.enter_context(OwnRedis(tmp_path / "second"))
    server.follow(first)
    return server


def cut_off(replica, primary):
    """It has all that was written so far, and gets nothing more."""
    offset = primary.client.info("replication")["master_repl_offset"]
    while replica.client.info("replication")["master_repl_offset"] < offset:
        pass
    replica.promote()


async def assert_needs_recovery(redis):
    with pytest.raises(RestartedError):
        await once_available(lambda: write(redis, "refused"))
    await recover(redis)
    await write(redis, "after")


def test_a_demoted_primary_is_left_for_the_new_one(stack, first, second):
    proxy = stack.enter_context(Proxy(first))

    async def action(redis):
        await recover(redis), await write(redis, "kept")
        await asyncio.gather(*(redis.call("ping") for _ in range(20)))  # many open sockets
        cut_off(second, first)
        await write(redis, "lost")
        proxy.target = second
        first.follow(second)
        with pytest.raises(UnavailableError, match="read only"):
            await redis.call("set", "probe", 1)
        await asyncio.gather(*(redis.call("set", "probe", 1) for _ in range(20)))
        await assert_needs_recovery(redis)
        assert await stored(redis, "kept", "lost", "refused", "after") == ["kept", "after"]

    run(action, proxy.url)


def test_one_that_only_reads_leaves_a_demoted_primary_too(stack, first, second):
    proxy = stack.enter_context(Proxy(first))

    async def action(redis):
        await read_state(redis)
        proxy.target = second
        second.promote(), first.client.replicaof("127.0.0.1", second.port)
        await read_state(redis)
        assert (await redis.call("info", "server"))["tcp_port"] == second.port

    run(action, proxy.url)


def test_failing_back_to_the_same_process_needs_recovery(first, second):
    """This worker's sockets stay open, and it has seen none of the writes that are lost."""

    async def action(redis):
        await recover(redis), await write(redis, "kept")
        cut_off(second, first)
        async with connect(first.url) as other:
            await write(other, "lost")
        first.follow(second), first.promote()
        await assert_needs_recovery(redis)
        assert await stored(redis, "kept", "lost", "refused") == ["kept"]

    run(action, first.url)


@hiding_or_not
def test_a_restart_between_the_read_and_the_commit(stack, first, replies):
    proxy = stack.enter_context(Proxy(first, replies=replies))

    async def action(redis):
        await recover(redis), await write(redis, "kept")
        first.client.save()
        update = await prepare(redis, "refused")
        first.restart()
        with pytest.raises(RestartedError):
            await once_available(lambda: commit(redis, update))
        await assert_needs_recovery(redis)
        assert await stored(redis, "kept", "refused") == ["kept"]

    run(action, proxy.url)


@hiding_or_not
def test_a_restore_while_no_worker_runs(stack, first, replies):
    proxy = stack.enter_context(Proxy(first, replies=replies))
    run(recover, proxy.url)
    first.client.save(), first.restart()
    run(assert_needs_recovery, proxy.url)


@hiding_or_not
def test_a_failover_that_a_proxy_hides_stops_every_worker(stack, first, second, replies):
    proxy = stack.enter_context(Proxy(first, seamless=True, replies=replies))

    async def action(redis):
        async with connect(proxy.url) as other:
            await recover(redis), await recover(other), await write(other, "kept")
            unaware = await prepare(other, "refused")
            cut_off(second, first)
            await write(redis, "lost")
            update = await prepare(redis, "refused")
            proxy.target = second
            with pytest.raises(RestartedError):
                await commit(redis, update)
            assert (await read_state(redis)).buckets[0].restarted
            if not replies:  # the new identity is enough for all who read from now on
                await assert_needs_recovery(other)
            with pytest.raises(RestartedError):
                await commit(other, unaware)
            await recover(redis), await write(redis, "after")
            assert await stored(redis, "kept", "lost", "refused", "after") == ["kept", "after"]

    run(action, proxy.url)


def test_a_backfill_learns_of_writes_lost_behind_a_proxy(stack, first, second):
    proxy = stack.enter_context(Proxy(first, seamless=True, replies=HIDDEN_IDS))

    async def action(redis):
        async def load(*ids):
            for name in ids:
                event = changes([(TODAY, [1] * 4)], subscriber=name)
                await merge_quietly(redis, event, EMPTY_CALENDAR)

        before = await read_state(redis)
        await load("a")
        cut_off(second, first)
        await load("b")
        proxy.target = second
        await load("c", "d")
        assert (await read_state(redis)).servers != before.servers

    run(action, proxy.url)


@hiding_or_not
def test_busy_workers_raise_no_false_alarm(stack, first, replies):
    proxy = stack.enter_context(Proxy(first, replies=replies))

    async def action(redis):
        async with connect(proxy.url) as other:
            await recover(redis), await recover(other)

            async def lane(number):
                for step in range(20):
                    await write((redis, other)[number % 2], f"{number}-{step}")

            await asyncio.gather(*map(lane, range(8)))

    run(action, proxy.url)


def test_scripts_need_no_info(stack, tmp_path):
    """Redis knows INFO by another name, which only the proxy's clients reach."""
    server = stack.enter_context(OwnRedis(tmp_path, ["--rename-command", "INFO", "OFNI"]))
    proxy = stack.enter_context(Proxy(server, requests={b"\r\nINFO\r\n": b"\r\nOFNI\r\n"}))

    async def action(redis):
        await refuse_eviction(redis), await recover(redis), await write(redis, "a")
        assert await stored(redis, "a") == ["a"]
        server.client.config_set("maxmemory-policy", "allkeys-lru")
        with pytest.raises(RetainerError, match="allkeys-lru"):
            await refuse_eviction(redis)

    run(action, proxy.url)


def test_a_hidden_eviction_policy_is_a_warning(stack, first, caplog):
    proxy = stack.enter_context(Proxy(first, replies={b"maxmemory_policy": b"x" * 16}))
    run(refuse_eviction, proxy.url)
    assert "hides its maxmemory-policy" in caplog.text


@pytest.mark.parametrize(
    ("options", "settings", "words"),
    [
        (["--rename-command", "INFO", ""], {}, "unknown command 'INFO'"),
        (["--rename-command", "EVALSHA", ""], {}, "unknown command 'EVALSHA'"),
        (["--rename-command", "GETRANGE", ""], {}, "Unknown Redis command"),
        (["--user", "default", "on", "nopass", "~*", "+@all", "-info"], {}, "'info'"),
        (["--user", "default", "on", "nopass", "~*", "+@all", "-getrange"], {}, "'getrange'"),
        (["--requirepass", "other"], {"cluster": True}, "refuses this user"),
        ([], {"cluster": True}, "not enabled"),
    ],
)
def test_a_permanent_refusal_is_no_outage(stack, tmp_path, options, settings, words):
    server = stack.enter_context(OwnRedis(tmp_path, options))

    async def action(redis):
        await recover(redis), await write(redis, "a")

    with pytest.raises(RetainerError, match=words) as raised:
        run(action, server.url, **settings)
    assert not isinstance(raised.value, UnavailableError)


def test_a_full_redis_is_waited_for(first):
    async def action(redis):
        await recover(redis)
        first.client.config_set("maxmemory", 1)
        with pytest.raises(UnavailableError, match="maxmemory"):
            await write(redis, "a")

    run(action, first.url)
