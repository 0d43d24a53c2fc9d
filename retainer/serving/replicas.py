"""Asks each model server behind an address whether it has taken up a change."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import grpc

from retainer.serving.client import ServingClient, ServingError
from retainer.settings.servers import ServingSettings

# A proxy may stand for many replicas, which calls visit in turn. This many answers in a row have
# then come from all of them.
_CONFIRMATIONS = 64
_DNS = "dns:///"

Check = Callable[[ServingClient], Awaitable[bool]]


class Straggler(NamedTuple):
    address: str
    is_silent: bool


async def find_stragglers(settings: ServingSettings, address: str, check: Check) -> list[Straggler]:
    """The replicas that do not answer, or fail the check."""
    stragglers = []
    authority = address.removeprefix(_DNS) if address.startswith(_DNS) else None
    for replica in (authority and await resolve(authority)) or [address]:
        one_server = settings.model_copy(update={"address": replica})
        try:
            async with ServingClient(one_server, authority) as client:
                for _ in range(_CONFIRMATIONS):
                    if not await check(client):
                        stragglers.append(Straggler(replica, is_silent=False))
                        break
        except ServingError as error:
            if error.code != grpc.StatusCode.UNAVAILABLE:
                raise
            stragglers.append(Straggler(replica, is_silent=True))
    return stragglers


async def resolve(authority: str) -> list[str]:
    """Each address of `host:port`. Given the name, gRPC would pass over a silent replica."""
    host, _, port = authority.rpartition(":")
    # One family only: a replica may have an address in both, and listen on one.
    for family, form in ((socket.AF_INET, "{}:{}"), (socket.AF_INET6, "[{}]:{}")):
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, family=family)
        except socket.gaierror:
            continue
        return sorted({form.format(*entry[4]) for entry in found})
    return []
