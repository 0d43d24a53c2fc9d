"""Real Redis servers in the arrangements that operators have."""

import asyncio
import threading
from contextlib import ExitStack, contextmanager, suppress

import redis as redis_py

from retainer.local.processes import LOOPBACK, free_port
from retainer.local.redis import LocalRedis
from tests.deployment import wait_until


class OwnRedis(LocalRedis):
    """Without the append-only file, a restart goes back to the last SAVE."""

    def __init__(self, folder, options=(), append_only=False):
        self.folder = folder
        ours = ["--appendonly", "yes" if append_only else "no", "--repl-diskless-sync-delay", 0]
        super().__init__(folder, free_port(), [*ours, *options])
        self.client = redis_py.Redis(LOOPBACK, self.port, protocol=2)

    def __enter__(self):
        self.wait()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()

    def restart(self):
        self.kill(), self.start(), self.wait()

    def follow(self, primary):
        self.client.replicaof(LOOPBACK, primary.port)
        wait_until(lambda: self.client.info("replication")["master_link_status"] == "up")

    def promote(self):
        self.client.replicaof("NO", "ONE")


@contextmanager
def redis_cluster(folder, append_only=False):
    """Three nodes with equal ranges of slots."""
    with ExitStack() as stack:
        nodes, buses = [], [free_port() for _ in range(3)]
        for number, bus in enumerate(buses):
            options = ["--cluster-enabled", "yes", "--cluster-port", bus]
            node = stack.enter_context(OwnRedis(folder / f"node-{number}", options, append_only))
            nodes.append(node)
            slots = (number * 16384 // 3, (number + 1) * 16384 // 3 - 1)
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER", "MEET", LOOPBACK, nodes[0].port, buses[0])
        wait_for_cluster(nodes)
        yield nodes


def wait_for_cluster(nodes):
    wait_until(
        lambda: all(b"state:ok" in n.client.execute_command("CLUSTER", "INFO") for n in nodes)
    )


class Proxy:
    """One address for whichever server is its `target`.

    Open connections stay with their server, as behind a DNS name or a virtual IP, unless the
    proxy is `seamless`. `requests` and `replies` map bytes to others of the same length.
    """

    def __init__(self, target, seamless=False, requests=None, replies=None):
        self.target, self._seamless = target, seamless
        self._requests, self._replies = requests or {}, replies or {}
        self._port = free_port()
        self.url = f"redis://{LOOPBACK}:{self._port}"

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listening)), daemon=True
        )
        self._thread.start()
        assert listening.wait(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, listening):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._forward, LOOPBACK, self._port)
        listening.set()
        await self._stop.wait()
        server.close()

    async def _forward(self, from_client, to_client):
        target = None
        with ExitStack() as backend, suppress(OSError, asyncio.CancelledError):
            while request := await from_client.read(1 << 20):
                if target is None or (self._seamless and target is not self.target):
                    backend.close()
                    target = self.target
                    from_server, to_server = await asyncio.open_connection(LOOPBACK, target.port)
                    backend.callback(to_server.close)
                    backend.callback(asyncio.create_task(self._back(from_server, to_client)).cancel)
                to_server.write(_rewritten(request, self._requests))
        to_client.close()

    async def _back(self, from_server, to_client):
        with suppress(OSError):
            while reply := await from_server.read(1 << 20):
                to_client.write(_rewritten(reply, self._replies))
        to_client.close()


def _rewritten(data, replacements):
    for old, new in replacements.items():
        data = data.replace(old, new)
    return data
