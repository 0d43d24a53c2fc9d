"""A primary, a replica and a sentinel, all with TLS and passwords."""

import asyncio
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import redis as redis_py
import trustme

from retainer.local import downloads
from retainer.local.processes import LOOPBACK, Child, free_port
from retainer.local.redis import LocalRedis
from retainer.schemas.errors import RetainerError, UnavailableError
from retainer.settings.load import parse_settings
from retainer.store.state import RestartedError, read_state
from tests.deployment import wait_until
from tests.store.steps import once_available, recover, run, stored, write

REDIS_SECRET, SENTINEL_SECRET = "of-the-primary", "of-the-sentinel"


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("sentinel"), trustme.CA()
    issued = authority.issue_cert(LOOPBACK)
    files = {name: str(folder / name) for name in ("ca_file", "cert_file", "key_file")}
    blobs = (authority.cert_pem, issued.cert_chain_pems[0], issued.private_key_pem)
    for path, blob in zip(files.values(), blobs, strict=True):
        blob.write_to_path(path)
    ca, cert, key = files.values()
    tls = ["--port", 0, "--tls-replication", "yes", "--tls-ca-cert-file", ca]
    tls += ["--tls-cert-file", cert, "--tls-key-file", key]
    first, second, port = free_port(), free_port(), free_port()
    (folder / "sentinel.conf").write_text(
        f"sentinel monitor main {LOOPBACK} {first} 1\n"
        f"sentinel auth-pass main {REDIS_SECRET}\n"
        "sentinel down-after-milliseconds main 2000\n"
        "sentinel failover-timeout main 5000\n"
        "user default off\n"
        f"user watcher on >{SENTINEL_SECRET} +sentinel|masters\n"
    )

    with ExitStack() as stack:

        def start(port, *options):
            secured = ["--requirepass", REDIS_SECRET, "--masterauth", REDIS_SECRET, *tls]
            secured += ["--tls-port", port, "--repl-diskless-sync-delay", 0]
            server = LocalRedis(folder / str(port), port, [*secured, *options])
            stack.callback(server.kill)
            server.wait()
            return server

        primary = start(first)
        start(second, "--replicaof", LOOPBACK, first).wait_for_line("Finished with success")
        command = [downloads.redis_server(), folder / "sentinel.conf", "--sentinel", *tls]
        command += ["--bind", LOOPBACK, "--tls-port", port, "--dir", folder]
        sentinel = Child("Sentinel", command, folder / "sentinel.log")
        stack.callback(sentinel.kill)
        sentinel.wait_for_line("+slave")
        ssl = {"ssl": True, "ssl_ca_certs": ca, "ssl_certfile": cert, "ssl_keyfile": key}
        replica = stack.enter_context(
            redis_py.Redis(LOOPBACK, second, password=REDIS_SECRET, **ssl)
        )
        yield SimpleNamespace(primary=primary, replica=replica, port=port, files=files)


def through_sentinel(action, group, port=None, redis_secret=REDIS_SECRET, **sentinel):
    url = f"rediss://:{redis_secret}@{LOOPBACK}:{port or group.port}"
    usual = {"master_name": "main", "username": "watcher", "password": SENTINEL_SECRET}
    return run(action, url, tls=group.files, sentinel=usual | sentinel)


def test_it_follows_a_failover_though_the_first_sentinel_is_down(group):
    async def action(redis):
        await recover(redis)
        await asyncio.gather(*(write(redis, str(number)) for number in range(120)))
        wait_until(lambda: len(group.replica.keys("*:p:*")) == 120)
        group.primary.kill()
        with pytest.raises(RestartedError):
            await once_available(lambda: write(redis, "refused"))
        await recover(redis), await write(redis, "after")
        assert await stored(redis, "0", "refused", "after") == ["0", "after"]

    through_sentinel(action, group, free_port(), servers=f"{LOOPBACK}:{group.port}")
    assert group.replica.exists("retainer:{0}:p:after")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"password": f"not-{SENTINEL_SECRET}"}, "invalid username-password"),
        ({"username": None, "password": None}, "Authentication required"),
        ({"master_name": "other"}, "no such master"),
        ({"redis_secret": f"not-{REDIS_SECRET}"}, "refuses this user"),
    ],
)
def test_a_mistake_is_named_and_no_secret_shown(group, mistake, words):
    with pytest.raises(RetainerError, match=words) as raised:
        through_sentinel(read_state, group, **mistake)
    assert not isinstance(raised.value, UnavailableError)
    assert "of-the" not in str(raised.value)


def test_sentinels_that_are_away_are_waited_for(group):
    with pytest.raises(UnavailableError, match="No sentinel") as raised:
        through_sentinel(read_state, group, free_port())
    assert "of-the" not in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({}, "needs a url"), ({"url": "redis://sentinel", "cluster": True}, "exclude each other")],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(RetainerError, match=words):
        parse_settings({"redis": settings | {"sentinel": {"master_name": "main"}}})
