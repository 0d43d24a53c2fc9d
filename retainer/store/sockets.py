"""What we add to each of redis-py's connections.

Hosted Redis forbids INFO in scripts, and an INFO call of its own may reach another process than
the command that it is about. So INFO goes down the very socket that redis-py has chosen for that
command, after any redirection.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection

from retainer.store.server_info import IDENTITY_SECTIONS, ServerInfo


@dataclass
class SocketGroup:
    """Shared by all the sockets of one client."""

    generation: int = 0  # raise it, and each socket connects anew before its next command
    disconnects: int = 0


@dataclass
class Inquiry:
    """Asks for these sections of INFO right behind a command, in the same round trip."""

    sections: Sequence[str]
    answer: ServerInfo | None = None


@dataclass
class Precondition:
    """Holds a command back from a process that is not accepted."""

    accepts: Callable[[ServerInfo], bool]


class WrongServerError(Exception):
    """A precondition failed, and the command was not sent."""


# redis-py hands a connection nothing of the caller's but the command's own arguments.
rider: ContextVar[Inquiry | Precondition | None] = ContextVar("rider", default=None)
_TAKE_RIDERS = ("EVALSHA", "HGETALL")  # not the handshake, or redis-py's own look-ups


def socket_class(base: type[AbstractConnection], group: SocketGroup) -> type[AbstractConnection]:
    return type("Socket", (_Socket, base), {"_group": group})


class _Socket(AbstractConnection):
    _group: SocketGroup
    _generation = 0
    _info: ServerInfo | None = None  # the last heard, since it connected
    _packed_rider: Inquiry | Precondition | None = None
    _unanswered: Inquiry | None = None

    async def connect(self) -> None:
        """A pool calls this each time that it hands the socket out."""
        if self._generation != self._group.generation:
            self._generation = self._group.generation
            await self.disconnect(nowait=True)
        await super().connect()  # type: ignore[no-untyped-call]

    async def disconnect(self, *args: Any, **options: Any) -> None:
        self._group.disconnects += self.is_connected
        self._info = self._unanswered = None
        await super().disconnect(*args, **options)

    def pack_command(self, *args: Any) -> Any:
        self._packed_rider = rider.get() if args[0] in _TAKE_RIDERS else None
        # redis-py inspects each argument in Python, which costs as much as Redis does with it.
        if args[0] in ("MGET", "EVALSHA"):
            return [hiredis.pack_command(args)]
        return super().pack_command(*args)

    async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        riding, self._packed_rider = self._packed_rider, None
        if isinstance(riding, Inquiry):
            # Behind it, as a cluster's ASKING holds for the next command only.
            await super().send_packed_command([*command, _info(riding.sections)], check_health)
            self._unanswered = riding
            return
        # A socket leads to one process for life, so it seldom has to ask.
        if riding and not (self._info and riding.accepts(self._info)):
            await super().send_packed_command(_info(IDENTITY_SECTIONS), check_health)
            if not riding.accepts(await self._read_info(IDENTITY_SECTIONS)):
                raise WrongServerError
        await super().send_packed_command(command, check_health)

    async def read_response(self, *args: Any, **options: Any) -> Any:
        inquiry, self._unanswered = self._unanswered, None
        if inquiry is None:
            return await super().read_response(*args, **options)
        reply = await self._read_one_of_several(*args, **options)
        inquiry.answer = await self._read_info(inquiry.sections)
        return reply

    async def _read_info(self, sections: Sequence[str]) -> ServerInfo:
        replies = [await self._read_one_of_several() for _ in sections]
        info = ServerInfo(b"".join(b"\n" + (reply or b"") for reply in replies))
        if sections == IDENTITY_SECTIONS:
            self._info = info
        return info

    async def _read_one_of_several(self, *args: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*args, **options)
        except BaseException:
            await self.disconnect(nowait=True)  # or the next command would get the other replies
            raise


def _info(sections: Sequence[str]) -> bytes:
    # A command for each section: the form that every Redis-like server and proxy knows.
    commands: list[Any] = [("INFO", section) for section in sections]
    return b"".join(map(hiredis.pack_command, commands))
