"""Starts children between gRPC calls, and prints their exit statuses."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc

from retainer.local.processes import Child


async def statuses(address, log):
    found = set()
    for _ in range(200):
        async with grpc.aio.insecure_channel(address) as channel:
            with suppress(grpc.RpcError):
                await channel.unary_unary("/no/method")(b"", timeout=1)
            found |= {Child("it", ["true"], log).process.wait() for _ in range(3)}
    return found


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(asyncio.run(statuses(f"127.0.0.1:{port}", Path(sys.argv[1]))))
    server.stop(0)
